"""Attributes as columns of numbers, to be regressed out."""

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.selection import ordered_values, value_key
from dt_core.splits.roles import Roles

Levels = dict[str, list[str] | None]  # per confound: its categories, or None for a number


def confound_levels(attributes: pd.DataFrame, names: list[str], roles: Roles) -> Levels:
    """Text, and numbers that only name a run or subject, are categories."""
    levels: Levels = {}
    for name in names:
        values = complete_column(attributes, name)
        is_number = pd.api.types.is_numeric_dtype(values) and values.name not in roles.groupings
        levels[name] = None if is_number else [value_key(value) for value in ordered_values(values)]
    return levels


def confound_matrix(attributes: pd.DataFrame, levels: Levels) -> np.ndarray:
    columns = [np.empty((len(attributes), 0))]
    for name, categories in levels.items():
        values = complete_column(attributes, name)
        if categories is None:
            columns.append(values.to_numpy(float)[:, None])
        else:
            columns.append(values.map(value_key).to_numpy(str)[:, None] == np.array(categories))
    return np.hstack(columns)
