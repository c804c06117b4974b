"""Betas and TFCE beside nilearn, on simulated data: `python benchmarks/fmri.py`."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from harness import timed
from nilearn.glm.first_level import FirstLevelModel
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from dt_core.stats.adjacency import Grid
from dt_core.stats.clusters import cluster_test
from dt_core.stats.second_level import SecondLevel
from dt_data import DTData

GRID, RNG = (25, 32, 25), np.random.default_rng(0)
EVERYWHERE = nibabel.Nifti1Image(np.ones(GRID, np.uint8), np.eye(4))


def by_nilearn(path, events, names):
    model = FirstLevelModel(2, hrf_model="spm", high_pass=1 / 128, mask_img=EVERYWHERE, signal_scaling=False, n_jobs=1)
    model.fit(path, events)
    return [model.compute_contrast(name, output_type="effect_size").get_fdata().ravel() for name in names]


def betas(folder):
    path, table = str(folder / "bold.nii"), folder / "events.tsv"
    series = 1000 + 10 * lfilter([1], [1, -0.3], RNG.standard_normal((*GRID, 300)))
    nibabel.save(nibabel.Nifti1Image(series.astype(np.float32), np.eye(4)), path)
    onsets = 9.5 * np.arange(60) + RNG.uniform(0, 3, 60)
    events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": [*"abcd", *RNG.choice(list("abcd"), 56)]})
    events.to_csv(table, sep="\t", index=False)

    def ours(per):
        params = {"images": path, "events": str(table), "tr": 2}
        return DTData(loader_params=params, prepare=[{"step": "glm", "per": per}]).load().samples

    def each_trial():
        types = (events["trial_type"].mask(events.index == row, "one") for row in events.index)
        return np.vstack([by_nilearn(path, events.assign(trial_type=own), ["one"]) for own in types])

    for name, per, plain in (
        ("A beta per condition", "run", partial(by_nilearn, path, events, "abcd")),
        ("A beta per trial (LSS), 60 trials", "trial", each_trial),
    ):
        (fast, found), (slow, expected) = timed(partial(ours, per), 5), timed(plain, 3 if per == "run" else 1)
        share = np.isclose(found, expected, rtol=1e-4, atol=1e-3).mean()
        yield f"{name}, AR(1), 300 × 20,000", "`FirstLevelModel`", slow, fast, f"{share:.2%} of the betas are equal"


def tfce():
    maps = gaussian_filter(RNG.standard_normal((20, *GRID)), (0, 1.5, 1.5, 1.5))
    maps[:, 5:12, 5:12, 5:12] += 0.05
    gains, masker = maps.reshape(20, -1), NiftiMasker(EVERYWHERE).fit()

    def ours():
        return cluster_test(SecondLevel(gains), Grid(np.argwhere(np.ones(GRID))), 0.001, 1000, RNG, method="tfce")

    options = {"model_intercept": False, "n_perm": 100, "two_sided_test": False, "tfce": True, "n_jobs": -1}
    (fast, test), (slow, theirs) = (
        timed(ours, 3),
        timed(partial(permuted_ols, np.ones((20, 1)), gains, masker=masker, **options)),
    )
    same = np.mean((test.place_p <= 0.05) == (10 ** -theirs["logp_max_tfce"][0] <= 0.05))
    name = "TFCE, 20 subjects × 20,000, 1,000 flips"
    yield name, "`permuted_ols`, scaled from 100", 10 * slow, fast, f"{same:.1%} of the voxels get the same verdict"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Workload | nilearn's | Its time | Ours | Ratio | Answers |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for workload, baseline, slow, fast, answers in (*betas(Path(scratch)), *tfce()):
            print(f"| {workload} | {baseline} | {slow:.3g} s | {fast:.3g} s | {slow / fast:.0f}× | {answers} |")
