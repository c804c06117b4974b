from pathlib import Path

import numpy as np
import pytest
import scipy.io
from support import blobs

from dt_core.errors import InputError
from dt_data import DTData

SAMPLES, ATTRIBUTES = blobs(n=12, features=5)


def assert_clean(data, samples=SAMPLES):
    np.testing.assert_array_equal(data.samples, samples)
    assert data.attributes.to_dict("list") == {name: values.tolist() for name, values in ATTRIBUTES.items()}
    assert data.attributes["run"].dtype == np.int64


def test_npz_by_name_by_position_and_by_inference():
    np.savez("d.npz", x=SAMPLES, **ATTRIBUTES, channels=list("vwxyz"))
    assert_clean(DTData(loader_params="d.npz"))
    assert_clean(DTData(loader="npy", loader_params=["d.npz", "x", ["category", "run"]]))


@pytest.mark.parametrize("oned_as", ["row", "column"])
def test_mat_with_a_struct_cells_doubles_and_trials_last(oned_as):
    epochs = np.random.default_rng(0).random((12, 3, 7))
    trials = {"category": ATTRIBUTES["category"].astype(object), "run": ATTRIBUTES["run"].astype(float)}
    scipy.io.savemat(
        "d.mat", {"EEG": {"data": epochs.transpose(1, 2, 0), "trials": trials, "t": np.arange(7)}}, oned_as=oned_as
    )
    assert_clean(DTData(loader_params="d.mat"), epochs)
    named = {"samples": "EEG.data", "attributes": ["EEG.trials.category", "EEG.trials.run"], "times": "EEG.t"}
    data = DTData(loader_params={"path": "d.mat", "axes": ["channel", "time"], **named})
    assert_clean(data, epochs)
    assert data.axes.times.tolist() == list(range(7))


@pytest.mark.parametrize(
    ("arrays", "params", "message"),
    [
        ({"x": SAMPLES, "y": SAMPLES, **ATTRIBUTES}, {}, "could be any of x, y"),
        ({"x": np.ones((4, 9, 4))}, {}, "axis 0 or 2"),
        ({"x": np.tri(12), **ATTRIBUTES}, {}, "axis 0 or 1"),
        ({"x": SAMPLES, "category": np.arange(11)}, {"attributes": "category"}, "has 11 values, but there are 12"),
        ({"x": SAMPLES, "category": np.array([{}] * 12)}, {}, "Python objects"),
        ({"x": SAMPLES * 1j}, {"samples": "x"}, "complex"),
        ({"x": SAMPLES}, {"axes": ["channel", "time"]}, "each sample has 1"),
        ({"x": SAMPLES}, {"sample_axis": 2}, "Give 0 to 1"),
    ],
)
def test_unclear_or_wrong_arrays_are_explained(arrays, params, message):
    np.savez("d.npz", **arrays)
    with pytest.raises(InputError, match=message):
        DTData(loader_params={"path": "d.npz", **params}).load()


@pytest.mark.parametrize("name", ["d.npz", "d.npy", "d.mat"])
def test_a_truncated_file_is_named(name):
    np.savez("d.npz", x=SAMPLES)
    np.save("d.npy", SAMPLES)
    scipy.io.savemat("d.mat", {"x": SAMPLES})
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        DTData(loader_params=name).load()


LOADER = """
import numpy as np

def lab_loader(path, scale=1):
    with np.load(path) as content:
        return content["x"] * scale, {"category": content["category"], "run": content["run"]}
"""


@pytest.mark.parametrize("name", ["lab_loader", "loaders/lab.py:lab_loader"])
def test_a_user_s_loader_beside_the_job(name):
    Path("study/loaders").mkdir(parents=True)
    Path("study/loaders/lab.py").write_text(LOADER)
    Path("study/loaders/unrelated.py").write_text("import not_installed")
    np.savez("study/d.npz", x=SAMPLES, **ATTRIBUTES)
    assert_clean(DTData(loader=name, loader_params=["d.npz", 2], job_folder="study"), 2 * SAMPLES)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "lab.py failed at line 2 .ZeroDivisionError"),
        ("return None", "must return .samples, attributes"),
    ],
)
def test_a_user_s_loader_that_fails(body, message):
    Path("lab.py").write_text(f"def load():\n    {body}\n")
    with pytest.raises(InputError, match=message):
        DTData(loader="lab.py:load").load()


@pytest.mark.parametrize(
    ("select", "rows"),
    [
        ({"category": ["a", "c"], "run": {"min": 2, "max": 3}}, [3, 5, 6, 8]),
        ({"category": {"not": ["a", "b"]}, "run": ["01", 4.0]}, [2, 11]),
        ({"Category": "b", "rt": {"not": []}}, [4, 7, 10]),
    ],
)
def test_select_keeps_rows_as_loaded(select, rows):
    data = DTData(SAMPLES, {**ATTRIBUTES, "rt": [0.5, None, *[0.7] * 10]}, select=select)
    assert data.attributes.index.tolist() == rows
    np.testing.assert_array_equal(data.samples, SAMPLES[rows])
