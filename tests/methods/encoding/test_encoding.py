import nibabel
import numpy as np
import pandas as pd
import pytest
from himalaya.ridge import GroupRidgeCV, RidgeCV
from scipy.signal import lfilter
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit
from support import BY_RUN

from dt_analysis import DTAnalysis
from dt_core.errors import InputError
from dt_core.methods.encoding.ridge import BandedRidge
from dt_data import DTData
from dt_model import DTModel

pytestmark = pytest.mark.filterwarnings("ignore:Solving .*ridge is slower")
ALPHAS, RUNS = [1.0, 30, 1000], np.arange(200) // 40


def rng():
    return np.random.default_rng(0)


def encoding(data, features, model=None, **settings):
    for name, values in features.items():
        if isinstance(values, np.ndarray):
            np.save(f"{name}.npy", values)
    sources = {name: {"path": f"{name}.npy"} if isinstance(own, np.ndarray) else own for name, own in features.items()}
    data = data if isinstance(data, DTData) else DTData(*data)
    return DTAnalysis(data, DTModel(encoding={"features": sources} | (model or {})), **(settings or BY_RUN))


@pytest.mark.parametrize("width", [8, 300])
def test_scores_and_weights_equal_himalaya_s(width):
    draw = rng()
    features = draw.standard_normal((200, width)) * draw.uniform(1, 9, width) + 4
    samples = (
        100 + features @ draw.standard_normal((width, 12)) * np.logspace(-3, 0, 12) + draw.standard_normal((200, 12))
    )
    result, predicted = (
        encoding((samples, {"run": RUNS}), {"a": features}, {"alphas": ALPHAS}).run(),
        np.empty_like(samples),
    )

    def fitted(rows):
        standard = (features - features[rows].mean(axis=0)) / features[rows].std(axis=0)
        return RidgeCV(ALPHAS, fit_intercept=True, cv=PredefinedSplit(RUNS[rows])).fit(
            standard[rows], samples[rows]
        ), standard

    for run in range(5):
        model, standard = fitted(run != RUNS)
        predicted[run == RUNS] = model.predict(standard[run == RUNS])
    np.testing.assert_allclose(result.map.value, r2_score(samples, predicted, multioutput="raw_values"), atol=2e-3)
    expected = fitted(RUNS >= 0)[0].coef_ / features.std(axis=0)[:, None]
    np.testing.assert_allclose(result.weights.weight.to_numpy().reshape(width, 12), expected, atol=1e-4)


@pytest.mark.parametrize("width", [5, 200])
def test_a_mix_of_bands_equals_himalaya_s(width):
    draw, train = rng(), RUNS < 4
    bands = [draw.standard_normal((200, size)) for size in (3, width)]
    bands = [(band - band[train].mean(axis=0)) / band[train].std(axis=0) for band in bands]
    samples, mix = bands[0] @ draw.standard_normal((3, 6)) + draw.standard_normal((200, 6)), np.array([0.9, 0.1])
    options = {"n_iter": mix[None], "alphas": np.array([20.0]), "progress_bar": False, "jitter_alphas": False}
    theirs = GroupRidgeCV("input", solver_params=options, fit_intercept=True, cv=4).fit(
        [band[train] for band in bands], samples[train]
    )
    ours = BandedRidge(bands, samples, np.split(np.arange(160), 4)).predict(mix, np.full(6, 20.0), np.arange(160, 200))
    np.testing.assert_allclose(ours, theirs.predict([band[~train] for band in bands]), atol=1e-3)


