"""Meshes and anatomy: the user's own files, or the templates that come with nilearn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.surfaces import hemisphere_of
from dt_core.errors import InputError, import_extra, located

FSAVERAGE5, MNI, NO_ANATOMY = "fsaverage5", "mni", "none"


@dataclass(frozen=True, eq=False)
class Mesh:
    points: np.ndarray  # vertices × 3, in mm
    triangles: np.ndarray  # × 3 vertices


def read_meshes(paths: Sequence[Path], *, inflated: bool = False) -> dict[str, Mesh]:
    """By hemisphere. With no paths, fsaverage5: midway through the cortex, or inflated."""
    if not paths:
        template = import_extra("nilearn.datasets", "fmri").load_fsaverage(FSAVERAGE5)
        kinds = [template[kind].parts for kind in (["inflated"] if inflated else ["pial", "white_matter"])]
        return {
            side: Mesh(np.mean([kind[side].coordinates for kind in kinds], axis=0, dtype=float), kinds[0][side].faces)
            for side in ("left", "right")
        }
    meshes = dict(map(_read_mesh, paths))
    if len(meshes) < len(paths) or ("" in meshes and len(meshes) > 1):
        raise InputError("give one mesh for each hemisphere, with hemi-L or hemi-R in its name.")
    return meshes


def _read_mesh(path: Path) -> tuple[str, Mesh]:
    nibabel, stated = import_extra("nibabel", "fmri"), ""
    with located(path):
        try:
            if ".gii" in path.name.lower():
                image = nibabel.load(path)
                (points,), (triangles,) = map(image.get_arrays_from_intent, ("pointset", "triangle"))
                stated = {**image.meta, **points.meta}.get("AnatomicalStructurePrimary", "")
                mesh = Mesh(points.data.astype(float), triangles.data)
            else:
                mesh = Mesh(*nibabel.freesurfer.read_geometry(path))
        except Exception as error:  # nibabel reports a wrong file with many kinds
            raise InputError(f"this is no GIFTI or FreeSurfer mesh ({error}).") from error
    return hemisphere_of(stated, path.name), mesh


def read_anatomy(name: str) -> Any:
    """A 3-D image."""
    if name == MNI:
        return import_extra("nilearn.datasets", "fmri").load_mni152_template()
    nibabel = import_extra("nibabel", "fmri")
    with located(name):
        try:
            image = nibabel.squeeze_image(nibabel.load(name))
        except Exception as error:  # as above
            raise InputError(f"this is no image of anatomy ({error}).") from error
        if image.ndim != 3:
            raise InputError("anatomy is one 3-D image.")
    return image
