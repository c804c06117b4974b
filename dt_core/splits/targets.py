"""What is predicted: classes, or continuous values."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dt_core.data.selection import ordered_values
from dt_core.errors import InputError, listing
from dt_core.job.schema import Settings

MAX_CLASSES = 5000


@dataclass(frozen=True)
class Target(ABC):
    """Labels are its values as a model sees them: a class's number, or the value itself."""

    name: str  # the attribute
    classes: tuple[Any, ...] = ()

    key: ClassVar[str]  # that names it in a job
    metrics: ClassVar[tuple[str, ...]]  # the usual one first
    is_categorical: ClassVar[bool]

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """How many numbers a model gives for a sample."""

    @abstractmethod
    def found_in(self, values: pd.Series) -> Self:
        """Completed from the data. Refuses values that it cannot be."""

    @abstractmethod
    def encode(self, values: pd.Series) -> np.ndarray: ...

    @abstractmethod
    def decode(self, labels: np.ndarray) -> Any: ...

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """What splits keep in proportion: a number below `n_outputs` for each sample."""

    @abstractmethod
    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        """Samples × outputs."""

    @abstractmethod
    def chance(self, metric: str, labels: np.ndarray) -> float:
        """What the best guess that ignores the data would score."""

    def unnamed(self) -> Self:
        """Equal for all targets that one model could serve."""
        return replace(self, name="", classes=tuple(range(len(self.classes))))


class Classes(Target):
    key, metrics, is_categorical = "classify_over", ("balanced_accuracy", "accuracy", "auc"), True

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def found_in(self, values: pd.Series) -> Self:
        classes = ordered_values(values)
        if len(classes) < 2:
            raise InputError(
                f'"{values.name}" has only one class ({listing(classes)}), and decoding needs two or more. '
                'Check "classify_over" and "select".'
            )
        if len(classes) > min(MAX_CLASSES, max(2, len(values) / 2)):
            raise InputError(
                f'"{values.name}" has {len(classes)} different values in {len(values)} samples, too many to be '
                'classes. For a continuous target, use "regress_over".'
            )
        spellings = Counter(name.casefold() for name in classes if isinstance(name, str) and len(name) > 1)
        if alike := [name for name in classes if spellings[str(name).casefold()] > 1]:
            raise InputError(
                f'"{values.name}" has classes that differ only in letter case: {listing(alike)}. '
                "Spell each class one way, or give different classes different names."
            )
        return replace(self, classes=tuple(classes))

    def encode(self, values: pd.Series) -> np.ndarray:
        return codes_of(values, self.classes)

    def decode(self, labels: np.ndarray) -> pd.Index:
        return pd.Index(self.classes)[labels]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        return np.eye(len(self.classes))[labels]

    def chance(self, metric: str, labels: np.ndarray) -> float:
        if not len(labels):
            return np.nan
        if metric == "accuracy":
            return float(np.bincount(labels).max() / len(labels))
        return 0.5 if metric == "auc" else 1 / len(self.classes)


class Continuous(Target):
    key, metrics, is_categorical = "regress_over", ("r2", "mae", "pearson_r"), False

    @property
    def n_outputs(self) -> int:
        return 1

    def found_in(self, values: pd.Series) -> Self:
        if not pd.api.types.is_numeric_dtype(values) or not np.isfinite(values).all() or values.nunique() < 2:
            raise InputError(
                f'"{values.name}" must be finite numbers that vary, but holds {listing(ordered_values(values), 5)}. '
                'For classes, use "classify_over".'
            )
        return self

    def encode(self, values: pd.Series) -> np.ndarray:
        return values.to_numpy(float)

    def decode(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(labels.shape, np.intp)

    def as_columns(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, None]

    def chance(self, metric: str, labels: np.ndarray) -> float:
        if not len(labels):
            return np.nan
        return float(np.abs(labels - np.median(labels)).mean()) if metric == "mae" else 0.0


def named_target(settings: Settings, classes: Sequence[Any] = (0, 1)) -> Target:
    """The one that an analysis names. Until the data is read, it is taken to have two classes."""
    if (Classes.key in settings) == (Continuous.key in settings):
        raise InputError('analysis: name the attribute to predict, in either "classify_over" or "regress_over".')
    if Classes.key in settings:
        return Classes(settings[Classes.key], tuple(classes))
    return Continuous(settings[Continuous.key])


def codes_of(values: pd.Series, distinct: Sequence[Any]) -> np.ndarray:
    return pd.Index(distinct).get_indexer(pd.Index(values)).astype(np.intp)
