"""Attributes as columns of numbers, to be regressed out."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.selection import ordered_values, value_key
from dt_core.errors import InputError
from dt_core.splits.roles import Roles

Levels = dict[
    str, list[str] | None
]  # per confound: its categories, none if they are only told apart, or None for a number
_MOST_CODES = 12


def confound_levels(
    attributes: pd.DataFrame, names: list[str], roles: Roles, categories: Collection[str] = ()
) -> Levels:
    """Text, numbers that only name a run or subject, and codes with a few values are categories."""
    levels: Levels = {}
    for name in names:
        values = complete_column(attributes, name)
        is_number = pd.api.types.is_numeric_dtype(values) and values.name not in roles.groupings and not is_code(values)
        levels[name] = (
            None if is_number and name not in categories else [value_key(value) for value in ordered_values(values)]
        )
    return levels


def is_code(values: pd.Series) -> bool:
    """Two values are the same as a number and as categories."""
    return 2 < values.nunique() <= min(_MOST_CODES, len(values) / 5) and bool((values % 1 == 0).all())


def confound_matrix(attributes: pd.DataFrame, levels: Levels) -> np.ndarray:
    columns = [np.empty((len(attributes), 0))]
    for name, categories in levels.items():
        if categories == [] and name.casefold() not in map(str.casefold, attributes):  # new data is one batch
            columns.append(np.zeros((len(attributes), 1)))
            continue
        values = complete_column(attributes, name)
        if categories == []:
            columns.append(pd.factorize(values)[0][:, None].astype(float))
        elif categories is None:
            columns.append(values.to_numpy(float)[:, None])
        else:
            columns.append(values.map(value_key).to_numpy(str)[:, None] == np.array(categories))
            if len(strangers := values[~columns[-1].any(axis=1)]):
                raise InputError(f"{name} {strangers.iloc[0]} was not in the training data, so it cannot be removed.")
    return np.hstack(columns)
