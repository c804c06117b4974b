"""One GIFTI or CIFTI file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError, import_extra, listing
from dt_core.machine import require_memory

_NOT_DATA = {1008: "a mesh", 1009: "a mesh", 1002: "an atlas of labels"}  # by NIfTI intent code
_NODE_INDEX, _SIDES = 2002, ("left", "right")


@dataclass(frozen=True, eq=False)
class Surface:
    path: str
    values: np.ndarray  # maps × places
    hemisphere: str  # "left", "right", or "" when unknown or both
    structures: np.ndarray
    vertices: np.ndarray
    tr: float | None = None
    map_names: Sequence[str] | None = None
    labels: dict[int, str] = field(default_factory=dict)  # of an atlas, by value


def read_surface(path: str, *, is_mask: bool) -> Surface:
    nibabel = import_extra("nibabel", "fmri")
    image = nibabel.load(path)
    if isinstance(image, nibabel.Cifti2Image):
        return _read_cifti(path, image, nibabel.cifti2)
    if not isinstance(image, nibabel.GiftiImage):
        raise InputError(f'{Path(path).name} holds volumes. Use "loader": "nifti".')
    kinds = {_NOT_DATA[array.intent] for array in image.darrays if array.intent in _NOT_DATA}
    if kinds - ({_NOT_DATA[1002]} if is_mask else set()) or not image.darrays:
        raise InputError(f"{Path(path).name} holds {listing(sorted(kinds))}, not values to decode.")
    indices = [array.data.ravel() for array in image.darrays if array.intent == _NODE_INDEX]
    maps = [array for array in image.darrays if array.intent != _NODE_INDEX]
    values = np.vstack([array.data.T for array in maps], dtype=np.float32, casting="unsafe")
    hemisphere = hemisphere_of({**maps[0].meta, **image.meta}.get("AnatomicalStructurePrimary", ""), Path(path).name)
    vertices, labels = indices[0] if indices else np.arange(values.shape[1]), image.labeltable.get_labels_as_dict()
    return Surface(path, values, hemisphere, np.full(len(vertices), hemisphere), vertices, labels=labels)


def hemisphere_of(stated: str, name: str) -> str:
    """By the metadata, or else by the surest sign in the name: "left" may well be a condition."""
    if sides := [side for side in _SIDES if stated.lower().endswith(side)]:
        return sides[0]
    for sign in ("hemi-{0}|{0}h", "{0}", "{1}"):
        sides = [side for side in _SIDES if re.search(rf"(^|[._-])({sign.format(side[0], side)})[._-]", name, re.I)]
        if len(sides) == 1:
            return sides[0]
    return ""


def _read_cifti(path: str, image: Any, cifti: Any) -> Surface:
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
    labels = {key: entry[0] for key, entry in maps.label[0].items()} if isinstance(maps, cifti.LabelAxis) else {}
    names = None if isinstance(maps, cifti.SeriesAxis) else list(maps.name)
    return Surface(path, image.get_fdata(dtype=np.float32), "", np.asarray(places.name), vertices, tr, names, labels)


def hemispheres_of(structures: np.ndarray) -> pd.Index:
    """CIFTI's name for a hemisphere's cortex becomes GIFTI's."""
    return pd.Index(structures).str.replace("CIFTI_STRUCTURE_CORTEX_", "").str.lower()
