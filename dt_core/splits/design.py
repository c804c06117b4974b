"""The labels and groups of one loop value's samples, as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.selection import ordered_values
from dt_core.splits.roles import Order, Units
from dt_core.splits.targets import Target, codes_of


@dataclass(frozen=True, eq=False)
class Design:
    labels: np.ndarray  # per sample
    target: Target
    groups: np.ndarray | None = None  # per sample, an index into `group_names`
    group_names: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    directions: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # masks of what to train and test on, if fixed
    order: Order | None = None  # if test sets must be contiguous
    balanced: np.ndarray | None = None  # per sample: a unit whose mix of classes every fold keeps
    new: np.ndarray | None = None  # per sample: a value that is never both trained and tested on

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
    groups = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    return grouped(Design(labels, target), attributes, Units(tuple(group_by), groups))


def grouped(design: Design, attributes: pd.DataFrame, groups: Units) -> Design:
    first_rows = np.unique(groups.codes, return_index=True)[1]
    parts = [column(attributes, name).iloc[first_rows].tolist() for name in groups.attributes]
    names = tuple("/".join(map(str, combination)) for combination in zip(*parts, strict=True))
    return replace(design, groups=groups.codes, group_names=names, group_by=groups.attributes)
