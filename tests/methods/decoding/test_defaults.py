"""Defaults find a plain effect in any unit, and find none that is not there."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from support import BY_RUN, analysis, blobs, score, write_job

from dt_core.errors import InputError
from dt_core.models.classic.ridge_path import PENALTIES, best_weights
from dt_core.models.estimator import Examples
from dt_core.stats.inference import holm
from dt_data import DTData


def rng():
    return np.random.default_rng(3)


def regressor(kind, **params):
    return {"regressor": {"regressor_type": kind, "params": params}}


@pytest.mark.parametrize(
    ("gains", "levels", "axes", "per"),
    [
        (1, 0, None, "dataset"),
        (1, [[900], [-400], [20], [0]], {"names": ["channel", "time"]}, "channel"),
        ([[500], [1], [1], [1]], 0, {"names": ["channel", "time"]}, "channel"),
        (1, np.arange(6) * 80, {"names": ["channel", "time"]}, "feature"),
        ([[1e-9], [1e-9], [1e-5], [1e-5]], 0, None, "feature"),
    ],
)
def test_scaling_is_as_fine_as_the_data_needs(gains, levels, axes, per):
    samples, attributes = blobs(n=120, features=24, effect=0.7)
    result = analysis(DTData(samples.reshape(-1, 4, 6) * gains + levels, attributes, axes), "SMLR", **BY_RUN).run()
    assert result.job["analysis"]["scaling_per"] == per and score(result) > 0.85


def test_raw_run_baselines_are_named_with_their_remedy():
    samples, attributes = blobs()
    raw = samples + 40 * rng().standard_normal((5, 20))[attributes["run"]]
    assert '"zscore", "within": "run"' in analysis((raw, attributes), **BY_RUN).plan().warnings()[0]


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_s_own_penalty_is_scikit_learn_s(width):
    draw = rng()
    centred = draw.standard_normal((40, width))
    centred -= centred.mean(axis=0)
    values = centred[:, :3].sum(axis=1) + draw.standard_normal(40)
    values, groups = values - values.mean(), np.arange(40) // 8
    alphas = PENALTIES * np.square(centred).sum() / min(centred.shape)
    found = best_weights(centred, values[:, None], Examples(np.arange(40), values))
    np.testing.assert_allclose(found[:, 0], RidgeCV(alphas).fit(centred, values).coef_, atol=1e-8)
    errors = [
        np.square(cross_val_predict(Ridge(a), centred, values, groups=groups, cv=GroupKFold(5)) - values).sum()
        for a in alphas
    ]
    found = best_weights(centred, values[:, None], Examples(np.arange(40), values, units=groups))
    np.testing.assert_allclose(found[:, 0], Ridge(alphas[np.argmin(errors)]).fit(centred, values).coef_, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        regressor("ridge"),
        regressor("ridge", solver="svd"),
        regressor("lasso"),
        regressor("SVR"),
        regressor("SVR", kernel="rbf"),
    ],
)
def test_regression_finds_an_effect_whatever_the_target_s_unit(model):
    draw = rng()
    samples = draw.standard_normal((100, 40))
    values = samples[:, :4].sum(axis=1) + draw.standard_normal(100)
    scores = [
        score(analysis((samples, {"y": unit * values}), model, regress_over="y").run(), "r2") for unit in (1e-4, 1e3)
    ]
    assert scores[0] > 0.3 and scores[0] == pytest.approx(scores[1], abs=0.002)


def table(**extra):
    pd.DataFrame(rng().standard_normal((60, 5)), columns=["Fz", "Cz", "Pz", "Oz", "T7"]).assign(
        kind=list("ab") * 30, **extra
    ).to_csv("t.csv", index=False)


def test_columns_that_describe_a_trial_are_never_features_unannounced():
    table(RT_ms=rng().normal(600, 80, 60))
    assert "RT_ms" in DTData(loader_params="t.csv").attributes
    table(Auslöser=np.arange(60) % 4 + 11, Zeit=rng().normal(600, 80, 60))
    with pytest.raises(InputError, match='"Auslöser", "Zeit"'):
        DTData(loader_params="t.csv").load()
    assert DTData(loader_params={"path": "t.csv", "features": "*"}).samples.shape == (60, 7)
    assert DTData(loader_params={"path": "t.csv", "features": "*z"}).axes.features == ("Fz", "Cz", "Pz", "Oz")


def confounded():
    draw = rng()
    site = draw.permutation(300) % 3
    labels = draw.random(300) < np.array([0.25, 0.85, 0.25])[site]
    return draw.lognormal(draw.normal(0, 1, (3, 8))[site]), {"category": labels, "site": site + 1}


def test_a_numeric_code_is_removed_as_categories():
    job = analysis(confounded(), steps=[{"step": "remove_confounds", "attributes": "site"}])
    assert job.plan().loops[0].confound_levels == {"site": ["1", "2", "3"]} and score(job.run()) < 0.62


def test_matching_takes_a_confound_away_from_any_model():
    result = analysis(confounded(), "GNB", steps=[{"step": "match", "attributes": "site"}], nits=3).run()
    tested = result.predictions.assign(site=confounded()[1]["site"][result.predictions["sample"]])
    assert (tested.groupby(["iteration", "fold", "site"])["true"].mean() == 0.5).all() and score(result) < 0.58


def test_a_confound_level_that_training_never_sees_is_refused():
    with pytest.raises(InputError, match="have a run that their training set lacks"):
        analysis(blobs(), steps=[{"step": "remove_confounds", "attributes": "run"}], **BY_RUN).plan()


def test_shift_leaves_measures_with_their_volumes_but_moves_a_measured_target():
    samples, attributes = blobs()
    attributes |= {"motion": rng().random(72), "pupil": rng().random(72) + 1}
    data = DTData(samples, attributes, prepare=[{"step": "shift", "seconds": 4, "tr": 2}])
    rows = data.attributes.index.to_numpy()
    assert (data.attributes["motion"] == attributes["motion"][rows]).all()
    assert (data.attributes["category"] == attributes["category"][rows - 2]).all()
    result = analysis(data, regressor("ridge"), regress_over="pupil", **BY_RUN).run()
    assert (result.predictions["true"] == attributes["pupil"][rows - 2]).all()
    assert result.job["data"]["prepare"][0]["keep"] == ["motion"]


def test_averages_of_unequal_numbers_of_trials_are_made_equal():
    labels = np.tile(np.arange(15) < 3, 30)
    attributes = {"category": labels, "run": np.arange(450) // 15}
    data = DTData(
        rng().standard_normal((450, 30)), attributes, prepare=[{"step": "average", "by": ["run", "category"]}]
    )
    result = analysis(data, "GNB", **BY_RUN).run()
    assert result.job["data"]["prepare"][0]["trials"] == 3 and score(result) < 0.68


def test_a_holdout_by_subject_is_the_same_under_any_select():
    samples, attributes = blobs(n=240, runs=0)
    attributes["subject"] = np.arange(240) // 24

    def explored(subjects):
        data = DTData(samples, attributes, select={"subject": subjects})
        return set(
            analysis(data, group_by="subject", folds=2, holdout={"percent": 30, "by": "subject"})
            .plan()
            .loops[0]
            .part.attributes["subject"]
        )

    held = set(range(10)) - explored(list(range(10)))
    fewer = sorted(set(range(10)) - set(sorted(held)[:2]))
    assert len(held) == 3 and explored(fewer) == set(fewer) - held


def test_scores_that_share_training_data_get_a_corrected_test():
    samples, attributes = blobs(n=144, runs=0, effect=0.2)
    data, settings = (
        (samples, attributes | {"subject": np.arange(144) // 18}),
        {"group_by": "subject", "score_by": "subject"},
    )
    result = analysis(data, xval_type="leave_one_group_out", **settings).run()
    gains = result.headline["value"][:8] - 1 / 3
    expected = stats.t.sf(gains.mean() / np.sqrt(gains.var() * (1 / 8 + 1 / 7)), 7)
    assert result.headline["p"].iloc[-1] == pytest.approx(expected) and "corrected t-test" in result.report.methods()[0]


def test_contrasts_get_a_corrected_p():
    rows = analysis(blobs(effect=0.25), "ridge", contrasts="pairwise", permutations=99, **BY_RUN).run().headline
    np.testing.assert_allclose(rows["p_holm"], holm(rows["p"].to_numpy()))


def test_two_class_auc_ignores_the_classes_names():
    samples, attributes = blobs(classes=2, effect=0.3)
    renamed = attributes | {"category": np.where(attributes["category"] == "a", "z", "b")}
    first, second = (
        analysis((samples + np.arange(20) / 20, each), "correlation", **BY_RUN).run() for each in (attributes, renamed)
    )
    expected = np.mean(
        [roc_auc_score(rows["true"] == "b", rows["score_b"]) for _, rows in first.predictions.groupby("fold")]
    )
    assert score(first, "auc") == pytest.approx(score(second, "auc")) == pytest.approx(expected)


@pytest.mark.parametrize("how", ["function", "lambda"])
def test_a_network_that_ends_in_a_sigmoid_function_predicts_both_classes(how):
    import keras

    def build(shape):
        squash = keras.activations.sigmoid if how == "function" else keras.layers.Lambda(keras.ops.sigmoid)
        return keras.Model(inputs := keras.Input(shape), squash(keras.layers.Dense(1)(keras.layers.Dense(16)(inputs))))

    assert score(analysis(blobs(classes=2, effect=2, runs=2), build, **BY_RUN).run()) > 0.9


def test_a_subject_whose_file_is_damaged_does_not_stop_the_others(command):
    for subject in (1, 2, 3):
        samples, attributes = blobs(seed=subject)
        np.savez(f"sub-{subject}.npz", samples=samples, **attributes)
    Path("sub-2.npz").write_bytes(b"PK half a download")
    status, text = command(
        write_job(data_section={"loader_params": "sub-{subject}.npz"}, analysis={"loop_over": "subject"})
    )
    assert status == 1 and "Left out subject 2" in text
    assert pd.read_csv("results/job_group.tsv", sep="\t")["n"][0] == 2


def test_a_score_below_chance_is_never_called_better():
    draw = rng()
    samples = draw.standard_normal((100, 66))
    values = samples.sum(axis=1) / 8 + 0.7 * draw.standard_normal(100)
    result = analysis((samples, {"y": values}), regressor("ridge", alpha=1e-3), regress_over="y", permutations=99).run()
    assert score(result, "r2") < 0 and score(result, "r2", column="p") <= 0.05
    assert "better than chance" not in next(result.report.answers())
