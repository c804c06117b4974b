"""Ready networks, graphs, users' own code and paired trials."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import BY_RUN, SMALL_NETWORK, analysis, blobs, class_scores, score, write_job

from dt_core.errors import InputError
from dt_core.models.neural.network import Network
from dt_core.simulate.generators import eeg, fmri
from dt_data import DTData
from dt_job import DTJob
from dt_model import DTModel
from dt_output import DTOutput

ONE_SPLIT = {"xval_type": "single", "group_by": None, "train_val_test": [55, 15, 30]}


def masked_volumes():
    samples, attributes, _ = fmri(runs=10, size=8, effect=3)
    inside = ~np.isnan(samples[0])
    return DTData(
        samples[:, inside], attributes, {"voxels": np.argwhere(inside), "grid": (8,) * 3, "affine": np.eye(4)}
    )


def bursts(effect):
    """Classes differ in the power of a rhythm of random phase, which no linear model can see."""
    rng, times, labels = np.random.default_rng(0), np.arange(48) / 64, np.arange(400) % 2
    samples = rng.standard_normal((400, 3, 48))
    samples[:, 1] += effect * labels[:, None] * np.sin(2 * np.pi * (10 * times + rng.random((400, 1))))
    return DTData(samples, {"category": labels}, {"names": ["channel", "time"], "times": times})


@pytest.mark.parametrize("name", ["MLP", "CNN", "EEGNet", "ShallowConvNet", "GRU"])
def test_networks_find_a_non_linear_effect(name):
    result = analysis(bursts(2.5), {"architecture": name}, backend_options={"epochs": 40}, **ONE_SPLIT).run()
    assert score(result) > 0.8


def test_linear_models_miss_it_and_networks_find_nothing_in_noise():
    assert score(analysis(bursts(2.5), "LDA", **ONE_SPLIT).run()) < 0.62
    for model in ({"architecture": "CNN"}, {"architecture": "MLP", "paired": True}):
        result = analysis(bursts(0), model, backend_options={"epochs": 15, "patience": None}, folds=2).run()
        assert abs(score(result) - 0.5) < 0.07


def test_cnn3d_puts_masked_voxels_on_their_grid_and_its_resolved_job_is_plain_layers():
    data, output = masked_volumes(), DTOutput(output_file_types=["trained_model"])
    options = {"epochs": 25, "augment": {"translate": 0.3, "rotate": 3}}
    result = analysis(data, {"architecture": "CNN3D"}, output, backend_options=options, **ONE_SPLIT).run()
    assert score(result) > 0.7 and "architecture" not in result.job["model"]
    again = analysis(data, result.job["model"], backend_options=options, **ONE_SPLIT).run()
    np.testing.assert_array_equal(class_scores(again), class_scores(result))
    grid = np.asarray(DTModel.load("results/job_trained_model.keras").model.layers[1](data.samples[:1]))[0, ..., 0]
    np.testing.assert_array_equal(grid[tuple(data.axes.voxels.T)], data.samples[0])
    assert np.count_nonzero(grid) == data.samples.shape[1]


def test_eegnet_has_the_published_size():
    """Table 3 of Lawhern et al. 2018, less batch norm's running statistics; and with the output's biases."""
    axes = {"names": ["time", "channel"], "times": np.arange(128) / 128}
    data = DTData(np.random.default_rng(0).random((20, 128, 64)), {"category": np.arange(20) % 2}, axes)
    layers = analysis(data, {"architecture": "EEGNet"}).plan().layers
    assert sum(count for *_, count in layers) - 2 * (8 + 16 + 16) == 2258


@pytest.mark.parametrize(("name", "fewest"), [("EEGNet", 16), ("ShallowConvNet", 24), ("CNN", 4)])
def test_a_short_input_is_told_the_smallest_size_that_fits(name, fewest):
    def plan(length):
        data = bursts(0)
        data.prepare = [{"step": "crop", "tmax": (length - 1) / 64}]
        return analysis(data, {"architecture": name}).plan()

    assert plan(fewest).layers
    with pytest.raises(InputError, match=f"at least {fewest} time points"):
        plan(fewest - 1)


def test_a_graph_with_a_branch_a_skip_and_attention(monkeypatch):
    layers = [
        {"layer_type": "Dense", "units": 48, "name": "wide"},
        {"layer_type": "Add", "inputs": ["input", "wide"], "name": "skip"},
        {"layer_type": "MultiHeadAttention", "num_heads": 1, "key_dim": 2, "inputs": ["skip", "skip"], "name": "look"},
        {"layer_type": "Concatenate", "inputs": ["look", "input"]},
        {"layer_type": "Flatten"},
        {"layer_type": "Dense"},
    ]
    options, build = {"epochs": 12, "mixed_precision": True}, Network.build
    # A CPU would ignore the option.
    monkeypatch.setattr(
        Network, "build", lambda *given, mixed=None, **more: build(*given, mixed=mixed is not None, **more)
    )
    job = analysis(DTData(*eeg(effect=3)), {"layers": layers}, backend_options=options, **ONE_SPLIT)
    assert job.plan().layers[4][:2] == ("Concatenate", "8 × 96") and score(job.run()) > 0.6
    layers[3]["inputs"] = ["skip", "input"]
    with pytest.raises(InputError, match=r"layers\.2: its output goes nowhere"):
        job.validate()
    layers[3]["inputs"] = ["lok", "input"]
    with pytest.raises(InputError, match='Did you mean "look"'):
        job.validate()


OWN_CODE = """import keras
class Power(keras.layers.Layer):
    def __init__(self, exponent, **options):
        super().__init__(**options)
        self.exponent = exponent
    def call(self, inputs):
        return inputs ** self.exponent
