import nibabel
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, SelectPercentile, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import BY_RUN, analysis, blobs, class_scores, first_fit, score

from dt_core.errors import InputError
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput


def step(kind, **keys):
    return {"step": kind, **keys}


@pytest.mark.parametrize("features", [20, 200])
@pytest.mark.parametrize(
    ("steps", "reference"),
    [
        ([step("select_features", k=7)], [StandardScaler(), SelectKBest(k=7)]),
        ([step("pca", components=5)], [StandardScaler(), PCA(5, svd_solver="full")]),
        (
            [step("select_features", percent=50), step("pca", components=0.8)],
            [StandardScaler(), SelectPercentile(percentile=50), PCA(0.8)],
        ),
        ([step("impute")], [SimpleImputer(), StandardScaler()]),
    ],
)
def test_steps_equal_a_scikit_learn_pipeline(steps, reference, features):
    samples, attributes = blobs(features=features)
    samples = samples * np.linspace(1, 9, features) + 3
    if steps[0]["step"] == "impute":
        samples[np.random.default_rng(0).random(samples.shape) < 0.1] = np.nan
    result = analysis((samples, attributes), "ridge", steps=steps, scaling_per="feature", **BY_RUN).run()
    pipeline, folds = (
        make_pipeline(*reference, RidgeClassifier()),
        {"groups": attributes["run"], "cv": LeaveOneGroupOut()},
    )
    expected = cross_val_predict(pipeline, samples, attributes["category"], method="decision_function", **folds)
    np.testing.assert_allclose(class_scores(result), expected, atol=1e-8)


def test_selection_for_a_continuous_target():
    samples, attributes = blobs()
    age, folds = samples[:, :6].sum(axis=1), {"groups": attributes["run"], "cv": LeaveOneGroupOut()}
    settings = {"steps": [step("select_features", k=4)], "scaling_method": "none", "regress_over": "age", **BY_RUN}
    result = analysis(
        (samples, {**attributes, "age": age}),
        {"regressor": {"regressor_type": "ridge", "params": {"alpha": 1}}},
        **settings,
    ).run()
    expected = cross_val_predict(make_pipeline(SelectKBest(f_regression, k=4), Ridge()), samples, age, **folds)
    np.testing.assert_allclose(result.predictions.predicted, expected)


@pytest.mark.parametrize("steps", [[step("select_features", k=20)], [step("pseudo_trials", size=2)]])
def test_noise_stays_at_chance(steps):
    scores = [score(analysis(blobs(40, 10_000, 2, 0, 0, seed), "SVM", steps=steps, nits=2).run()) for seed in range(8)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.09)


def test_pseudo_trials_average_one_class_on_one_side():
    samples = np.eye(72)  # each pseudo-trial shows which samples it is made of
    attributes = blobs()[1]
    plan = analysis(
        (samples, attributes), "ridge", steps=[step("pseudo_trials", size=4)], scaling_method="none", **BY_RUN
    ).plan()
    fit = first_fit(plan)
    for side, count in (("train", 12), ("test", 3)):
        members = fit.data.fold.matrix(getattr(fit.prepared.rows, side)) == 0.25
        assert members.sum(axis=1).tolist() == [4] * count and members.sum(axis=0).max() == 1
        assert set(np.flatnonzero(members.any(axis=0))) <= set(getattr(fit.split, side))
        assert all(len(set(attributes["category"][row])) == 1 for row in members)


def confounded(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(200) % 2
    motion = labels + 0.6 * rng.standard_normal(200)
    samples = rng.standard_normal((200, 30)) + np.outer(motion, rng.standard_normal(30))
    return samples, {"category": labels, "motion": motion, "site": np.array(["x", "y", "z"])[np.arange(200) % 3]}


def test_features_driven_by_a_confound_return_to_chance_not_below():
    removal = [step("remove_confounds", attributes="motion")]
    assert score(analysis(confounded(0)).run()) > 0.7
    assert np.mean([score(analysis(confounded(seed), steps=removal).run()) for seed in range(10)]) == pytest.approx(
        0.5, abs=0.04
    )


def test_confounds_are_regressed_on_training_samples_and_saved_with_the_model():
    samples, attributes = confounded(0)
    settings = {"steps": [step("remove_confounds", attributes=["motion", "site"])], "scaling_method": "none"}
    job = analysis((samples, attributes), "ridge", DTOutput(output_file_types=["trained_model"]), **settings)
    fit, design = first_fit(job.plan()), np.column_stack([attributes["motion"], np.eye(3)[np.arange(200) % 3]])

    def residuals(train):
        return (
            samples
            - LinearRegression().fit(design[train], samples[train]).predict(design)
            + samples[train].mean(axis=0)
        )

    np.testing.assert_allclose(
        fit.data.fold.matrix(fit.prepared.rows.test), residuals(fit.split.train)[fit.split.test], atol=1e-9
    )
    saved, clean = DTModel.load(job.run().files[-1]), residuals(slice(None))
    expected = RidgeClassifier().fit(clean, attributes["category"]).decision_function(clean)
    np.testing.assert_allclose(saved.scores(samples, attributes)[:, 1], expected, atol=1e-9)
    with pytest.raises(InputError, match="removes confounds"):
        saved.predict(samples)


def test_region_means_from_an_atlas_on_the_data_s_grid():
    samples, attributes = blobs(features=24)
    atlas = np.array([0, 7, 3, 7] * 6, np.int16).reshape(2, 3, 4)
    nibabel.save(nibabel.Nifti1Image(atlas, np.eye(4)), "atlas.nii")
    voxels = np.argwhere(np.ones((2, 3, 4)))[::-1]
    data = DTData(samples[:, ::-1], attributes, {"voxels": voxels, "grid": (2, 3, 4), "affine": np.eye(4)})
    means = np.column_stack([samples[:, atlas.ravel() == label].mean(axis=1) for label in (3, 7)])
    result = analysis(data, steps=[step("region_means", atlas="atlas.nii")], **BY_RUN).run()
    np.testing.assert_allclose(class_scores(result), class_scores(analysis((means, attributes), **BY_RUN).run()))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([step("select_features", k=21)], "21 of only 20"),
        ([step("select_features")], 'needs "k" or "percent"'),
        ([step("select_features", k=5), step("pca", components=6)], "Ask for 5 or fewer"),
        ([step("pca", components=2), step("impute")], "must be the first"),
        ([step("pseudo_trials", size=7)], "no pseudo-trial of 7 is left to test on when run 1"),
        ([step("remove_confounds", attributes="category")], "cannot be a confound"),
        ([step("remove_confounds", attributes="age")], 'no attribute "age"'),
    ],
)
def test_steps_that_cannot_work_are_refused(steps, message):
    with pytest.raises(InputError, match=message):
        analysis(blobs(), steps=steps, **BY_RUN).plan()


def test_confound_removal_that_would_leak_is_refused():
    samples, attributes = confounded(0)
    counts, removal = (samples > 0).astype(float), [step("remove_confounds", attributes="motion")]
    analysis((counts, attributes), "LDA", steps=removal).plan()
    with pytest.raises(InputError, match="non-linear"):
        analysis((counts, attributes), "RandomForestClassifier", steps=removal).plan()
    with pytest.raises(InputError, match="determine the target"):
        analysis((samples, {**attributes, "motion": 3 * attributes["category"]}), steps=removal).plan()