def test_variance_is_divided_as_it_was_planted():
    common, only_a, only_b, junk, noise = rng().standard_normal((5, 4000, 1))
    samples = np.hstack([common + only_a + noise * 2**0.5] * 2)
    features = {"a": np.hstack([common, only_a]), "b": np.hstack([common, only_b]), "junk": junk}
    result = encoding((samples, {"run": np.arange(4000) // 1000}), features).run()
    expected = [[0.5, 0.25, 0.25], [0.25, 0, 0.25], [0, 0, 0]]
    np.testing.assert_allclose(result.variance[["alone", "unique", "shared"]], expected, atol=0.025)
    assert result.map.query("features == 'a unique'").value.tolist() == pytest.approx([0.25] * 2, abs=0.025)


def test_a_response_function_is_recovered_from_epochs_and_run_backward():
    draw, kernel = rng(), np.array([0, 1, 2, 0.5, -1, 0])
    envelope = draw.standard_normal((6, 300))
    samples = lfilter(kernel, [1], envelope)[:, None] * np.array([1, -0.5, 0])[:, None] + draw.standard_normal(
        (6, 3, 300)
    )
    axes = {"names": ["channel", "time"], "times": np.arange(300) / 50, "channels": ["Cz", "Pz", "Oz"]}
    data = DTData(samples, {"trial": np.arange(6)}, axes, prepare=[{"step": "unroll"}])
    model, settings = {"delays": {"from": 0, "to": 0.1}}, {"xval_type": "kfold", "permutations": 99}
    result = encoding(data, {"envelope": envelope}, model, **settings).run()
    own = result.weights.query("channel == 'Cz'")
    np.testing.assert_allclose(own[["delay", "weight"]], np.column_stack([np.arange(6) / 50, kernel]), atol=0.08)
    assert (result.map.p <= 0.01).tolist() == [True, True, False] and "response_functions" in result.figures
    back = encoding(data, {"envelope": envelope}, model | {"direction": "backward"}, **settings).run().summary
    assert back.value[0] > 0.65 and back.p[0] == 0.01


def test_delays_see_what_select_dropped_and_never_cross_runs():
    features = np.arange(1.0, 201)[:, None]
    data = DTData(
        rng().standard_normal((200, 2)),
        {"run": RUNS, "keep": np.arange(200) % 4 != 1},
        {"tr": 2},
        select={"keep": True},
    )
    loop = encoding(data, {"a": features}, {"delays": [0, 2]}).plan().loops[0]
    delayed = loop.delayed(loop.described[0], 0)
    assert delayed[:3].tolist() == [[1, 0], [3, 2], [4, 3]] and delayed[30].tolist() == [41, 0]


def test_every_word_counts_in_its_volume():
    draw, words = rng(), []
    for run in range(3):
        words.append(
            pd.DataFrame(
                {"onset": np.sort(draw.uniform(0, 120, 200)), "duration": 0, "length": draw.integers(1, 9, 200)}
            )
        )
        words[-1].to_csv(f"{run}.tsv", sep="\t", index=False)
        nibabel.save(nibabel.Nifti1Image(draw.standard_normal((2, 2, 1, 60)), np.eye(4)), f"{run}.nii")
    data = DTData(loader_params={"images": "{run}.nii", "events": "{run}.tsv", "tr": 2})
    plan = encoding(data, {"rate": {"attributes": "rate"}, "length": {"attributes": "length"}}).plan()
    for found, weights in zip(plan.loops[0].described, (None, words[2].length), strict=True):
        assert (
            found[120:, 0].tolist() == np.histogram(words[2].onset, np.arange(0, 121, 2), weights=weights)[0].tolist()
        )
    assert plan.model["delays"] == [2, 4, 6, 8] and not any("no volume" in note for note in plan.reading_notes)


def test_repeats_give_the_explainable_variance():
    draw = rng()
    story = draw.standard_normal((2, 500, 1))[[0, 1, 0, 1]].reshape(-1, 1)
    attributes = {"run": np.arange(2000) // 500, "story": np.arange(2000) // 500 % 2}
    data = story * [1, 0] + draw.standard_normal((2000, 2)), attributes, {"tr": 1}
    found = encoding(data, {"a": story}, {"repeats": "story"}).run().map.groupby("features").value.apply(list)
    assert found["ceiling"] == pytest.approx([0.5, 0], abs=0.06) and found["a"] == pytest.approx([0.5, 0], abs=0.06)


def test_a_circular_basis_run_backward_peaks_at_the_true_angle():
    draw = rng()
    angles = draw.integers(0, 8, 200) * 22.5
    samples = np.cos(np.pi * (angles[:, None] - draw.uniform(0, 180, 40)) / 180) ** 6 + 0.5 * draw.standard_normal(
        (200, 40)
    )
    features = {"orientation": {"attributes": "angle", "period": 180}}
    result = encoding((samples, {"run": RUNS, "angle": angles}), features, {"direction": "backward"}).run()
    curve = result.reconstruction.set_index("offset").value
    assert curve.idxmax() == 0 and curve[0] > 0.7 and curve[-90] < 0.1 and "reconstruction" in result.figures


def test_one_drifting_recording_is_tested_on_stretches_whatever_the_job_says():
    samples, features = lfilter([1], [1, -0.98], rng().standard_normal((2, 600, 20)), axis=1)
    result = encoding(
        (samples, {}, {"tr": 1}), {"a": features}, xval_type="kfold", group_by=None, permutations=99
    ).run()
    assert result.summary.value[0] < 0 and result.summary.p[1] > 0.05


@pytest.mark.parametrize(
    ("features", "model", "message"),
    [
        ({"a": np.ones((199, 2))}, {}, "199 rows, but there are 200 samples"),
        ({"a": np.ones((200, 2))}, {}, "a is the same for every sample"),
        ({"a": np.full((200, 2), np.nan)}, {}, "missing or infinite"),
        ({"a": {"attributes": "run"}}, {"delays": [2]}, 'Give "hz"'),
        ({"a": {"attributes": "run"}}, {"delays": [0, 4000], "hz": 1}, "delays are in seconds"),
        ({"a": {"rdm": "x.tsv"}}, {}, "only for RSA"),
    ],
)
def test_what_cannot_work_is_named(features, model, message):
    with pytest.raises(InputError, match=message):
        encoding((rng().standard_normal((200, 2)), {"run": RUNS}), features, model).plan()


@pytest.mark.parametrize("stories", [[0, 0, 0, 0], [0, 1, 0, 1], [0, 1, 2, 0]])
def test_random_numbers_do_not_explain_a_story_that_was_heard_again(stories):
    draw = rng()
    true, unrelated = (draw.standard_normal((3, 150, width))[stories].reshape(600, -1) for width in (4, 200))
    data = true + 0.5 * draw.standard_normal((600, 4)), {"run": np.arange(600) // 150}, {"tr": 1}
    scores = encoding(data, {"true": true, "unrelated": unrelated}).run().headline.set_index("features").value
    assert scores["unrelated"] < 0.02 and scores["true"] == pytest.approx(0.8, abs=0.05)
    allowed = encoding(data, {"unrelated": unrelated}, **BY_RUN, test_on_same="story")
    assert (
        allowed.run().headline.value.iloc[0] != scores["unrelated"]
        and "these stimuli only" in allowed.plan().warnings()[0]
    )


@pytest.mark.parametrize(("width", "settings"), [(60, {}), (12, {"test_on_new": "picture"})])
def test_random_numbers_do_not_explain_pictures_that_recur(width, settings):
    draw = rng()
    pictures = np.concatenate([draw.permutation(40) for _ in range(5)])
    samples = draw.standard_normal((40, 30))[pictures] + 0.3 * draw.standard_normal((200, 30))
    features = {"unrelated": draw.standard_normal((40, width))[pictures]}
    data = samples, {"run": RUNS, "picture": pictures}
    summary = encoding(data, features, **BY_RUN, **settings, permutations=99).run().summary
    assert summary.value[0] < 0.02 and summary.p[1] > 0.05 and summary.n[0] == 200


def test_a_stimulus_may_be_saved_as_times_by_trials():
    draw = rng()
    sound = draw.standard_normal((5, 40))
    data = sound.reshape(-1, 1) + 0.1 * draw.standard_normal((200, 2)), {"run": RUNS}, {"tr": 0.1}
    assert encoding(data, {"sound": sound.T}).run().headline.value.iloc[0] > 0.95
    with pytest.raises(InputError, match="each of the 5 recordings"):
        encoding(data, {"sound": sound.reshape(10, 20)}).plan()


def test_a_table_s_counters_are_no_description_and_its_bad_cell_is_named():
    table = pd.DataFrame({"trial": np.arange(200), "size": rng().standard_normal(200).astype(object)})
    data = rng().standard_normal((200, 2)), {"run": RUNS}
    table.to_csv("a.csv", index=False)
    assert set(encoding(data, {"a": {"path": "a.csv"}}).run().weights.column) == {"size"}
    table.loc[4, "size"] = "?"
    table.to_csv("a.csv", index=False)
    with pytest.raises(InputError, match=r'row 5 has "\?"'):
        encoding(data, {"a": {"path": "a.csv"}}).plan()


def test_radians_are_refused_with_a_period_in_degrees():
    data = rng().standard_normal((200, 2)), {"run": RUNS, "angle": rng().uniform(0, np.pi, 200)}
    with pytest.raises(InputError, match="radians"):
        encoding(data, {"a": {"attributes": "angle", "period": 180}}).plan()
