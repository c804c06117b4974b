"""Delimited text with a row per sample: .csv, .tsv or .txt, compressed or not."""

from collections.abc import Sequence

import pandas as pd

from dt_core.data.tables import read_table, require_numbers, word_columns
from dt_core.errors import InputError, listing
from dt_core.names import as_list, is_counter_name, is_grouping_name, match_name


def load_table(
    path: str,
    attributes: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Name the `attributes`, the `features` or both. Columns of text are always attributes."""
    table = read_table(path, columns)
    if attributes is None and features is None and {"onset", "duration"} <= set(table.columns):
        raise InputError(
            f'it holds BIDS events ({listing(table.columns, 8)}), not samples. Give it as a recording\'s "events".'
        )
    describing = [match_name(name, table.columns, "column") for name in as_list(attributes)]
    measured = [match_name(name, table.columns, "column") for name in as_list(features)]
    if features is None:
        # Words, and run or trial numbers, are no measurements, whether or not the job lists them.
        words = word_columns(table)
        numbering = [name for name in table if is_grouping_name(name) or is_counter_name(name)]
        describing = list(dict.fromkeys([*describing, *words, *numbering]))
        measured = list(table.columns.difference(describing, sort=False))
    elif attributes is None:
        describing = list(table.columns.difference(measured, sort=False))
    if not measured:
        raise InputError("no column of numbers is left to use as a feature.")
    for name in table[measured].select_dtypes(exclude=["number", "bool"]):
        require_numbers(table[name], 'If it describes the samples, list it in "attributes".')
    return table[measured].astype(float), table[describing]
