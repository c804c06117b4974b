"""Atlases and masks, as regions of the data's features."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, Dataset, tidy_values
from dt_core.data.loading import find_loader, loader_for
from dt_core.data.parts import Layout
from dt_core.data.selection import ordered_values
from dt_core.data.surfaces import Surface, hemispheres_of, read_surface
from dt_core.data.tables import read_table
from dt_core.errors import InputError, listing, located, note

type Names = str | Sequence[str] | Mapping[str, str] | None
_MOST_LEVELS = 10  # in a mask that is not graded
_LOOKUP_LINE = re.compile(r"\s*(\d+)(?:\t+([^\t]+)| +(\S+))")


def regions_of(paths: Sequence[Path], layout: Layout, names: Names = None) -> tuple[np.ndarray, list[object]]:
    """For each feature, its region's place in the list of regions, or -1. A label of 0 or NaN is no region.

    Several files are the hemispheres of one atlas.
    """
    with located(paths[0]):
        named = region_names(paths[0], names)
        maps = _maps(paths, layout, named)
        if len(maps) > 1:
            raise InputError(f'it has {len(maps)} volumes. For a map of probabilities per region, give a "threshold".')
        labels = tidy_values(maps[0])
        values = [value for value in ordered_values(labels) if value != 0]
        if labels.dtype.kind == "f" or not values:
            raise InputError("an atlas must give whole numbers or names, and cover some of the data's features.")
    return pd.Index(values).get_indexer(pd.Index(labels)), _distinct(values, named)


def graded_regions(
    paths: Sequence[Path], layout: Layout, threshold: float, names: Names = None
) -> dict[object, np.ndarray]:
    """Each region's features, from an atlas with a volume for each. They may overlap."""
    with located(paths[0]):
        maps, named = _maps(paths, layout, None), region_names(paths[0], names)
        if len(maps) == 1:
            raise InputError('"threshold" is for masks, or for an atlas with a volume per region, but this has one.')
        first = 0 if 0 in named and len(named) == len(maps) else 1
        numbers = list(range(first, first + len(maps)))
        every = dict(zip(_distinct(numbers, named), map(np.flatnonzero, maps > threshold), strict=True))
        if not any(map(len, every.values())):
            raise InputError(f"nothing in the data's features is above the threshold; the most is {maps.max():g}.")
    if empty := [name for name, features in every.items() if not len(features)]:
        note(f"{paths[0].name}: left out the regions that have no voxel in the data ({listing(empty)}).")
    return {name: features for name, features in every.items() if len(features)}


def mask_of(paths: Sequence[Path], layout: Layout, threshold: float | None = None) -> np.ndarray:
    with located(paths[0]):
        maps = np.nan_to_num(_maps(paths, layout, None).astype(float))
        if len(maps) > 1:
            raise InputError(f"a mask is one volume, but this has {len(maps)}.")
        inside = maps[0] != 0 if threshold is None else maps[0] > threshold
        if not inside.any():
            raise InputError(
                f"this mask covers none of the data's features; its highest value there is {maps.max():g}."
            )
    if threshold is None and len(np.unique(maps)) > _MOST_LEVELS:
        note(f'{paths[0].name} is graded, and all of it that is not 0 is used. Give "threshold".', is_warning=True)
    return inside


def region_names(atlas: Path, names: Names) -> dict[int, str]:
    """By label. Left out, they come from a table of the atlas's own name, as in BIDS."""
    if names is None:
        beside = atlas.with_name(re.sub(r"\.nii(\.gz)?$", ".tsv", atlas.name))
        if beside == atlas or not beside.is_file():
            return {}
        names = str(beside)
    with located("names"):
        if isinstance(names, Mapping):
            if not all(key.isdecimal() for key in names):
                raise InputError('give each region\'s number and its name, as in {"1": "V1"}.')
            return {int(key): name for key, name in names.items()}
        return _names_in(Path(names)) if isinstance(names, str) else dict(enumerate(names, start=1))


def _names_in(path: Path) -> dict[int, str]:
    """A table with a column of numbers and one of names, or a list as FreeSurfer keeps one."""
    with located(path):
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip() and line[0] != "#"]
        if lines and all(found := list(map(_LOOKUP_LINE.match, lines))):
            return {int(each[1]): (each[2] or each[3]).strip() for each in filter(None, found)}
        table = read_table(path).rename(columns=str.lower)
        numbers, words = table.select_dtypes("number"), table.select_dtypes("str")
        if numbers.empty or words.empty:
            raise InputError("it needs a column of the regions' numbers, and one of their names.")
    index, name = numbers.get("index", numbers.iloc[:, 0]), words.get("name", words.iloc[:, 0])
    is_named = index.notna() & name.notna()
    return dict(zip(index[is_named].astype(int).tolist(), name[is_named], strict=True))


