"""A row per sample: a spreadsheet, or delimited text that may be compressed."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import pandas as pd

from dt_core.data.connectivity import connections_in
from dt_core.data.descriptive import is_describing_name, odd_columns
from dt_core.data.tables import read_table, require_numbers, word_columns
from dt_core.errors import InputError, listing, note
from dt_core.names import as_list, is_counter_name, is_grouping_name, match_name


def load_table(
    path: str,
    attributes: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Name the `attributes`, the `features` or both. Columns of text are always attributes."""
    if attributes is features is columns is None and (edges := connections_in(path)) is not None:
        return edges, pd.DataFrame()
    table = read_table(path, columns)
    if attributes is None and features is None and {"onset", "duration"} <= set(table.columns):
        raise InputError(
            f'it holds BIDS events ({listing(table.columns, 8)}), not samples. Give it as a recording\'s "events".'
        )
    describing = [match_name(name, table.columns, "column") for name in as_list(attributes)]
    patterns = [name for name in as_list(features) if "*" in name and name not in table]
    measured = [match_name(name, table.columns, "column") for name in as_list(features) if name not in patterns]
    if features is None or patterns:
        # Words, and run or trial numbers, are no measurements, whether or not the job lists them.
        numbering = [name for name in table if is_grouping_name(name) or is_counter_name(name)]
        never = {*describing, *word_columns(table), *numbering, *measured}
        rest = [name for name in table if name not in never]
        if patterns:
            measured += [name for name in rest if any(fnmatchcase(name.lower(), each.lower()) for each in patterns)]
        else:
            measured = _measurements(table[rest])
    if features is None or patterns or attributes is None:
        describing = list(dict.fromkeys([*describing, *table.columns.difference(measured, sort=False)]))
    if not measured:
        raise InputError("no column of numbers is left to use as a feature.")
    for name in table[measured].select_dtypes(exclude=["number", "bool"]):
        require_numbers(table[name], 'If it describes the samples, list it in "attributes".')
    return table[measured].astype(float), table[describing]


def _measurements(table: pd.DataFrame) -> list[str]:
    if named := [name for name in table if is_describing_name(name)]:
        note(f'Taken as attributes, not features: {listing(named)}. To decode from them, add "features": "*".')
    table = table.drop(columns=named)
    if odd := odd_columns(table.select_dtypes(["number", "bool"])):
        quoted = [f'"{name}"' for name in odd]
        raise InputError(
            f"these columns are unlike the others, and may describe the trials: {listing(quoted)}. "
            'List them in "attributes"; or to decode from them too, add "features": "*".'
        )
    return list(table.columns)
