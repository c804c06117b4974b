from pathlib import Path

import mne
import numpy as np
import pytest
from mne.decoding import CSP
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from pyriemann.geometry.base import invsqrtm
from pyriemann.geometry.mean import mean_riemann
from pyriemann.spatialfilters import Xdawn
from pyriemann.tangentspace import TangentSpace
from sklearn.cross_decomposition import CCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import BY_RUN, classic

from dt_analysis import DTAnalysis
from dt_core.errors import InputError
from dt_core.methods.decoding import cross_validation
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput

RUNS, NAMES = np.arange(72) // 18, ["Fz", "C3", "Cz", "C4", "P3", "P4"]
LDA = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
PLAIN = {"scaling_method": "none", "balance": "none"}
CSP_STEP, TANGENT = {"step": "csp", "components": 3}, {"step": "tangent_space"}


@pytest.fixture(autouse=True)
def _quiet():
    with mne.use_log_level("ERROR"):
        yield


def epochs(classes=2, gain=1.4, seed=0, mixed=True):
    """Source k has more power in class k."""
    rng = np.random.default_rng(seed)
    labels = np.concatenate([rng.permutation(18) % classes for _ in range(4)])
    sources = rng.standard_normal((72, 6, 80)) * np.exp(0.2 * rng.standard_normal((72, 6, 1)))
    sources[np.arange(72), labels] *= gain
    mixing = rng.standard_normal((6, 6)) if mixed else np.eye(6)
    return 1e-5 * mixing @ (sources - sources.mean(axis=2, keepdims=True)), labels


def analysis(samples, labels, model, *steps, axes=None, output=None, **settings):
    axes = {"names": ["channel", "time"], "times": np.arange(80) / 100, "channels": NAMES} | (axes or {})
    data = DTData(samples, {"label": labels, "run": RUNS}, axes)
    model = DTModel(**classic(model)) if isinstance(model, str) else model
    return DTAnalysis(data, model, output, classify_over="label", steps=list(steps), **BY_RUN | settings)


def scores(*arguments, **settings):
    return analysis(*arguments, **settings).run().predictions.filter(like="score_").to_numpy()


def held_out(samples, labels, *steps):
    pipeline = make_pipeline(*steps)
    return cross_val_predict(pipeline, samples, labels, groups=RUNS, cv=LeaveOneGroupOut(), method="predict_proba")


@pytest.mark.parametrize(("classes", "tolerance"), [(2, 2e-3), (3, 0.03)])
def test_csp_equals_mne_s(classes, tolerance):
    data = epochs(classes)
    np.testing.assert_allclose(scores(*data, "LDA", CSP_STEP, **PLAIN), held_out(*data, CSP(3), LDA), atol=tolerance)


@pytest.mark.parametrize("estimator", ["oas", "lwf", "scm"])
def test_tangent_space_equals_pyriemann_s(estimator):
    data = epochs()
    expected = held_out(*data, Covariances(estimator), TangentSpace(), LDA)
    np.testing.assert_allclose(scores(*data, "LDA", TANGENT | {"estimator": estimator}, **PLAIN), expected, atol=1e-5)


def test_recentring_equals_pyriemann_s():
    samples, labels = epochs()
    samples = samples * np.random.default_rng(1).uniform(0.5, 2, (4, 6, 1))[RUNS]
    covariances = Covariances("oas").transform(samples).reshape(4, 18, 6, 6)
    roots = np.array([invsqrtm(mean_riemann(own)) for own in covariances])[:, None]
    expected = held_out((roots @ covariances @ roots).reshape(72, 6, 6), labels, TangentSpace(), LDA)
    run = analysis(
        samples,
        labels,
        "LDA",
        TANGENT | {"recenter": "run"},
        **PLAIN,
        output=DTOutput(output_file_types=["trained_model"]),
    ).run()
    np.testing.assert_allclose(run.predictions.filter(like="score_"), expected, atol=1e-5)
    assert "its own test trials, without their labels" in run.report.methods()[0]
    (path,) = Path("results").glob("*.skops")
    assert np.mean(DTModel.load(path).predict(3 * samples[:18], {"run": [9] * 18}) == labels[:18]) > 0.7


def test_mdm_equals_pyriemann_s():
    data = epochs(3)
    np.testing.assert_allclose(scores(*data, "MDM"), held_out(*data, Covariances("oas"), MDM()), atol=1e-6)


def test_xdawn_equals_pyriemann_s():
    samples, labels = epochs(gain=1)
    samples[labels == 1] += 1e-5 * np.outer([1, 2, 0, 0, 1, 0], np.sin(np.arange(80) * np.pi / 10))
    flat = FunctionTransformer(lambda values: values.reshape(len(values), -1))
    step = {"step": "xdawn", "components": 2, "classes": [1]}
    expected = held_out(samples, labels, Xdawn(2, classes=[1]), flat, LDA)
    np.testing.assert_allclose(scores(samples, labels, "LDA", step, **PLAIN), expected, atol=1e-6)


