"""Loading 2 GB of simulated data, beside nilearn's masker and numpy.load."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import ROOT, Comparison, apart, measured, timed

GRID, VOLUMES = (91, 109, 91), 596


def _write(folder):
    import nibabel

    rng = np.random.default_rng(0)
    series = rng.random((VOLUMES, *GRID[::-1]), np.float32).T
    inside = (((np.moveaxis(np.indices(GRID), 0, -1) / GRID - 0.5) / 0.39) ** 2).sum(axis=-1) < 1
    nibabel.save(nibabel.Nifti1Image(series, np.eye(4)), folder / "bold.nii")
    nibabel.save(nibabel.Nifti1Image(inside.astype(np.uint8), np.eye(4)), folder / "mask.nii")
    np.save(folder / "samples.npy", series.T.reshape(VOLUMES, -1))


def _ours(params):
    """Up to the checked matrix that models use, so every value is read."""
    import nibabel  # noqa: F401

    from dt_data import DTData

    seconds, matrix = timed(lambda: next(DTData(loader_params=params).parts(None)).matrix(), repeats=3)
    return seconds, matrix[::50, ::50].copy()


def _theirs(params):
    from nilearn.maskers import NiftiMasker

    def load():
        return NiftiMasker(params[1], standardize=None).fit_transform(params[0]) if params[1:] else np.load(params[0])

    seconds, matrix = timed(load, repeats=3)
    return seconds, matrix[::50, ::50].copy()


def loading() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(_write, folder)
        for workload, baseline, files in (
            ("Loading a 2 GB NIfTI series, with a mask of 0.5 GB", "nilearn's `NiftiMasker`", ["bold.nii", "mask.nii"]),
            ("Loading and checking a 2 GB .npy", "`numpy.load`", ["samples.npy"]),
        ):
            params = [str(folder / file) for file in files]
            (seconds, values), (their_seconds, their_values) = apart(_ours, params), apart(_theirs, params)
            assert np.array_equal(values, their_values)
            script = f"from dt_data import DTData; next(DTData(loader_params={params!r}).parts(None))"
            command = measured([sys.executable, "-c", script], ROOT)
            yield Comparison(workload, baseline, seconds, their_seconds, "equal", command)
