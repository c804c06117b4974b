"""Puts values per feature back where the features came from: a table's place columns, or a NIfTI volume."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes
from dt_core.data.parts import Layout
from dt_core.errors import import_extra
from dt_core.files import whole_file


def place_columns(layout: Layout) -> dict[str, Any]:
    """For each feature that was kept. Voxels are in millimetres."""
    if layout.inputs:
        each = [pd.DataFrame({"input": name} | place_columns(own)) for name, (_, own) in layout.inputs.items()]
        return {str(key): values.to_numpy() for key, values in pd.concat(each).items()}
    axes, kept = layout.axes, layout.columns(np.arange(np.prod(layout.shape)))
    if axes.voxels is not None and axes.affine is not None:
        return dict(zip("xyz", (axes.voxels[kept] @ axes.affine[:3, :3].T + axes.affine[:3, 3]).T, strict=True))
    if axes.vertices is not None:
        return {"structure": np.array(axes.structures)[kept], "vertex": axes.vertices[kept]}
    names = axes.names or (
        ["feature"] if len(layout.shape) == 1 else [f"axis_{n + 1}" for n in range(len(layout.shape))]
    )
    indices = zip(names, np.unravel_index(kept, layout.shape), strict=True)
    return {key: labels for name, index in indices for key, labels in labels_along(axes, name, index).items()}


def labels_along(axes: Axes, name: str, index: np.ndarray) -> dict[str, Any]:
    """Columns for those places on one axis. Bands have their names beside their centres."""
    known = {"channel": axes.channels, "time": axes.times, "feature": axes.features, "frequency": axes.frequencies}
    bands = {"band": np.asarray(axes.bands)[index]} if name == "frequency" and axes.bands else {}
    return bands | {name: index if known.get(name) is None else np.asarray(known[name])[index]}


def write_volumes(path: Path, values: np.ndarray, voxels: np.ndarray, axes: Axes) -> None:
    """`values` is voxels × volumes. Other voxels are NaN."""
    nibabel = import_extra("nibabel", "fmri")
    volumes = np.full((*(axes.grid or ()), values.shape[1]), np.nan, np.float32)
    volumes[tuple(voxels.T)] = values
    image = nibabel.Nifti1Image(volumes[..., 0] if values.shape[1] == 1 else volumes, axes.affine)
    if axes.form_codes and any(axes.form_codes):
        image.set_sform(axes.affine, code=axes.form_codes[0] or axes.form_codes[1])
        image.set_qform(axes.affine, code=axes.form_codes[1])
    image.header.set_xyzt_units("mm")
    with whole_file(path) as partial:
        nibabel.save(image, partial)