def test_cca_equals_scikit_learn_s():
    samples, labels = epochs(3, gain=1)
    angles = 2 * np.pi * np.array([8, 12, 15])[:, None] * np.arange(80) / 100
    samples[:, 0] += 1e-5 * np.sin(angles[labels] + 1)
    model = DTModel(classifier={"classifier_type": "CCA", "params": {"frequencies": {"0": 8, "1": 12, "2": 15}}})
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2)
    pairs = [CCA(1, max_iter=5000, tol=1e-12).fit(samples[0].T, own).transform(samples[0].T, own) for own in waves]
    expected = [np.corrcoef(one.ravel(), other.ravel())[0, 1] for one, other in pairs]
    np.testing.assert_allclose(scores(samples, labels, model)[0], expected, atol=1e-5)
    with pytest.raises(InputError, match="each class's frequency"):
        analysis(samples, labels, "CCA").plan()


SPATIAL = [("LDA", CSP_STEP), ("LDA", TANGENT | {"estimator": "scm"}), ("LDA", {"step": "xdawn"}), ("MDM",)]


@pytest.mark.parametrize("model", SPATIAL[:2])
def test_a_channel_that_repeats_others_or_is_flat_changes_nothing_much(model):
    samples, labels = epochs(gain=2)
    wider = np.concatenate([samples, -samples.sum(axis=1, keepdims=True), 0 * samples[:, :1]], axis=1)
    found = analysis(wider.astype(np.float32), labels, *model, axes={"channels": None}).run().headline.value.iloc[0]
    assert found == pytest.approx(analysis(samples, labels, *model).run().headline.value.iloc[0], abs=0.05)
    assert found > 0.9


def test_magnetometers_count_beside_electrodes():
    samples, labels = epochs(gain=2, mixed=False)
    samples[:, :3] *= 1e-9
    axes = {"channel_types": ["mag"] * 3 + ["eeg"] * 3}
    assert analysis(samples, labels, "LDA", TANGENT, axes=axes).run().headline.value.iloc[0] > 0.9


@pytest.mark.parametrize("model", [*SPATIAL, ("logistic", TANGENT | {"recenter": "run"})])
def test_noise_stays_at_chance(model):
    values = [analysis(*epochs(gain=1, seed=seed), *model).run().headline.value.iloc[0] for seed in range(8)]
    assert np.mean(values) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("model", "classes"), [("LDA", 2), ("logistic", 2), ("ridge", 3)])
def test_stacked_permutations_equal_one_at_a_time(model, classes, monkeypatch):
    samples, labels = epochs(classes)
    labels[:3] = 0
    stacked = analysis(samples, labels, model, CSP_STEP, permutations={"n": 12, "within": []}).run().null
    monkeypatch.setattr(cross_validation, "stacks_label_sets", lambda pipeline: False)
    plain = analysis(samples, labels, model, CSP_STEP, permutations={"n": 12, "within": []}).run(workers=1).null
    np.testing.assert_allclose(stacked.value, plain.value, atol=4e-3)


def test_random_folds_keep_their_tangent_spaces_under_permutation():
    samples, labels = epochs()
    data = DTData(samples, {"label": labels}, {"names": ["channel", "time"]})
    settings = {"xval_type": "kfold", "folds": 4, "permutations": 20, "steps": [TANGENT]}
    (loop,) = DTAnalysis(data, DTModel(**classic("LDA")), classify_over="label", **settings).plan().loops
    label_sets = loop.permuter.label_sets(0, 20)
    assert (label_sets != labels).any() and not loop.scheme.depends_on_labels
    assert all((label_sets[:, split.test].sum(axis=1) == labels[split.test].sum()).all() for split in loop.splits[0])


@pytest.mark.parametrize("model", [("LDA", CSP_STEP), ("logistic", TANGENT), ("MDM",)])
def test_patterns_come_back_to_the_sensors(model):
    result = analysis(*epochs(gain=2, mixed=False), *model).run()
    patterns = result.patterns.set_index("channel").pattern_1
    assert (patterns.idxmin(), patterns.idxmax()) == ("Fz", "C3") and "patterns_topography" in result.figures
    if model[-1] == CSP_STEP:
        strongest = result.components.set_index("channel").groupby("component").pattern.idxmax()
        assert set(strongest[:2]) == {"Fz", "C3"} and "components" in result.figures


