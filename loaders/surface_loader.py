"""GIFTI and CIFTI files, as samples × vertices (or grayordinates, or parcels)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.events import Run, volume_attributes
from dt_core.data.surfaces import Surface, read_surface
from dt_core.errors import InputError, listing
from dt_core.names import as_list


def load_surface(
    images: str | Sequence[str],
    mask: str | Sequence[str] | None = None,
    events: str | Sequence[str] | None = None,
    tr: float | None = None,
    confounds: str | dict[str, Any] | None = None,
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    """Files of one hemisphere add samples; left and right are put side by side. `mask` is laid out alike."""
    hemispheres = _by_hemisphere([read_surface(path, is_mask=False) for path in as_list(images)])
    samples, files = _side_by_side(hemispheres), hemispheres[0]
    structures = np.concatenate([surfaces[0].structures for surfaces in hemispheres])
    vertices = np.concatenate([surfaces[0].vertices for surfaces in hemispheres])
    if mask is not None:
        masks = _by_hemisphere([read_surface(path, is_mask=True) for path in as_list(mask)])
        inside = np.nan_to_num(_side_by_side(masks)) != 0
        sides = {side[0].hemisphere for side in (*hemispheres, *masks)} - {""}
        if inside.shape != (1, len(vertices)) or len(sides) > len(hemispheres) or not inside.any():
            raise InputError(
                f"the mask must be one map of {len(vertices)} places, of the same hemisphere and not all zero, "
                f"but it has {len(inside)} of {inside.shape[1]}."
            )
        samples, structures, vertices = samples.compress(inside[0], axis=1), structures[inside[0]], vertices[inside[0]]
    runs = [Run(file.path, len(file.values), file.tr) for file in files]
    attributes, timing = volume_attributes(runs, events, tr, confounds)
    if all(file.map_names is not None for file in files):
        attributes["map_name"] = [name for file in files for name in file.map_names or ()]
    return samples, attributes, {"names": ["vertex"], "structures": structures, "vertices": vertices, **timing}


def _by_hemisphere(surfaces: list[Surface]) -> list[list[Surface]]:
    sides = sorted({surface.hemisphere for surface in surfaces})
    if len(sides) > 1 and "" in sides:
        raise InputError("only some of the files say which hemisphere they are. Put hemi-L or hemi-R in each name.")
    return [[surface for surface in surfaces if surface.hemisphere == side] for side in sides]


def _side_by_side(hemispheres: list[list[Surface]]) -> np.ndarray:
    for first, *others in hemispheres:
        for other in others:
            if not np.array_equal(other.vertices, first.vertices):
                raise InputError(f"{Path(other.path).name} and {Path(first.path).name} are on different surfaces.")
    counts = [[len(surface.values) for surface in surfaces] for surfaces in hemispheres]
    if counts[0] != counts[-1]:
        raise InputError(f"the left files have {listing(counts[0])} maps, but the right have {listing(counts[-1])}.")
    blocks = [[surface.values for surface in row] for row in zip(*hemispheres, strict=True)]
    return blocks[0][0] if len(blocks) == len(blocks[0]) == 1 else np.block(blocks)