def _distinct(values: Sequence[object], named: Mapping[int, str]) -> list[object]:
    """Regions that share a name, as in each hemisphere, also get their numbers."""
    if not named:
        return list(values)
    names = pd.Index([named.get(value, str(value)) if isinstance(value, int) else value for value in values])
    repeated = names.duplicated(keep=False)
    return [f"{name} ({value})" if twice else name for name, value, twice in zip(names, values, repeated, strict=True)]


def _maps(paths: Sequence[Path], layout: Layout, named: Mapping[int, str] | None) -> np.ndarray:
    """Maps × the features that were kept. `named` is None for a mask."""
    path, axes = paths[0], layout.axes
    kind = loader_for(path.name)
    if kind == "surface" and axes.vertices is not None:
        surfaces = [read_surface(str(each), is_mask=True) for each in paths]
        return layout.columns(_on_vertices(surfaces, axes, named))[None]
    if len(paths) > 1:
        raise InputError(f"{len(paths)} files fit this path, but only a surface's hemispheres can be joined.")
    if kind == "table":
        maps = read_table(path).iloc[:, -1].to_numpy()[None]
    else:
        params = {"path": str(path), "sample_axis": 0} if kind in ("npy", "mat") else [str(path)]
        atlas = find_loader(kind, Path()).load(params, "")
        maps = atlas.samples.reshape(1, -1)
        if atlas.axes.grid and axes.voxels is not None:
            maps = _on_voxels(atlas, axes, path)
            if named is not None and len(maps) == 1:
                _note_lost_regions(path, np.setdiff1d(np.nan_to_num(atlas.samples), [0, *np.unique(maps)]), named)
    if maps.shape[1] != np.prod(layout.shape):
        raise InputError(f"the atlas has {maps.shape[1]} values, but a sample has {np.prod(layout.shape)}.")
    return layout.columns(maps)


def _note_lost_regions(path: Path, lost: np.ndarray, named: Mapping[int, str]) -> None:
    if len(lost):
        names = listing(named.get(number, f"{number:g}") for number in lost.tolist())
        note(f"{path.name}: left out the regions that have no voxel in the data ({names}).")


def _on_voxels(atlas: Dataset, axes: Axes, path: Path) -> np.ndarray:
    """Each of the data's voxels gets the value nearest to its centre."""
    grid = np.asarray(atlas.axes.grid)
    to_atlas = np.linalg.solve(np.asarray(atlas.axes.affine), np.asarray(axes.affine))
    if atlas.axes.grid != axes.grid or not np.allclose(to_atlas, np.eye(4), atol=1e-3):
        note(f"{path.name} is on another grid, and is resampled by nearest neighbour. It must be in the data's space.")
    nearest = np.floor(np.asarray(axes.voxels) @ to_atlas[:3, :3].T + to_atlas[:3, 3] + 0.5 + 1e-6).astype(int)
    is_inside = ((nearest >= 0) & (nearest < grid)).all(axis=1)
    return np.where(is_inside, atlas.samples[:, np.ravel_multi_index(tuple(nearest.T), tuple(grid), "clip")], 0)


def _on_vertices(atlases: Sequence[Surface], axes: Axes, named: Mapping[int, str] | None) -> np.ndarray:
    """By structure and vertex. What the atlas does not have is in no region."""
    ours = hemispheres_of(np.asarray(axes.structures))
    labels: np.ndarray = np.full(len(ours), np.nan, object)
    for atlas in atlases:
        theirs = hemispheres_of(atlas.structures)
        if "" in ours or "" in theirs:  # one of them does not say which hemisphere it is
            if len(set(ours)) > 1 or len(atlases) > 1:
                raise InputError(
                    "both hemispheres are there, so each file must say which it is. Put hemi-L in its name."
                )
            theirs = ours[:1].repeat(len(theirs))
        wanted = pd.MultiIndex.from_arrays([ours, axes.vertices])
        places, shared = pd.MultiIndex.from_arrays([theirs, atlas.vertices]).get_indexer(wanted), ours.isin(theirs)
        if not shared.any() or (places[shared] < 0).mean() > 0.5:
            raise InputError("the atlas is of another mesh or hemisphere than the data.")
        values = np.where(places >= 0, np.nan_to_num(atlas.values[0, places]), 0)
        inside, own = values != 0, values[values != 0].tolist()
        side = f" ({atlas.hemisphere})" if atlas.hemisphere and len(set(ours)) > 1 else ""
        if named is not None and (atlas.labels or side):
            own = [f"{(named or atlas.labels).get(value, f'{value:g}')}{side}" for value in own]
        labels[inside] = own
    return labels
