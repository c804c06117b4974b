"""An atlas as one region per feature."""

from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.dataset import tidy_values
from dt_core.data.loading import find_loader, loader_for
from dt_core.data.parts import Layout
from dt_core.data.selection import ordered_values
from dt_core.data.tables import read_table
from dt_core.errors import InputError, located


def regions_of(path: Path, layout: Layout) -> tuple[np.ndarray, list[object]]:
    """For each feature, its region's place in the list of regions, or -1. A label of 0 or NaN is no region."""
    with located(path):
        labels = tidy_values(layout.columns(_labels(path, layout)))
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


def _labels(path: Path, layout: Layout) -> np.ndarray:
    kind, axes = loader_for(path.name), layout.axes
    if kind == "table":
        labels = read_table(path).iloc[:, -1].to_numpy()
    else:
        params = {"path": str(path), "sample_axis": 0} if kind in ("npy", "mat") else [str(path)]
        atlas = find_loader(kind, Path()).load(params, "")
        labels = atlas.samples.ravel()
        if atlas.axes.grid and axes.voxels is not None:
            same_place = np.allclose(np.asarray(atlas.axes.affine), np.asarray(axes.affine), atol=1e-3)
            if atlas.axes.grid != axes.grid or not same_place or len(atlas.samples) > 1:
                raise InputError("the atlas must be one volume on the data's grid. Resample it, by nearest neighbour.")
            labels = labels.reshape(atlas.axes.grid)[tuple(axes.voxels.T)]
    if len(labels) != np.prod(layout.shape):
        raise InputError(f"the atlas has {len(labels)} values, but a sample has {np.prod(layout.shape)}.")
    return labels
