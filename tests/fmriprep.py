"""Simulated studies, in the folders that fMRIPrep leaves."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nilearn.glm.first_level import compute_regressor

SPACE, TR = "space-MNI152NLin2009cAsym", 2.0
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def affine_of(size):
    """A cube of 8 mm voxels round the middle of the brain, stored from right to left."""
    return np.array([[-8, 0, 0, 4 * size], [0, 8, 0, -20 - 4 * size], [0, 0, 8, 10 - 4 * size], [0, 0, 0, 1.0]])


def write_run(root, stem, volumes, inside, rng, events=None):
    subject = stem.split("_")[0]
    folder, affine = Path(root, "derivatives/fmriprep", subject, "func"), affine_of(len(inside))
    folder.mkdir(parents=True, exist_ok=True)
    for description in (Path(root), folder.parents[1]):
        (description / "dataset_description.json").write_text("{}")
    motion = 0.05 * rng.standard_normal((volumes.shape[3], 6)).cumsum(axis=0)
    volumes = 1000 + 10 * (volumes + rng.standard_normal((*inside.shape, 6)) @ motion.T)
    nibabel.save(
        nibabel.Nifti1Image(volumes.astype(np.float32), affine), folder / f"{stem}_{SPACE}_desc-preproc_bold.nii.gz"
    )
    nibabel.save(
        nibabel.Nifti1Image(inside.astype(np.uint8), affine), folder / f"{stem}_{SPACE}_desc-brain_mask.nii.gz"
    )
    (folder / f"{stem}_{SPACE}_desc-preproc_bold.json").write_text(json.dumps({"RepetitionTime": TR, "StartTime": 1}))
    confounds = pd.DataFrame(motion, columns=MOTION).assign(framewise_displacement=[None, *[0.1] * (len(motion) - 1)])
    confounds.to_csv(folder / f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False, na_rep="n/a")
    if events is not None:
        Path(root, subject, "func").mkdir(parents=True, exist_ok=True)
        events.to_csv(Path(root, subject, "func", f"{stem}_events.tsv"), sep="\t", index=False)


def write_task(root="study", subjects=8, runs=3, size=8, trials=18):
    """Faces and houses differ on the right in everyone, and on the left as far as a subject's memory is good.

    Subject 2 lacks a run, and subject 3 the top slices.
    """
    rng = np.random.default_rng(0)
    times, scores = 1 + TR * np.arange(3 * trials + 10), rng.permutation(subjects) / (subjects - 1)
    for subject, score in enumerate(scores, start=1):
        inside, pattern = np.ones((size,) * 3, bool), np.zeros((size,) * 3)
        inside[..., -2:] = subject != 3
        pattern[1:3, 2:5, 2:5] = 1.5 * rng.standard_normal((2, 3, 3))
        pattern[-3:-1, 3:6, 2:5] = 1.5 * score * rng.choice([-1, 1], (2, 3, 3))
        for run in range(1, runs + (subject != 2)):
            kinds, onsets = (
                rng.permutation(np.resize(["face", "house"], trials)),
                6.0 * np.arange(trials) + rng.uniform(0, 2, trials),
            )
            events = pd.DataFrame({"onset": onsets.round(2), "duration": 1.0, "trial_type": kinds})
            response = compute_regressor(
                (events.onset, events.duration, np.where(kinds == "face", 1, -1)), "spm", times
            )[0]
            presses = events[::2].assign(
                onset=lambda own: own.onset + rng.uniform(0.4, 2, len(own)).round(2),
                duration=0,
                trial_type="button_press",
            )
            volumes = rng.standard_normal((*inside.shape, len(times))) + 2 * pattern[..., None] * response[:, 0]
            stem = f"sub-{subject:02}_task-objects_run-{run}"
            write_run(root, stem, volumes, inside, rng, pd.concat([events, presses]).sort_values("onset"))
    people = {"participant_id": [f"sub-{n + 1:02}" for n in range(subjects)], "memory": (100 * scores).round()}
    pd.DataFrame(people | {"age": rng.integers(20, 60, subjects)}).to_csv(
        f"{root}/participants.tsv", sep="\t", index=False
    )
    labels = np.zeros((2 * size,) * 3, np.int16)
    labels[2:6, 4:10, 4:10], labels[-6:-2, 6:12, 4:10], labels[6:10, -4:, :6] = 11, 12, 20
    finer = affine_of(size) @ [[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25], [0, 0, 0, 1]]
    nibabel.save(nibabel.Nifti1Image(labels, finer), "atlas_dseg.nii.gz")
    Path("atlas_dseg.tsv").write_text("index\tname\n11\tright fusiform\n12\tleft fusiform\n20\tfrontal pole\n")


def write_rest(root="study", subjects=64, effect=1.0, seed=0):
    """Each site adds connections of its own, and has its own share of patients. `effect` is the diagnosis's."""
    rng = np.random.default_rng(seed)
    sites = np.arange(subjects) % 4 + 1
    is_patient = np.arange(subjects) // 4 < np.array([0.25, 0.4, 0.6, 0.75])[sites - 1] * subjects / 4
    ages, of_sites = rng.uniform(20, 60, subjects) + 5 * is_patient, rng.standard_normal((5, 16))
    of_patients, regions = rng.standard_normal(16), np.arange(64).reshape(4, 4, 4) // 4
    for subject in range(subjects):
        loadings = np.array([0.7 * of_sites[sites[subject]], 0.5 * effect * is_patient[subject] * of_patients])
        series = rng.standard_normal((80, 16)) + rng.standard_normal((80, 2)) @ loadings
        write_run(root, f"sub-{subject + 1:02}_task-rest", series.T[regions], np.ones((4, 4, 4), bool), rng)
    people = {"participant_id": [f"sub-{n + 1:02}" for n in range(subjects)], "site": sites, "age": ages.round(1)}
    people["diagnosis"] = np.where(is_patient, "patient", "control")
    pd.DataFrame(people).to_csv(f"{root}/participants.tsv", sep="\t", index=False)
    nibabel.save(nibabel.Nifti1Image(regions.astype(np.int16) + 1, affine_of(4)), "atlas_dseg.nii.gz")
