"""Layouts that labs use, beyond one array with a vector of labels."""

from pathlib import Path

import numpy as np
import pytest
from support import analysis, blobs

from dt_core.errors import InputError
from dt_data import DTData

SAMPLES, ATTRIBUTES = blobs(n=12, features=5)
CODES = np.arange(12) % 3


def test_labels_in_a_npy_of_their_own():
    np.save("X.npy", SAMPLES)
    np.save("y.npy", ATTRIBUTES["category"])
    assert DTData(loader_params="X.npy", attributes="y.npy").attributes.y.tolist() == list("abc" * 4)


def test_a_matrix_of_attributes_and_one_hot_labels():
    np.savez("d.npz", x=SAMPLES, y=np.eye(3)[CODES], info=np.column_stack([CODES + 5, np.arange(12)]))
    table = DTData(loader_params=["d.npz", "x", ["y", "info"]]).attributes
    assert table.to_dict("list") == {"y": CODES.tolist(), "info_1": (CODES + 5).tolist(), "info_2": list(range(12))}


def test_one_variable_per_condition():
    np.savez("d.npz", face=SAMPLES[:4].T, house=SAMPLES[4:].T)
    data = DTData(loader_params={"path": "d.npz", "samples": ["face", "house"]})
    np.testing.assert_array_equal(data.samples, SAMPLES)
    assert data.attributes.condition.tolist() == ["face"] * 4 + ["house"] * 8


def test_bids_participants_join_to_subjects():
    np.save("sub-01.npy", SAMPLES[:2])
    np.save("sub-02.npy", SAMPLES[2:4])
    Path("participants.tsv").write_text("participant_id\tage\nsub-02\t30\nsub-01\t20\n")
    data = DTData(loader_params="sub-{subject}.npy", attributes={"path": "participants.tsv", "on": "subject"})
    assert data.attributes.age.tolist() == [20, 20, 30, 30]


def test_milliseconds_are_never_taken_for_seconds():
    np.savez("d.npz", x=SAMPLES, t=[-100, 0, 100, 200, 300])
    params = {"path": "d.npz", "axes": ["time"], "times": "t"}
    with pytest.raises(InputError, match="time_unit"):
        DTData(loader_params=params).load()
    data = DTData(loader_params={**params, "time_unit": "ms"}, prepare=[{"step": "crop", "tmin": 0, "tmax": 0.2}])
    assert data.axes.times.tolist() == [0, 0.1, 0.2]
    data.prepare[0]["tmax"] = 200
    with pytest.raises(InputError, match="in seconds"):
        data.load()


def test_recode_merges_conditions():
    data = DTData(SAMPLES, ATTRIBUTES, prepare=[{"step": "recode", "attribute": "category", "into": {"x": ["a", "c"]}}])
    assert data.attributes.category.tolist() == list("xbx" * 4)


@pytest.mark.parametrize("name", ["participant", "participant_id", "Subj", "ID", "patient"])
def test_people_s_numbers_are_groups_and_row_numbers_are_no_features(name):
    rows = [f"{row},{row // 4},{'ab'[row // 12]},{row % 5}" for row in range(24)]
    Path("t.csv").write_text("\n".join([f"index,{name},category,x", *rows]))
    data = DTData(loader_params="t.csv")
    assert data.axes.features == ("x",)
    with pytest.raises(InputError, match=f'Add "group_by": "{name}"'):
        analysis(data).plan()
