"""The feature sets of a map. Whatever they stand for, a backend sees only lists of columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.atlas import mask_of, regions_of
from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.job.schema import Settings
from dt_core.preprocessing.steps import flat_layout

MAX_SPHERE_VOXELS = 50_000
NO_FEATURE = -1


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

    def layout_at(self, place: int) -> Layout:
        """What a model of one place sees."""
        return flat_layout(int(np.sum(self.members(place, place + 1) != NO_FEATURE)))


@dataclass(frozen=True, eq=False)
class _Listed(Places):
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


@dataclass(frozen=True, eq=False)
class _Spheres(Places):
    """Neighbours are found block by block, so no table of the whole brain is ever held."""

    offsets: np.ndarray

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A padded, flattened grid of feature numbers; and in it, the centres and the offsets."""
        centres = np.asarray(self.positions)
        reach = np.abs(self.offsets).max(axis=0)
        shape = np.ptp(centres, axis=0) + 1 + 2 * reach
        strides = np.array([shape[1] * shape[2], shape[2], 1])
        flat_centres = (centres - centres.min(axis=0) + reach) @ strides
        grid = np.full(shape.prod(), len(centres), np.int32)
        grid[flat_centres] = np.arange(len(centres))
        return grid, flat_centres, self.offsets @ strides

    def members(self, start: int, stop: int) -> np.ndarray:
        grid, centres, offsets = self._lookup
        table = np.sort(grid[centres[start:stop, None] + offsets], axis=1)
        table[table == len(centres)] = NO_FEATURE
        return table[:, : np.count_nonzero((table != NO_FEATURE).any(axis=0))]


def make_places(spec: Settings, layout: Layout, files: dict[str, Path]) -> Places:
    """`files` is the atlas under the name "", or each region's mask under its own."""
    if spec["type"] == "searchlight":
        return _searchlight(layout, spec["radius_mm"])
    if spec["type"] == "regions":
        return _regions(layout, files)
    if spec["type"] == "channels":
        axis = _axis(layout, "channel", '"axes": ["channel", "time"]')
        names = layout.axes.channels or range(layout.shape[axis])
        return _along(layout, axis, [slice(n, n + 1) for n in range(len(names))], {"channel": list(names)}, False)
    return _times(layout, spec)


def _searchlight(layout: Layout, radius: float) -> Places:
    axes = layout.axes
    if axes.voxels is None or axes.affine is None:
        raise InputError(
            "a searchlight needs voxel positions. Load the data with the nifti loader, or have your loader "
            'return "voxels", "grid" and "affine".'
        )
    centres, to_mm = layout.columns(axes.voxels.T).T, axes.affine[:3, :3]
    in_voxels = radius * np.linalg.norm(np.linalg.inv(to_mm), axis=1) + 1e-6
    reach = np.minimum(in_voxels, np.ptp(centres, axis=0)).astype(int)
    if np.prod(2.0 * reach + 1) > 2 * MAX_SPHERE_VOXELS:
        raise InputError(f"spheres of {radius:g} mm would have over {MAX_SPHERE_VOXELS:,} voxels. Is the affine in mm?")
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    offsets = offsets[np.linalg.norm(offsets @ to_mm.T, axis=1) <= radius + 1e-6]
    if len(offsets) == 1 and len(centres) > 1:
        sizes = " × ".join(f"{size:g}" for size in np.linalg.norm(to_mm, axis=0))
        raise InputError(f"radius_mm is {radius:g}, but voxels are {sizes} mm, so each sphere would be one voxel.")
    return _Spheres(layout, pd.DataFrame(centres @ to_mm.T + axes.affine[:3, 3], columns=list("xyz")), centres, offsets)


def _regions(layout: Layout, files: dict[str, Path]) -> Places:
    names: list[Any] = list(files)
    if "" in files:
        regions, names = regions_of(files[""], layout)
        features = [np.flatnonzero(regions == number) for number in range(len(names))]
    else:
        features = [np.flatnonzero(mask_of(path, layout)) for path in files.values()]
    return _Listed(layout, pd.DataFrame({"region": names}), None, features)


def _axis(layout: Layout, name: str, example: str) -> int:
    axis = layout.axes.position(name)
    if axis is None or (name == "time" and layout.axes.times is None):
        raise InputError(f"this map needs a {name} axis. Add {example} to loader_params, or use the mne loader.")
    return axis


def _times(layout: Layout, spec: Settings) -> Places:
    axis = _axis(layout, "time", '"axes": ["channel", "time"] and "times"')
    times = np.asarray(layout.axes.times)
    interval = np.ptp(times) / (len(times) - 1) if len(times) > 1 else 1.0
    width, step = (max(1, round(spec.get(key, 0) / interval)) for key in ("window", "step"))
    if max(width, step) > len(times):
        raise InputError(f"window and step are in seconds, and the data is only {len(times) * interval:g} s long.")
    windows = [slice(start, start + width) for start in range(0, len(times) - width + 1, step)]
    return _along(layout, axis, windows, {"time": [round(times[window].mean(), 9) for window in windows]}, True)


def _along(layout: Layout, axis: int, spans: list[slice], labels: dict[str, list[Any]], is_ordered: bool) -> Places:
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
    return _Listed(layout, pd.DataFrame(labels).iloc[used].reset_index(drop=True), positions, features, layouts)


def value_places(places: Places, *, generalises: bool) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The labels and positions of a map's values. Generalisation has one for each pair of times."""
    if not generalises:
        return places.labels, places.positions
    train, test = np.indices((len(places), len(places))).reshape(2, -1)
    times, positions = places.labels["time"].to_numpy(), np.asarray(places.positions)
    labels = pd.DataFrame({"train_time": times[train], "test_time": times[test]})
    return labels, np.hstack([positions[train], positions[test]])