def build(shape, n_outputs):
    return keras.Sequential([keras.Input(shape), keras.layers.Dense(n_outputs, "softmax")])
"""


def test_own_layers_and_builders_from_files(command):
    Path("own.py").write_text(OWN_CODE)
    models = {
        "a": {"layers": [{"layer_type": "own.py:Power", "exponent": 3}, *SMALL_NETWORK]},
        "b": {"builder": "own.py:build"},
    }
    settings = {"backend_options": {"epochs": 1}, "xval_type": "single"}
    job = write_job(
        model=None, models=models, analysis=settings, output={"output_file_types": ["all", "trained_model"]}
    )
    assert "trained on the CPU" in command(job)[1] and "already done" in command(job)[1]
    assert Path(json.loads(Path("results/job_b_job_resolved.json").read_text())["model"]["builder"]).is_absolute()
    assert "--code" in command("predict", "results/job_a_trained_model.keras", "data.npz")[1]
    assert command("predict", "results/job_a_trained_model.keras", "data.npz", "--code", "own.py")[0] == 0
    Path("own.py").write_text(OWN_CODE.replace("n_outputs, ", "n_outputs / 0, "))
    with pytest.raises(InputError, match=r"your function failed \(ZeroDivisionError"):
        DTJob(job).analyses[1].plan()


def test_paired_trials_are_classified_by_their_similarity_to_training_trials():
    samples, attributes = blobs(n=240, effect=1)
    attributes["category"][::5] = "a"
    model, output = {"layers": SMALL_NETWORK, "paired": True}, DTOutput(output_file_types=["fold_models"])
    job = analysis((samples, attributes), model, output, backend_options={"epochs": 60}, **ONE_SPLIT)
    result, split = job.run(), job.plan().loops[0].splits[0][0]
    assert score(result) > 0.75
    saved = DTModel.load("results/job_iteration-0_fold-0_model.keras")
    hidden, last = saved.model.layers[1:3]
    embedded = np.asarray(last(hidden(saved.transforms[0](samples, None))))
    same = 1 / (1 + np.exp(-embedded[split.test] @ embedded[split.train].T / 4))
    means = np.column_stack([same[:, attributes["category"][split.train] == name].mean(axis=1) for name in "abc"])
    np.testing.assert_allclose(class_scores(result), means / means.sum(axis=1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(saved.scores(samples[split.test]), class_scores(result), atol=1e-5)


def test_eegnet_on_the_n170(real_data):
    params = {"path": real_data / "n170/epochs.npz", "axes": ["channel", "time"], "times": np.arange(51) / 64}
    data = DTData(loader_params=params, select={"subject": 1})
    assert score(analysis(data, {"architecture": "EEGNet"}, **BY_RUN).run()) >= 0.62


def test_a_builder_may_not_hand_out_one_model_twice():
    import keras

    model = keras.Sequential([keras.Input((20,)), keras.layers.Dense(3)])
    with pytest.raises(InputError, match="new layers each time"):
        analysis(blobs(), lambda: model, **BY_RUN).plan()


@pytest.mark.parametrize(("group_by", "rate"), [("run", 0.5), ("subject", 0.25)])
def test_eegnet_has_its_paper_s_dropout(group_by, rate):
    samples, attributes = blobs(features=4 * 64)
    attributes[group_by] = attributes.pop("run")
    data = DTData(samples.reshape(-1, 4, 64), attributes, {"names": ["channel", "time"]})
    layers = analysis(data, {"architecture": "EEGNet"}, group_by=group_by).plan().job["model"]["layers"]
    assert {each["rate"] for each in layers if each["layer_type"] == "Dropout"} == {rate}


def test_a_layer_that_is_too_large_is_refused_before_it_is_built():
    layers = [{"layer_type": "Dense", "units": 10**9}, {"layer_type": "Dense"}]
    with pytest.raises(InputError, match="the limit is 500,000,000"):
        analysis(blobs(), {"layers": layers}, group_by="run").plan()
