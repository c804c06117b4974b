"""The labels and groups of one loop value's samples, as integer codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, listing
from dt_core.names import is_grouping_name

MAX_CLASSES = 5000


@dataclass(frozen=True, eq=False)
class Design:
    labels: np.ndarray  # per sample, an index into `classes`; in regression, which has none, its value
    classes: tuple[Any, ...]
    groups: np.ndarray | None = None  # per sample, an index into `group_names`
    group_names: tuple[str, ...] = ()
    grouped_by: str = ""
    directions: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # masks of what to train and test on, if fixed

    @property
    def codes(self) -> np.ndarray:
        """What splits are drawn by: the classes, or one for all in regression."""
        return self.labels if self.classes else np.zeros(len(self.labels), np.intp)

    @property
    def trainable(self) -> np.ndarray:
        """The rows that a model of all the data learns from."""
        return np.flatnonzero(self.directions[0][0]) if self.directions else np.arange(len(self.labels))


def codes_of(values: pd.Series, distinct: Sequence[Any]) -> np.ndarray:
    return pd.Index(distinct).get_indexer(pd.Index(values)).astype(np.intp)


def find_classes(values: pd.Series) -> tuple[Any, ...]:
    classes = ordered_values(values)
    if len(classes) < 2:
        raise InputError(
            f'"{values.name}" has only one class ({listing(classes)}), and decoding needs two or more. '
            'Check "classify_over" and "select".'
        )
    if len(classes) > min(MAX_CLASSES, max(2, len(values) / 2)):
        raise InputError(
            f'"{values.name}" has {len(classes)} different values in {len(values)} samples, too many to be classes. '
            'For a continuous target, use "regress_over".'
        )
    spellings = Counter(name.casefold() for name in classes if isinstance(name, str) and len(name) > 1)
    if alike := [name for name in classes if spellings[str(name).casefold()] > 1]:
        raise InputError(
            f'"{values.name}" has classes that differ only in letter case: {listing(alike)}. '
            "Spell each class one way, or give different classes different names."
        )
    return tuple(classes)


def require_continuous(values: pd.Series) -> None:
    if not pd.api.types.is_numeric_dtype(values) or not np.isfinite(values).all() or values.nunique() < 2:
        raise InputError(
            f'"{values.name}" must be finite numbers that vary, but holds {listing(ordered_values(values), 5)}. '
            'For classes, use "classify_over".'
        )


def make_design(attributes: pd.DataFrame, target: str, classes: tuple[Any, ...], group_by: list[str]) -> Design:
    values = complete_column(attributes, target)
    labels = codes_of(values, classes) if classes else values.to_numpy(float)
    if not group_by:
        return Design(labels, classes)
    columns = [complete_column(attributes, name) for name in group_by]
    codes = np.column_stack([codes_of(values, ordered_values(values)) for values in columns])
    _, first_rows, groups = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    parts = [values.iloc[first_rows].tolist() for values in columns]
    names = tuple("/".join(map(str, combination)) for combination in zip(*parts, strict=True))
    return Design(labels, classes, groups.ravel(), names, " and ".join(group_by))


def dependent_groupings(attributes: pd.DataFrame, target: str) -> list[str]:
    """Attributes such as run that divide these samples into several groups."""
    target = str(column(attributes, target).name)
    return [
        name
        for name in attributes.columns
        if is_grouping_name(name) and name != target and 1 < attributes[name].nunique() < len(attributes)
    ]
