"""False positives of the tests for fMRI studies: `python benchmarks/fmri_calibration.py [DATA_SETS]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from harness import analysis_of
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.stats import binom

from dt_core.data.templates import read_meshes
from dt_core.spaces.geodesics import mesh_edges
from dt_core.stats.adjacency import Graph, Grid
from dt_core.stats.clusters import cluster_test
from dt_core.stats.second_level import SecondLevel

SUBJECTS, SHAPE = 16, (8, 8, 6)
RIDGE = {"classifier": {"classifier_type": "ridge"}}


def between_subjects(rng, kind, method):
    """Age goes with the scores and with what is tested, and a quarter of the subjects lack the top slices."""
    age = rng.standard_normal(SUBJECTS)
    maps = gaussian_filter(rng.standard_normal((SUBJECTS, *SHAPE)), (0, 1, 1, 1))
    maps += 0.2 * (age - age.mean())[:, None, None, None]
    maps[rng.permutation(SUBJECTS)[:4], ..., -2:] = np.nan
    related = age + rng.standard_normal(SUBJECTS)
    tested = {"mean": None, "number": related, "groups": 1.0 * (related > np.median(related))}[kind]
    model = SecondLevel(maps.reshape(SUBJECTS, -1), tested, age[:, None])
    return cluster_test(model, Grid(np.argwhere(np.ones(SHAPE))), 0.01, 199, rng, method=method).place_p.min()


def on_a_mesh(rng):
    edges = mesh_edges(read_meshes([])["left"])
    maps = (edges @ (edges @ rng.standard_normal((edges.shape[0], SUBJECTS)))).T
    return cluster_test(SecondLevel(maps), Graph(edges), 0.001, 59, rng).place_p.min()


def sites_alone(rng, group_by):
    site = np.arange(80) % 4
    samples = (
        rng.standard_normal((80, 100)) * rng.uniform(0.7, 1.4, (4, 100))[site] + rng.standard_normal((4, 100))[site]
    )
    attributes = {"site": site, "diagnosis": rng.random(80) < np.array([0.25, 0.4, 0.6, 0.75])[site]}
    settings = {
        "classify_over": "diagnosis",
        "xval_type": "kfold",
        "folds": 4,
        "permutations": 39,
        "group_by": group_by,
    }
    job = analysis_of(samples, attributes, RIDGE, settings | {"steps": [{"step": "harmonize", "by": "site"}]})
    return job.run().headline["p"].iloc[0]


def trial_betas(rng):
    """Fast trials in autocorrelated noise, so neighbouring betas are alike."""
    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    with tempfile.TemporaryDirectory() as folder:
        for run in range(4):
            series = lfilter([1], [1, -0.5], rng.standard_normal((4, 4, 3, 60))).astype(np.float32)
            nibabel.save(nibabel.Nifti1Image(series, np.eye(4)), Path(folder, f"{run}.nii"))
            events = {"onset": 4.0 * np.arange(24), "duration": 1, "trial_type": rng.permutation(list("ab") * 12)}
            pd.DataFrame(events).to_csv(Path(folder, f"{run}.tsv"), sep="\t", index=False)
        params = {"images": f"{folder}/{{run}}.nii", "events": f"{folder}/{{run}}.tsv", "tr": 2}
        data = DTData(loader_params=params, prepare=[{"step": "glm", "per": "trial"}])
        settings = {"classify_over": "trial_type", "xval_type": "leave_one_group_out", "group_by": "run"}
        return DTAnalysis(data, DTModel(**RIDGE), **settings, permutations=39).run().headline["p"].iloc[0]


CASES = {
    "The mean, by TFCE": partial(between_subjects, kind="mean", method="tfce"),
    "Two groups, by clusters": partial(between_subjects, kind="groups", method="cluster"),
    "A score, by TFCE": partial(between_subjects, kind="number", method="tfce"),
    "A score, by the maximum t": partial(between_subjects, kind="number", method="max_t"),
    "Clusters on a mesh": on_a_mesh,
    "Only the sites differ; ComBat, tested on a new site": partial(sites_alone, group_by="site"),
    "Only the sites differ; ComBat, tested on the same sites": partial(sites_alone, group_by=None),
    "A beta per trial, 4 s apart, permuted within runs": trial_betas,
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| No effect | Any p ≤ 0.05 |\n|---|---|")
    too_many = []
    for name, case in CASES.items():
        errors = np.sum(
            np.array(Parallel(-1)(delayed(case)(np.random.default_rng(seed)) for seed in range(count))) <= 0.05
        )
        print(f"| {name} | {errors / count:.1%} |", flush=True)
        too_many += [name] if errors > binom.ppf(0.995, count, 0.05) else []
    assert not too_many, too_many
