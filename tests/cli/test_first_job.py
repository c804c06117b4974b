import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, blobs


def first_job(command, data):
    status, text = command("init", data)
    assert status == 0, text
    (path,) = Path().glob("*_job.json")
    assert command(path)[0] == 0
    headline = pd.read_csv(next(Path("results").glob("*_job_summary.tsv")), sep="\t").iloc[0]
    assert headline.value > headline.chance + 0.04
    return json.loads(path.read_text()), text


def test_subjects_are_looped_over_and_runs_left_out(command):
    job, text = first_job(command, ROOT / "sample_data/eeg.npz")
    assert "360 samples of 8 × 48" in text and "face, house, tool" in text
    assert job["analysis"] == {
        "classify_over": "category",
        "xval_type": "leave_one_group_out",
        "group_by": "run",
        "loop_over": "subject",
    }
    assert command("init", ROOT / "sample_data/eeg.npz")[0] == 2


def test_a_table_s_labels_and_trial_numbers_are_not_features(command):
    labels = np.arange(72) % 2
    table = (
        pd.DataFrame(blobs(classes=2)[0])
        .add_prefix("v")
        .assign(Trial=range(72), label=labels, subject=np.arange(72) % 12)
    )
    table.to_csv("patients.csv", index=False)
    job, text = first_job(command, "patients.csv")
    assert job["data"]["loader_params"]["attributes"] == ["label"]
    assert "Features: v0, v1" in text and "and 10 more" in text
    assert job["analysis"]["group_by"] == "subject"


@pytest.mark.parametrize(
    "name",
    ["haxby/patterns.mat", "haxby/bold.nii.gz", "haxby/runs/run-01_bold.nii.gz", "n170/raw/sub-01_run-1_eeg.fif.gz"],
)
def test_public_recordings(command, real_data, name):
    assert first_job(command, real_data / name)[0]["analysis"]["group_by"] == "run"


def test_data_without_labels_is_described_and_gets_no_job(command):
    np.save("x.npy", np.ones((9, 4)))
    status, text = command("init", "x.npy")
    assert status == 2 and "9 samples of 4" in text and "nothing to decode" in text
    assert not list(Path().glob("*.json"))
