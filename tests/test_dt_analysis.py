"""The rules that make a result right."""

import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, analysis, blobs, class_scores, score

from dt_core.errors import InputError

KINDS = ["SVM", "LinearSVM", "SMLR", "LDA", "logistic", "ridge", "GNB", "correlation"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("per", ["dataset", "feature"])
def test_other_test_samples_and_their_labels_change_no_prediction(kind, per):
    samples, attributes = blobs(features=60)
    changed, relabelled = samples.copy(), attributes["category"].copy()
    changed[1:18] = 50 * changed[1:18] + 200
    relabelled[:18] = np.roll(relabelled[:18], 1)
    before, after = (
        class_scores(analysis((x, {**attributes, "category": y}), kind, scaling_per=per, **BY_RUN).run())[0]
        for x, y in ((samples, attributes["category"]), (changed, relabelled))
    )
    np.testing.assert_allclose(after, before, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_class_names_and_units_do_not_matter(kind):
    samples, attributes = blobs(n=70, features=60, runs=0, effect=0.2)
    names = {"a": "zebra", "b": "ant", "c": "mole"}
    renamed = {"category": [names[name] for name in attributes["category"]]}
    plain = analysis((samples, attributes), kind).run().predictions
    other = analysis((samples * 1e-13 + 1e-11, renamed), kind).run().predictions
    assert other.predicted.tolist() == plain.predicted.map(names).tolist()


def test_threads_change_no_digit():
    def run(workers):
        return analysis(blobs(n=300, features=3000), "SVM", nits=2, **BY_RUN).run(workers=workers).predictions

    pd.testing.assert_frame_equal(run(1), run(3), check_exact=True)


def test_drift_with_blocked_labels_is_at_chance_only_when_grouped():
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((480, 40)).cumsum(axis=0)
    attributes = {"category": rng.permutation(48).repeat(10) % 2, "block": np.arange(480) // 10}
    assert score(analysis((samples, attributes), group_by=None).run()) > 0.75
    assert score(analysis((samples, attributes), group_by="block", nits=3).run()) < 0.62
    assert score(analysis((samples, attributes), nits=3).run()) < 0.62


def test_data_centred_within_runs_cannot_be_split_at_random():
    samples, attributes = blobs(n=96, features=500, classes=2, runs=8, effect=0)
    by_run = samples.reshape(8, 12, -1)
    centred = ((by_run - by_run.mean(axis=1, keepdims=True)) / by_run.std(axis=1, keepdims=True)).reshape(96, -1)
    with pytest.raises(InputError, match="centred within each run"):
        analysis((centred, attributes), group_by=None).run()
    assert score(analysis((centred, attributes), **BY_RUN).run()) < 0.62


def test_unequal_classes_do_not_hide_an_effect():
    rng = np.random.default_rng(0)
    labels = (np.arange(300) < 30).astype(int)
    data = (rng.standard_normal((300, 2000)) + 0.14 * labels[:, None] * rng.standard_normal(2000), {"category": labels})
    assert score(analysis(data, "SVM", balance="weights").run()) < 0.7
    assert score(analysis(data, "SVM").run()) > 0.85


def test_a_majority_guess_scores_one_half():
    data = (blobs(n=100)[0], {"category": np.arange(100) < 10})
    result = analysis(data, "DummyClassifier", balance="none").run()
    assert (score(result), score(result, "accuracy"), score(result, "accuracy", column="chance")) == (0.5, 0.9, 0.9)


def test_eight_classes_of_noise_score_an_eighth():
    result = analysis(blobs(n=1600, classes=8, effect=0, runs=0)).run()
    assert score(result) == pytest.approx(0.125, abs=0.025)
    assert score(result, column="chance") == 0.125


def test_loops_equal_separate_analyses_and_are_averaged():
    samples, attributes = blobs(n=144, runs=8, effect=0.3)
    attributes["subject"] = np.where(attributes["run"] % 2, "s2", "s10")
    result = analysis((samples, attributes), loop_over="subject", **BY_RUN).run()
    assert result.summary.loop.unique().tolist() == ["s2", "s10", "group"]
    own = attributes["subject"] == "s10"
    alone = analysis((samples[own], {name: values[own] for name, values in attributes.items()}), **BY_RUN).run()
    assert score(result, loop="s10") == score(alone)
    assert score(result, loop="group") == (score(result, loop="s2") + score(alone)) / 2
    assert result.predictions.query("loop == 's10'")["sample"].tolist() == np.flatnonzero(own).tolist()


def test_score_by_scores_each_held_out_group():
    result = analysis(blobs(effect=0.3), score_by="run", **BY_RUN).run()
    assert [score(result, loop=run) for run in "1234"] == result.acc_summary.balanced_accuracy.tolist()
    assert score(result, loop="group", column="n") == 4


def _relabel(rows, value):
    def change(samples, attributes):
        attributes["category"] = attributes["category"].astype(object)
        attributes["category"][rows] = value

    return change


def _set(index, value):
    return lambda samples, attributes: samples.__setitem__(index, value)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (_relabel(slice(0, 3), "rare"), BY_RUN, 'class "rare" occurs only in run 1'),
        (_relabel(slice(0, 3), "rare"), {"group_by": None}, 'class "rare" has 3 samples, too few for 5 folds'),
        (_relabel(4, None), BY_RUN, r"no value for 1 of the samples \(4,"),
        (_relabel(4, "a "), {"group_by": "run", "folds": 6}, "6 folds need as many groups, but run has 4"),
        (_set((5, 7), np.nan), BY_RUN, "NaN, in sample 5 at feature 7"),
        (_set((6, 0), np.inf), BY_RUN, "infinite, in sample 6 at feature 0"),
        (_set((slice(None), 3), 10 * (np.arange(72) % 3)), BY_RUN, 'feature 3 is "category" itself'),
        (_set((0, 0), 0), {"xval_type": "single", "group_by": "run", "train_val_test": [5, 0, 95]}, "left to train on"),
    ],
)
def test_designs_that_cannot_work_are_refused_by_name(change, settings, message):
    data = blobs()
    change(*data)
    with pytest.raises(InputError, match=message):
        analysis(data, **settings).plan()


def test_a_loop_value_that_lacks_a_class_is_left_out_by_name():
    data = blobs()
    _relabel(slice(0, 18), "a")(*data)
    plan = analysis(data, loop_over="run").plan()
    assert len(plan.loops) == 3 and 'run 1: there are no samples of class "b"' in plan.excluded[0]


def test_the_default_folds_give_way_to_fewer_groups():
    assert analysis(blobs(), group_by="run").plan().n_fits == 4


def test_classes_that_differ_only_in_case_are_refused():
    samples, attributes = blobs()
    attributes["category"] = np.tile(["face", "Face", "house"], 24)
    with pytest.raises(InputError, match="letter case: Face, face"):
        analysis((samples, attributes), **BY_RUN).plan()


def test_a_nan_shell_is_dropped_and_counted(caplog):
    samples, attributes = blobs(features=27)
    volumes = np.pad(samples.reshape(-1, 3, 3, 3), [(0, 0), (1, 1), (1, 1), (1, 1)], constant_values=np.nan)
    with caplog.at_level("INFO", "delineate"):
        shelled = analysis((volumes, attributes), **BY_RUN).run()
    assert "Dropped 98 of 125" in caplog.text
    np.testing.assert_array_equal(class_scores(shelled), class_scores(analysis((samples, attributes), **BY_RUN).run()))


def test_samples_that_are_in_two_groups_are_refused():
    samples, attributes = blobs()
    samples[18:36] = samples[:18]
    with pytest.raises(InputError, match=r"18 of the samples are exact copies of others \(18 of 0"):
        analysis((samples, attributes), **BY_RUN).plan()
    assert analysis((samples, attributes | {"run": np.maximum(attributes["run"], 2)}), **BY_RUN).plan().n_fits == 3
