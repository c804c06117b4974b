"""The feature sets of a map. Whatever they stand for, a method sees only lists of columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes
from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.stats.adjacency import Adjacency, Grid

NO_FEATURE = -1
_HOW_TO_GET = {
    "channel": 'Add "axes": ["channel", "time"] to loader_params, or use the mne loader.',
    "time": 'Add "axes": ["channel", "time"] and "times" to loader_params, or use the mne loader.',
    "frequency": 'Add the step "power", "filter_bank" or "time_frequency" to data.prepare.',
}
type Files = dict[str, list[Path]]  # an atlas or meshes under the name "", or masks by region


@dataclass(frozen=True, eq=False)
class Places(ABC):
    layout: Layout  # of the whole sample
    labels: pd.DataFrame  # a row for each place
    positions: np.ndarray | None  # places × dimensions, on a grid whose neighbours can form clusters

    def __len__(self) -> int:
        return len(self.labels)

    @abstractmethod
    def members(self, start: int, stop: int) -> np.ndarray:
        """Places × columns: each one's features, in order, padded at the end with NO_FEATURE."""

    @property
    def members_were_read(self) -> bool:
        """From files, so that the job alone does not say what they are."""
        return "region" in self.labels

    def adjacency(self, positions: np.ndarray | None) -> Adjacency | None:
        """Of places at these positions, which may be those of a group."""
        return None if positions is None else Grid(positions)

    def layout_at(self, place: int) -> Layout:
        """What a model of one place sees."""
        return Layout.flat(int(np.sum(self.members(place, place + 1) != NO_FEATURE)))


@dataclass(frozen=True, eq=False)
class ListedPlaces(Places):
    features: list[np.ndarray]
    layouts: list[Layout] | None = None

    def members(self, start: int, stop: int) -> np.ndarray:
        chosen = self.features[start:stop]
        table = np.full((len(chosen), max(map(len, chosen))), NO_FEATURE)
        for row, features in zip(table, chosen, strict=True):
            row[: len(features)] = features
        return table

    def layout_at(self, place: int) -> Layout:
        return self.layouts[place] if self.layouts else super().layout_at(place)


class SinglePlaces(Places):
    """Each feature is a place."""

    def members(self, start: int, stop: int) -> np.ndarray:
        return np.arange(len(self))[start:stop, None]


def require_axis(layout: Layout, name: str) -> int:
    axis = layout.axes.position(name)
    if axis is None or (name == "time" and layout.axes.times is None):
        raise InputError(f"this map needs a {name} axis. {_HOW_TO_GET[name]}")
    return axis


@dataclass(frozen=True, eq=False)
class Cuts:
    """Parts of one axis."""

    axis: int
    indices: Sequence[np.ndarray]
    labels: dict[str, Any]  # a value for each part, in each column
    positions: np.ndarray | None = None  # parts × dimensions, if they are not simply in a row
    stays: bool = False  # as an axis, even in a part of length 1


def crossed(layout: Layout, *cuts: Cuts) -> ListedPlaces:
    """A place for each combination of parts. It keeps the sample's other axes, and those of which it has several."""
    columns = np.full(np.prod(layout.shape), NO_FEATURE)
    columns[layout.columns(np.arange(len(columns)))] = np.arange(layout.n_features)
    columns, features, layouts, used = columns.reshape(layout.shape), [], [], []
    for numbers in np.ndindex(*(len(cut.indices) for cut in cuts)):
        chosen = {cut.axis: cut.indices[number] for cut, number in zip(cuts, numbers, strict=True)}
        part = columns[np.ix_(*(chosen.get(axis, range(size)) for axis, size in enumerate(layout.shape)))]
        single = sorted(cut.axis for cut in cuts if len(chosen[cut.axis]) == 1 and not cut.stays)[: part.ndim - 1]
        if (present := part.ravel() != NO_FEATURE).any():
            features.append(part.ravel()[present])
            kept = None if present.all() else np.flatnonzero(present)
            layouts.append(Layout(part.squeeze(tuple(single)).shape, kept, _axes_of_part(layout.axes, chosen, single)))
            used.append(numbers)
    parts = list(zip(cuts, np.transpose(used), strict=True))
    labels = pd.DataFrame({key: np.asarray(own)[rows] for cut, rows in parts for key, own in cut.labels.items()})
    positions = np.hstack([rows[:, None] if cut.positions is None else cut.positions[rows] for cut, rows in parts])
    return ListedPlaces(layout, labels, positions, features, layouts)


def _axes_of_part(axes: Axes, chosen: dict[int, np.ndarray], squeezed: list[int]) -> Axes:
    """Times count from the window's start, so that windows of one length are one kind of input."""
    names, axes = axes.names or (), replace(axes, frequencies=None, bands=None)
    for axis, indices in chosen.items():
        if axis in squeezed:
            axes = axes.without(names[axis])
        elif names[axis] == "channel":
            axes = axes.take(indices)
        elif names[axis] == "time" and axes.times is not None:
            axes = replace(axes, times=axes.times[: len(indices)] - axes.times[0])
    return axes
