"""An atlas as one region per feature."""

from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, Dataset, tidy_values
from dt_core.data.loading import find_loader, loader_for
from dt_core.data.parts import Layout
from dt_core.data.selection import ordered_values
from dt_core.data.surfaces import Surface, read_surface
from dt_core.data.tables import read_table
from dt_core.errors import InputError, listing, located, note


def regions_of(path: Path, layout: Layout) -> tuple[np.ndarray, list[object]]:
    """For each feature, its region's place in the list of regions, or -1. A label of 0 or NaN is no region."""
    with located(path):
        labels = tidy_values(layout.columns(_labels(path, layout, named=True)))
        names = [name for name in ordered_values(labels) if name != 0]
        if labels.dtype.kind == "f" or not names:
            raise InputError("an atlas must give whole numbers or names, and cover some of the data's features.")
    return pd.Index(names).get_indexer(pd.Index(labels)), names


def mask_of(path: Path, layout: Layout) -> np.ndarray:
    with located(path):
        inside = np.nan_to_num(layout.columns(_labels(path, layout)).astype(float)) != 0
        if not inside.any():
            raise InputError("this mask covers none of the data's features.")
    return inside


def _labels(path: Path, layout: Layout, *, named: bool = False) -> np.ndarray:
    kind, axes = loader_for(path.name), layout.axes
    if kind == "table":
        labels = read_table(path).iloc[:, -1].to_numpy()
    elif kind == "surface" and axes.vertices is not None:
        labels = _on_vertices(read_surface(str(path), is_mask=True), axes, named=named)
    else:
        params = {"path": str(path), "sample_axis": 0} if kind in ("npy", "mat") else [str(path)]
        atlas = find_loader(kind, Path()).load(params, "")
        labels = atlas.samples.ravel()
        if atlas.axes.grid and axes.voxels is not None:
            labels = _on_voxels(atlas, axes, path, is_atlas=named)
    if len(labels) != np.prod(layout.shape):
        raise InputError(f"the atlas has {len(labels)} values, but a sample has {np.prod(layout.shape)}.")
    return labels


def _on_voxels(atlas: Dataset, axes: Axes, path: Path, *, is_atlas: bool) -> np.ndarray:
    """Each of the data's voxels gets the label nearest to its centre."""
    if len(atlas.samples) > 1:
        raise InputError(f"the atlas must be one volume, but has {len(atlas.samples)}.")
    grid, to_atlas = (
        np.asarray(atlas.axes.grid),
        np.linalg.solve(np.asarray(atlas.axes.affine), np.asarray(axes.affine)),
    )
    if atlas.axes.grid != axes.grid or not np.allclose(to_atlas, np.eye(4), atol=1e-3):
        note(f"{path.name} is on another grid, and is resampled by nearest neighbour. It must be in the data's space.")
    nearest = np.floor(np.asarray(axes.voxels) @ to_atlas[:3, :3].T + to_atlas[:3, 3] + 0.5 + 1e-6).astype(int)
    is_inside = ((nearest >= 0) & (nearest < grid)).all(axis=1)
    labels = np.where(is_inside, atlas.samples.reshape(grid)[tuple(nearest.clip(0, grid - 1).T)], 0)
    if is_atlas and len(lost := np.setdiff1d(np.nan_to_num(atlas.samples), [0, *np.unique(labels)])):
        note(f"{path.name}: left out the regions that have no voxel in the data ({listing(f'{n:g}' for n in lost)}).")
    return labels


def _on_vertices(atlas: Surface, axes: Axes, *, named: bool) -> np.ndarray:
    """By structure and vertex. What the atlas does not have is in no region."""
    ours, theirs = (_sides(np.asarray(each.structures)) for each in (axes, atlas))
    if "" in ours or "" in theirs:  # one of them does not say which hemisphere it is
        if len(set(ours)) > 1:
            raise InputError(
                "the data has both hemispheres, so the atlas must say which it is. Put hemi-L in its name."
            )
        theirs = ours[:1].repeat(len(theirs))
    places = pd.MultiIndex.from_arrays([theirs, atlas.vertices]).get_indexer(
        pd.MultiIndex.from_arrays([ours, axes.vertices])
    )
    shared = ours.isin(theirs)
    if not shared.any() or (places[shared] < 0).mean() > 0.5:
        raise InputError("the atlas is of another mesh or hemisphere than the data.")
    values = np.where(places >= 0, np.nan_to_num(atlas.values[0, places]), 0)
    if not (named and atlas.labels):
        return values
    return np.array(
        [atlas.labels.get(value, str(value)) if value else np.nan for value in values.astype(int).tolist()], object
    )


def _sides(structures: np.ndarray) -> pd.Index:
    """CIFTI's name for a hemisphere's cortex becomes GIFTI's."""
    return pd.Index(structures).str.replace("CIFTI_STRUCTURE_CORTEX_", "").str.lower()
