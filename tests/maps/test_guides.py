"""The studies of the fMRI and EEG guides, on simulated files in the layouts that they describe."""

import json
import re
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.io
from support import ROOT

from dt_core.simulate.generators import eeg, fmri


def last_job_of(guide):
    text = re.findall(r"```jsonc\n(.*?)```", (ROOT / "docs" / guide).read_text(encoding="utf-8"), re.DOTALL)[-1]
    Path("study.json").write_text(text)
    return "study.json"


def write_betas(n_subjects, affine_of=lambda subject: np.diag([6.0, 6, 6, 1])):
    samples, attributes, _ = fmri(n_subjects, runs=3, blocks=3, effect=2)
    table = pd.DataFrame(attributes).rename(columns={"category": "condition"})
    table["task"] = np.tile(["perception", "imagery"], len(table) // 2)
    samples[table.subject == 2, :, :, 8:] = np.nan
    for subject, rows in table[(table.subject != 3) | (table.run != 2)].groupby("subject"):
        Path(f"sub-{subject:02}").mkdir()
        rows.drop(columns="subject").to_csv(f"sub-{subject:02}/betas.tsv", sep="\t", index=False)
        for number, row in enumerate(rows.index):
            nibabel.save(nibabel.Nifti1Image(samples[row], affine_of(subject)), f"sub-{subject:02}/beta_{number}.nii")


def test_imagery_reuses_the_perceptual_code(command):
    write_betas(8)
    assert command(last_job_of("fmri.md"))[0] == 0
    clusters = pd.read_csv("results/study_clusters.tsv", sep="\t").query("direction == 'mean' and significant == 1")
    assert len(clusters) == 1 and np.abs(clusters[["peak_x", "peak_y", "peak_z"]] - [18, 30, 30]).max(axis=None) <= 12
    p = nibabel.load("results/study_group_mean_p.nii.gz").get_fdata()
    assert p[3, 5, 5] == pytest.approx(1 / 256) and p[8, 5, 5] == 1 and np.isnan(p[..., 8:]).all()
    assert np.isfinite(nibabel.load("results/study_1_forward_map.nii.gz").get_fdata()[..., 8:]).any()
    assert "finished tasks are reused" in command("study.json", "--set", "analysis.group_test.smooth_mm=8")[1]


def test_subjects_on_different_grids_get_no_group_map(command):
    write_betas(2, lambda subject: np.diag([6.0, 6, 5 + subject, 1]))
    status, text = command(last_job_of("fmri.md"))
    assert status == 2 and "different voxel grids" in text
    assert command("study.json", "--set", "analysis.group_test=null")[0] == 0


def test_working_memory_over_time(command):
    samples, attributes, axes = eeg(7, runs=1, trials=96, times=75, effect=1.3)
    table = pd.DataFrame({"subject": attributes["subject"], "item": attributes["category"]})
    table = table.assign(trial_id=np.arange(len(table)) % 96, correct=(np.arange(len(table)) % 13 > 0).astype(int))
    table.to_csv("behaviour.csv", index=False)
    for subject, rows in table[table.trial_id % 11 > 0].groupby("subject"):
        number = np.arange(len(rows))
        fields = {
            "type": ["cue"] * len(rows),
            "latency": 75.0 * number + 11,
            "epoch": number + 1.0,
            "trial_id": rows.trial_id * 1.0,
        }
        content = {
            "data": samples[rows.index].transpose(1, 2, 0),
            "nbchan": 8,
            "trials": len(rows),
            "pnts": 75,
            "srate": 100.0,
        }
        content |= {
            "xmin": -0.1,
            "xmax": axes["times"][-1],
            "epoch": np.rec.fromarrays([number.astype(object)], names="event"),
        }
        content["event"] = np.rec.fromarrays(
            [np.array(values, object) for values in fields.values()], names=list(fields)
        )
        content["chanlocs"] = np.rec.fromarrays([np.array([f"E{n}" for n in range(8)], object)], names="labels")
        scipy.io.savemat(f"sub-{subject}.set", {"EEG": content}, appendmat=False)
    assert command(last_job_of("eeg.md"))[0] == 0
    best = pd.read_csv("results/study_clusters.tsv", sep="\t").iloc[0]
    assert best.significant and abs(best.peak_train_time - 0.2) < 0.07 and abs(best.peak_test_time - 0.2) < 0.07
    assert len(pd.read_csv("results/study_map.tsv", sep="\t")) == 8 * 38**2
    assert (
        json.loads(Path("results/study_job_resolved.json").read_text())["analysis"]["group_test"]["cluster_p"] == 0.05
    )
