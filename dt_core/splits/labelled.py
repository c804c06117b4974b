"""Samples with their labels, in the forms that the search for structure needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dt_core.data.parts import Part
from dt_core.seeds import generator
from dt_core.splits.evidence import indicators, whitened
from dt_core.splits.targets import Target

ALIKE = 3.0  # z
_MOST_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class Labelled:
    part: Part
    target: Target
    labels: np.ndarray

    @cached_property
    def columns(self) -> np.ndarray:
        """Samples × a few. Very many classes share columns, which still shows where they cluster."""
        return indicators(self.labels % _MOST_COLUMNS) if self.target.is_categorical else self.labels[:, None]

    @cached_property
    def whitened(self) -> np.ndarray:
        return whitened(self.columns)

    def units_by_preference(self, units: np.ndarray) -> np.ndarray:
        """For when only some can be examined: at random, but of very many classes, those of a few."""
        order = generator(0, "units").permutation(units.max() + 1)
        if self.target.n_outputs <= _MOST_COLUMNS:
            return order
        label_of_unit = np.empty(len(order), np.intp)
        label_of_unit[units] = self.labels
        return order[np.argsort(label_of_unit[order], kind="stable")]
