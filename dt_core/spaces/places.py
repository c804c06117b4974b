"""The feature sets of a map. Whatever they stand for, a method sees only lists of columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.stats.adjacency import Adjacency, Grid

NO_FEATURE = -1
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


def require_axis(layout: Layout, name: str, example: str) -> int:
    axis = layout.axes.position(name)
    if axis is None or (name == "time" and layout.axes.times is None):
        raise InputError(f"this map needs a {name} axis. Add {example} to loader_params, or use the mne loader.")
    return axis


def spans_of_axis(
    layout: Layout, axis: int, spans: list[slice], labels: dict[str, list[Any]], is_ordered: bool
) -> Places:
    """Each place is a span of one axis, and keeps the sample's other axes."""
    columns = np.full(np.prod(layout.shape), NO_FEATURE)
    columns[layout.columns(np.arange(len(columns)))] = np.arange(layout.n_features)
    features, layouts, used = [], [], []
    for number, span in enumerate(spans):
        part = columns.reshape(layout.shape)[(slice(None),) * axis + (span,)]
        axes = replace(layout.axes, times=None)
        if part.shape[axis] == 1 and part.ndim > 1:
            part, axes = part.squeeze(axis), replace(axes, names=tuple(np.delete(np.array(axes.names), axis).tolist()))
        if (present := part.ravel() != NO_FEATURE).any():
            features.append(part.ravel()[present])
            layouts.append(Layout(part.shape, None if present.all() else np.flatnonzero(present), axes))
            used.append(number)
    positions = np.array(used)[:, None] if is_ordered else None
    return ListedPlaces(layout, pd.DataFrame(labels).iloc[used].reset_index(drop=True), positions, features, layouts)
