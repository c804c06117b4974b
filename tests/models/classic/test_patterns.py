import nibabel
import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from support import analysis, blobs, classic

from dt_data import DTData
from dt_output import DTOutput


def signal_and_noise():
    rng = np.random.default_rng(0)
    labels, noise = np.arange(4000) % 2, rng.standard_normal(4000)
    return np.column_stack([2 * labels - 1 + noise, noise]) + 0.05 * rng.standard_normal((4000, 2)), {
        "category": labels
    }


@pytest.mark.parametrize("kind", ["SVM", "LinearSVM", "LDA", "ridge", "logistic", "SMLR"])
@pytest.mark.parametrize(
    "settings",
    [
        {"scaling_method": "mean_center", "scaling_per": "feature"},
        {"scaling_per": "feature", "steps": [{"step": "pca", "components": 2}]},
    ],
)
def test_a_channel_that_only_cancels_noise_has_no_pattern(kind, settings):
    samples, attributes = signal_and_noise()
    for offset in (0, 100):
        patterns = analysis((samples + np.array([0, offset]), attributes), kind, folds=2, **settings).run().patterns
        np.testing.assert_allclose(patterns.pattern_1, [1, 0], atol=0.12)
        np.testing.assert_allclose(patterns.pattern_0, -patterns.pattern_1)


def test_patterns_are_the_covariance_times_the_weights():
    samples, attributes = blobs(classes=2, runs=0)
    weights = RidgeClassifier().fit(samples, attributes["category"]).coef_.ravel()
    expected = np.cov(samples.T, bias=True) @ weights / (samples @ weights).std()
    patterns = analysis((samples, attributes), "ridge", scaling_method="none").run().patterns
    np.testing.assert_allclose(patterns.pattern_b, expected, rtol=1e-5)


def test_our_svm_and_scikit_learn_s_give_the_same_patterns_for_three_classes():
    ours, theirs = (
        analysis(blobs(runs=0), classic("SVM", **extra)).run().patterns for extra in ({}, {"shrinking": False})
    )
    np.testing.assert_allclose(ours.filter(like="pattern"), theirs.filter(like="pattern"), atol=0.005)


def test_volumes_come_back_in_their_own_space():
    samples, attributes = blobs(features=5, runs=0)
    samples[:, 1] = np.nan
    voxels, affine = np.array([[0, 0, 0], [0, 1, 0], [1, 2, 0], [1, 2, 3], [0, 0, 3]]), np.diag([2.0, 2, 3, 1])
    result = analysis(
        DTData(samples, attributes, {"voxels": voxels, "grid": (2, 3, 4), "affine": affine}), output=DTOutput()
    ).run()
    image = nibabel.load("results/job_patterns.nii.gz")
    np.testing.assert_array_equal(image.affine, affine)
    assert result.patterns.iloc[2][["x", "y", "z"]].tolist() == [2, 4, 9]
    np.testing.assert_array_equal(image.get_fdata()[1, 2, 3], result.patterns.filter(like="pattern").iloc[2])
    assert np.isfinite(image.get_fdata()).sum() == 4 * 3
