"""The labels and groups of one loop value's samples, as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dt_core.data.dataset import complete_column
from dt_core.data.selection import ordered_values
from dt_core.splits.targets import Target, codes_of


@dataclass(frozen=True, eq=False)
class Design:
    labels: np.ndarray  # per sample
    target: Target
    groups: np.ndarray | None = None  # per sample, an index into `group_names`
    group_names: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    directions: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # masks of what to train and test on, if fixed

    @property
    def grouped_by(self) -> str:
        return " and ".join(self.group_by)

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.labels)

    @property
    def trainable(self) -> np.ndarray:
        """The rows that a model of all the data learns from."""
        return np.flatnonzero(self.directions[0][0]) if self.directions else np.arange(len(self.labels))


def make_design(attributes: pd.DataFrame, target: Target, group_by: Sequence[str]) -> Design:
    labels = target.encode(complete_column(attributes, target.name))
    if not group_by:
        return Design(labels, target)
    columns = [complete_column(attributes, name) for name in group_by]
    codes = np.column_stack([codes_of(values, ordered_values(values)) for values in columns])
    _, first_rows, groups = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    parts = [values.iloc[first_rows].tolist() for values in columns]
    names = tuple("/".join(map(str, combination)) for combination in zip(*parts, strict=True))
    return Design(labels, target, groups.ravel(), names, tuple(group_by))
