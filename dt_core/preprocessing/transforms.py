"""Fitted steps. Each is a few arrays, applied to samples one at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.selection import ordered_values, value_key
from dt_core.names import is_grouping_name
from dt_core.preprocessing.scaling import Scaling

Levels = dict[str, list[str] | None]  # per confound: its categories, or None for a number


@dataclass(frozen=True, eq=False)
class Imputation:
    fill: np.ndarray

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.fill.astype(values.dtype), values)


@dataclass(frozen=True, eq=False)
class Selection:
    kept: np.ndarray

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        return values.take(self.kept, axis=1)


@dataclass(frozen=True, eq=False)
class Projection:
    centre: np.ndarray
    components: np.ndarray  # features × components

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        return (values - self.centre) @ self.components


@dataclass(frozen=True, eq=False)
class RegionMeans:
    regions: np.ndarray  # per feature; -1 is none

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        order = np.argsort(self.regions, kind="stable")[np.count_nonzero(self.regions < 0) :]
        sizes = np.bincount(self.regions[order])
        return np.add.reduceat(values.take(order, axis=1), np.cumsum(sizes) - sizes, axis=1, dtype=float) / sizes


@dataclass(frozen=True, eq=False)
class ConfoundRemoval:
    centre: np.ndarray  # of the confounds
    slopes: np.ndarray  # confounds × features

    def __call__(self, values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
        return values - (confounds - self.centre).astype(values.dtype) @ self.slopes.astype(values.dtype)


Transform = Scaling | Imputation | Selection | Projection | RegionMeans | ConfoundRemoval
TRANSFORMS: dict[str, Any] = {kind.__name__: kind for kind in Transform.__args__}  # as saved models name them


def apply_all(transforms: list[Transform], values: np.ndarray, confounds: np.ndarray) -> np.ndarray:
    for transform in transforms:
        values = transform(values, confounds)
    return values


def confound_levels(attributes: pd.DataFrame, names: list[str]) -> Levels:
    """Text, and numbers that only name a run or subject, are categories."""
    levels: Levels = {}
    for name in names:
        values = complete_column(attributes, name)
        is_number = pd.api.types.is_numeric_dtype(values) and not is_grouping_name(name)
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