def test_components_are_tuned_and_time_may_come_first():
    samples, labels = epochs(gain=2)
    tune = {"analysis.steps.0.components": [1, 2]}
    result = analysis(samples.mT, labels, "LDA", CSP_STEP, axes={"names": ["time", "channel"]}, tune=tune).run()
    assert result.headline.value.iloc[0] > 0.9 and len(result.tuning) == 8


def test_units_that_are_alike_only_in_power_are_kept_whole():
    rng, animals = np.random.default_rng(0), np.arange(240) % 24
    samples = rng.standard_normal((240, 6, 80)) * rng.uniform(0.5, 2, (24, 6, 1))[animals]
    data = DTData(samples, {"label": animals % 2, "animal": animals}, {"names": ["channel", "time"]})
    result = DTAnalysis(data, DTModel(**classic("logistic")), classify_over="label", xval_type="kfold", steps=[TANGENT])
    assert result.plan().loops[0].design.group_by == ("animal",)


def test_flat_samples_are_refused_by_name():
    samples, labels = epochs()
    with pytest.raises(InputError, match="csp needs epochs"):
        analysis(samples[:, 0], labels, "LDA", CSP_STEP, axes=dict.fromkeys(("names", "times", "channels"))).plan()


@pytest.mark.parametrize("first", [CSP(3), FunctionTransformer(lambda values: np.log(values.var(axis=2)))])
def test_a_script_s_pipeline_gets_channels_by_times(first):
    data = epochs()
    np.testing.assert_allclose(
        scores(*data, DTModel(make_pipeline(first, LDA)), **PLAIN), held_out(*data, first, LDA), atol=1e-6
    )


OWN = """
import numpy as np

class Loudest:
    def __init__(self, count=1):
        self.count = count

    def fit(self, X, y):
        power = np.log(X.var(axis=2))
        self.kept_ = np.argsort(-np.abs(power[y == 0].mean(axis=0) - power[y == 1].mean(axis=0)))[: self.count]
        return self

    def transform(self, X):
        return np.log(X[:, self.kept_].var(axis=2))
"""


def test_the_user_s_step_is_fitted_in_each_split_tuned_and_saved():
    Path("own.py").write_text(OWN)
    exec(OWN, classes := {})
    samples, labels = epochs(mixed=False)
    step, output = (
        {"step": "own.py:Loudest", "params": {"count": 2}},
        DTOutput(output_file_types=["trained_model", "summary"]),
    )
    expected = []
    for run in range(4):
        own = classes["Loudest"](2).fit(samples[run != RUNS], labels[run != RUNS])
        model = LogisticRegression().fit(own.transform(samples[run != RUNS]), labels[run != RUNS])
        expected.append(model.predict_proba(own.transform(samples[run == RUNS])))
    result = analysis(samples, labels, "logistic", step, output=output, **PLAIN).run()
    np.testing.assert_allclose(result.predictions.filter(like="score_"), np.vstack(expected), atol=0.02)
    assert "the step Loudest" in result.report.methods()[0]
    (path,) = Path("results").glob("*.skops")
    assert np.mean(DTModel.load(path, code="own.py").predict(samples) == labels) > 0.7
    with pytest.raises(InputError, match="your own step Loudest"):
        DTModel.load(path)
    assert len(analysis(samples, labels, "LDA", step, tune={"analysis.steps.0.params.count": [1, 2]}).run().tuning) == 8
    Path("own.py").write_text(OWN.replace("-np.abs", "np.abs"))
    assert analysis(samples, labels, "logistic", step, output=output, **PLAIN).run().headline.value.iloc[0] < 0.65


@pytest.mark.parametrize(
    "space",
    [
        {"type": "channels"},
        {"type": "time", "window": 0.4, "step": 0.4},
        {"type": "sensor_searchlight", "radius_mm": 1, "over_time": False},
    ],
)
def test_cca_makes_maps(space):
    samples, labels = epochs(gain=1)
    samples += 4e-5 * np.sin(2 * np.pi * np.array([10, 20])[labels, None, None] * np.arange(80) / 100)
    model, types = np.array(["10Hz", "20Hz"])[labels], {"channel_types": ["eeg"] * 6}
    assert analysis(samples, model, "CCA", map=space, axes=types).run().map.value.min() > 0.9
    assert analysis(samples, model, "LDA", map=space, axes=types).run().map.value.min() > 0.9


def test_a_step_of_the_user_s_that_keeps_the_shape_may_come_before_csp():
    Path("own.py").write_text(OWN.replace("np.log(X[:, self.kept_].var(axis=2))", "2 * X"))
    found = scores(*epochs(), "LDA", {"step": "own.py:Loudest"}, CSP_STEP)
    np.testing.assert_allclose(found, scores(*epochs(), "LDA", CSP_STEP), atol=1e-6)
