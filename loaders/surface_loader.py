"""GIFTI and CIFTI files, as samples × vertices (or grayordinates, or parcels)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.events import repetition_time, volume_attributes
from dt_core.errors import InputError, import_extra, listing
from dt_core.machine import require_memory
from dt_core.names import as_list

_NOT_DATA = {1008: "a mesh", 1009: "a mesh", 1002: "an atlas of labels"}  # by NIfTI intent code


@dataclass(frozen=True, eq=False)
class _Surface:
    path: str
    values: np.ndarray  # maps × places
    hemisphere: str  # "left", "right", or "" when unknown or both
    structures: np.ndarray
    vertices: np.ndarray
    tr: float | None = None
    map_names: Sequence[str] | None = None


def load_surface(
    images: str | Sequence[str],
    mask: str | Sequence[str] | None = None,
    events: str | Sequence[str] | None = None,
    tr: float | None = None,
) -> tuple[np.ndarray, pd.DataFrame, dict[str, Any]]:
    """Files of one hemisphere add samples; left and right are put side by side. `mask` is laid out alike."""
    hemispheres = _by_hemisphere([_read(path, is_mask=False) for path in as_list(images)])
    samples, files = _side_by_side(hemispheres), hemispheres[0]
    structures = np.concatenate([surfaces[0].structures for surfaces in hemispheres])
    vertices = np.concatenate([surfaces[0].vertices for surfaces in hemispheres])
    if mask is not None:
        masks = _by_hemisphere([_read(path, is_mask=True) for path in as_list(mask)])
        inside = np.nan_to_num(_side_by_side(masks)) != 0
        sides = {side[0].hemisphere for side in (*hemispheres, *masks)} - {""}
        if inside.shape != (1, len(vertices)) or len(sides) > len(hemispheres) or not inside.any():
            raise InputError(
                f"the mask must be one map of {len(vertices)} places, of the same hemisphere and not all zero, "
                f"but it has {len(inside)} of {inside.shape[1]}."
            )
        samples, structures, vertices = samples.compress(inside[0], axis=1), structures[inside[0]], vertices[inside[0]]
    tr = repetition_time(files[0].path, files[0].tr, tr)
    attributes = volume_attributes([file.path for file in files], [len(file.values) for file in files], events, tr)
    if all(file.map_names is not None for file in files):
        attributes["map_name"] = [name for file in files for name in file.map_names or ()]
    return samples, attributes, {"names": ["vertex"], "structures": structures, "vertices": vertices, "tr": tr}


def _by_hemisphere(surfaces: list[_Surface]) -> list[list[_Surface]]:
    sides = sorted({surface.hemisphere for surface in surfaces})
    if len(sides) > 1 and "" in sides:
        raise InputError("only some of the files say which hemisphere they are. Put hemi-L or hemi-R in each name.")
    return [[surface for surface in surfaces if surface.hemisphere == side] for side in sides]


def _side_by_side(hemispheres: list[list[_Surface]]) -> np.ndarray:
    for first, *others in hemispheres:
        for other in others:
            if not np.array_equal(other.vertices, first.vertices):
                raise InputError(f"{Path(other.path).name} and {Path(first.path).name} are on different surfaces.")
    counts = [[len(surface.values) for surface in surfaces] for surfaces in hemispheres]
    if counts[0] != counts[-1]:
        raise InputError(f"the left files have {listing(counts[0])} maps, but the right have {listing(counts[-1])}.")
    blocks = [[surface.values for surface in row] for row in zip(*hemispheres, strict=True)]
    return blocks[0][0] if len(blocks) == len(blocks[0]) == 1 else np.block(blocks)


def _read(path: str, *, is_mask: bool) -> _Surface:
    nibabel = import_extra("nibabel", "fmri")
    image = nibabel.load(path)
    if isinstance(image, nibabel.Cifti2Image):
        return _read_cifti(path, image, nibabel.cifti2)
    if not isinstance(image, nibabel.GiftiImage):
        raise InputError(f'{Path(path).name} holds volumes. Use "loader": "nifti".')
    kinds = {_NOT_DATA[array.intent] for array in image.darrays if array.intent in _NOT_DATA}
    if kinds - ({_NOT_DATA[1002]} if is_mask else set()) or not image.darrays:
        raise InputError(f"{Path(path).name} holds {listing(sorted(kinds))}, not values to decode.")
    values = np.vstack([array.data.T for array in image.darrays], dtype=np.float32, casting="unsafe")
    stated = {**image.darrays[0].meta, **image.meta}.get("AnatomicalStructurePrimary", "")
    hemisphere = ""
    for side in ("left", "right"):
        in_name = rf"(^|[._-])({side[0]}h|hemi-{side[0]}|{side[0]}|{side})[._-]"
        if stated.lower().endswith(side) or (not stated and re.search(in_name, Path(path).name, re.I)):
            hemisphere = side
    return _Surface(path, values, hemisphere, np.full(values.shape[1], hemisphere), np.arange(values.shape[1]))


def _read_cifti(path: str, image: Any, cifti: Any) -> _Surface:
    maps, places = image.header.get_axis(0), image.header.get_axis(1)
    if image.ndim != 2 or not isinstance(maps, cifti.SeriesAxis | cifti.ScalarAxis | cifti.LabelAxis):
        raise InputError(f"{Path(path).name} holds connectivity, not a series of maps.")
    require_memory(4 * len(maps) * len(places), f"{len(maps):,} maps of {len(places):,} places")
    vertices = np.zeros(len(places), int)
    if isinstance(places, cifti.BrainModelAxis):
        vertices = places.vertex.copy()
        if places.volume_mask.any():
            voxels = places.voxel[places.volume_mask]
            vertices[places.volume_mask] = np.ravel_multi_index(tuple(voxels.T), places.volume_shape)
    tr = float(maps.step) if isinstance(maps, cifti.SeriesAxis) and maps.unit == "SECOND" else None
    names = None if isinstance(maps, cifti.SeriesAxis) else list(maps.name)
    return _Surface(path, image.get_fdata(dtype=np.float32), "", np.asarray(places.name), vertices, tr, names)
