"""Cross-decoding, regression, tuning, contrasts and holdouts, against plain scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn.linear_model import Lasso, Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from support import BY_RUN, SMALL_NETWORK, analysis, blobs, class_scores, classic, score, write_job

from dt_core.errors import InputError
from dt_data import DTData
from dt_job import DTJob
from dt_model import DTModel
from dt_output import DTOutput

CROSS = {"xval_type": "cross_decode", "train_on": {"task": "see"}, "test_on": {"task": "imagine"}}


def two_tasks():
    samples, attributes = blobs(n=96, classes=2, effect=0.25)
    return samples, {**attributes, "task": np.tile(["see", "see", "imagine", "imagine"], 24)}


def test_cross_decoding_across_runs_in_both_directions():
    samples, attributes = two_tasks()
    result = analysis(
        (samples, attributes), "ridge", group_by="run", both_directions=True, scaling_method="none", **CROSS
    ).run()
    labels, run, expected = attributes["category"], attributes["run"], []
    for trained in (attributes["task"] == "see", attributes["task"] != "see"):
        fits = {r: RidgeClassifier().fit(samples[trained & (run != r)], labels[trained & (run != r)]) for r in set(run)}
        predicted = np.concatenate([fits[r].predict(samples[~trained & (run == r)]) for r in sorted(fits)])
        expected.append(balanced_accuracy_score(labels[~trained], predicted))
    rows = result.summary.query("metric == 'balanced_accuracy'")
    assert rows.direction.tolist() == ["forward", "backward", "mean"]
    assert rows.value.tolist() == pytest.approx([*expected, np.mean(expected)])


def test_cross_decoding_needs_groups_only_where_its_sides_share_them():
    data = two_tasks()
    with pytest.raises(InputError, match='Add "group_by": "run"'):
        analysis(data, **CROSS).plan()
    with pytest.raises(InputError, match="in both train_on and test_on"):
        analysis(data, group_by=None, **CROSS | {"test_on": {"run": 1}}).plan()
    job = analysis(data, permutations=5, **CROSS | {"train_on": {"run": [1, 2]}, "test_on": {"run": 4}})
    assert job.run().acc_summary[["n_train", "n_test"]].to_numpy().tolist() == [[48, 24]]
    assert "within each run" in job.plan().loops[0].permuter.description


def ages(features=8, noise=0.5):
    samples, attributes = blobs(n=120, features=features, effect=0)
    age = 40 + 10 * (samples[:, 0] - samples[:, 1] + noise * np.random.default_rng(1).standard_normal(120))
    return samples, {"run": attributes["run"], "age": age}


@pytest.mark.parametrize("features", [8, 200])
@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("ridge", Ridge()),
        ("lasso", Lasso()),
        ("SVR", SVR(kernel="linear")),
        ("KNeighborsRegressor", KNeighborsRegressor()),
    ],
)
def test_regression_and_its_scores(kind, reference, features):
    samples, attributes = ages(features)
    fixed = {key: 1.0 for key in ("alpha", "C") if key in reference.get_params()}
    model = {"regressor": {"regressor_type": kind, "params": fixed}}
    result = analysis((samples, attributes), model, regress_over="age", scaling_per="feature", **BY_RUN).run()
    age, run = attributes["age"], attributes["run"]
    expected = cross_val_predict(
        make_pipeline(StandardScaler(), reference), samples, age, groups=run, cv=LeaveOneGroupOut()
    )
    np.testing.assert_allclose(result.predictions.predicted, expected, atol=0.01)
    r = np.mean([pearsonr(age[run == own], expected[run == own])[0] for own in set(run)])
    assert result.summary.value.tolist() == pytest.approx(
        [r2_score(age, expected), mean_absolute_error(age, expected), r], abs=1e-3
    )


def test_run_offsets_do_not_make_noise_correlate_negatively():
    samples, attributes = blobs(n=400, features=2, runs=8, effect=0)
    rng = np.random.default_rng(2)
    attributes["age"] = 3 * rng.standard_normal(8)[attributes["run"] - 1] + rng.standard_normal(400)
    result = analysis(
        (samples, attributes), {"regressor": {"regressor_type": "ridge"}}, regress_over="age", **BY_RUN
    ).run()
    assert pearsonr(result.predictions.true, result.predictions.predicted)[0] < -0.5
    assert abs(score(result, "pearson_r")) < 0.15


def test_a_network_regresses_in_the_target_s_unit():
    samples, attributes = ages()
    model = {"layers": SMALL_NETWORK, "compile_options": {"optimizer_options": {"learning_rate": 0.02}}}
    output = DTOutput(output_file_types=["all", "trained_model"])
    result = analysis((samples, attributes), model, output, regress_over="age", **BY_RUN).run()
    assert score(result, "r2") > 0.7
    assert r2_score(attributes["age"], DTModel.load("results/job_trained_model.keras").predict(samples)) > 0.7


def test_a_continuous_target_among_the_features_is_refused():
    samples, attributes = ages()
    samples[:, 5] = 12 * attributes["age"] + 1
    with pytest.raises(InputError, match='feature 5 is "age" itself'):
        analysis((samples, attributes), {"regressor": {"regressor_type": "ridge"}}, regress_over="age", **BY_RUN).plan()


def test_tuning_equals_nested_cross_validation():
    samples, attributes = blobs(n=120, features=50, runs=5, effect=0.25)
    labels, run, values = attributes["category"], attributes["run"], [0.01, 30, 1000]
    tune = {"model.classifier.params.alpha": values}
    result = analysis((samples, attributes), "ridge", tune=tune, scaling_method="none", **BY_RUN).run()
    for fold, table in result.tuning.groupby("fold"):
        train = run != fold + 1
        search = GridSearchCV(RidgeClassifier(), {"alpha": values}, scoring="balanced_accuracy", cv=LeaveOneGroupOut())
        search.fit(samples[train], labels[train], groups=run[train])
        np.testing.assert_allclose(table.inner_score, search.cv_results_["mean_test_score"])
        chosen = table.query("chosen == 1")["model.classifier.params.alpha"].item()
        expected = RidgeClassifier(chosen).fit(samples[train], labels[train]).decision_function(samples[~train])
        np.testing.assert_allclose(class_scores(result)[~train], expected, atol=1e-9)
        assert table.query("chosen == 1").inner_score.item() == table.inner_score.max()


def test_tuning_never_sees_the_test_fold():
    samples, attributes = blobs(runs=2, effect=0.2)
    settings = {"steps": [{"step": "select_features", "k": 1}], "tune": {"analysis.steps.0.k": [1, 3, 9]}, **BY_RUN}
    before = analysis((samples, attributes), **settings).run().tuning
    samples[:36], attributes["category"][:36] = -samples[:36], attributes["category"][:36][::-1]
    pd.testing.assert_frame_equal(analysis((samples, attributes), **settings).run().tuning[:3], before[:3])


def test_contrasts_equal_separate_analyses():
    data = blobs(effect=0.3)
    result = analysis(data, output=DTOutput(), contrasts="pairwise", **BY_RUN).run()
    alone = analysis(DTData(*data, select={"category": ["a", "c"]}), **BY_RUN).run()
    assert result.summary.contrast.unique().tolist() == ["a_vs_b", "a_vs_c", "b_vs_c"]
    assert result.summary.query("contrast == 'a_vs_c'").value.tolist() == alone.summary.value.tolist()
    rows = result.predictions.query("contrast == 'a_vs_c'")
    assert rows["sample"].tolist() == alone.predictions["sample"].tolist() and rows.score_b.isna().all()
    assert result.scores["class"][8:10].tolist() == [0, 2]
    with pytest.raises(InputError, match='mine: there is no class "z"'):
        analysis(data, contrasts={"mine": ["a", "z"]}, **BY_RUN).plan()


def test_a_holdout_is_untouched_until_confirmed_and_each_look_is_recorded(command):
    settings = {"holdout": {"percent": 25, "by": "run"}}
    explored = [DTJob(write_job(analysis=settings | {"seed": seed})).run()[0].predictions["sample"] for seed in (0, 1)]
    assert len(explored[0]) == 54 and explored[0].tolist() == explored[1].tolist()
    assert command("job.json", "--confirm")[0] == command("job.json", "--confirm")[0] == 0
    confirmed = pd.read_csv("results/job_confirm_predictions.tsv", sep="\t")["sample"]
    assert sorted([*confirmed, *explored[0]]) == list(range(72))
    assert pd.read_csv("results/job_confirm_acc_summary.tsv", sep="\t").n_train.tolist() == [54]
    assert "look 2 at this holdout" in command(write_job(model=classic("GNB"), analysis=settings), "--confirm")[1]
    assert len(pd.read_csv("results/confirmations.tsv", sep="\t")) == 2
    assert Path("results/job_summary.tsv").exists()


def test_held_out_subjects_are_confirmed_with_the_usual_splits():
    samples, attributes = blobs(n=144, runs=8)
    data = (samples, {**attributes, "subject": (attributes["run"] + 1) // 2})
    settings = {"loop_over": "subject", "holdout": {"subject": [3, 4]}, **BY_RUN}
    assert analysis(data, **settings).run().summary.loop.unique().tolist() == ["1", "2", "group"]
    shared_numbers = (samples, {**data[1], "run": attributes["run"] % 2})
    assert len(analysis(shared_numbers, holdout={"subject": 4}, confirm=True, **BY_RUN).run().predictions) == 36
    assert analysis(data, confirm=True, **settings).run().summary.loop.unique().tolist() == ["3", "4", "group"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holdout": {"percent": 20}}, "only part of a run"),
        ({"confirm": True}, "nothing to confirm"),
        ({"tune": {"analysis.folds": [2, 3]}}, "cannot be tuned"),
        ({"tune": {"model.classifier.params.shrinkag": [0.1]}}, 'shrinkag = 0.1.*Did you mean "shrinkage"'),
        ({"regress_over": "run"}, 'needs a "regressor"'),
        ({"metric": "r2"}, "choose from balanced_accuracy"),
        ({"train_on": {"run": 1}}, "no effect"),
        ({"xval_type": "cross_decode"}, 'needs "train_on"'),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        analysis(blobs(), **BY_RUN | settings).plan()


def test_patients_cannot_be_split_by_run():
    samples, attributes = blobs(classes=2)
    attributes["participant_id"] = np.arange(72) % 6
    with pytest.raises(InputError, match='Use "group_by": "participant_id"'):
        analysis((samples, attributes), **BY_RUN).plan()
