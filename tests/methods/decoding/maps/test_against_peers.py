import warnings

import mne
import nibabel
import numpy as np
import pytest
from mne.decoding import GeneralizingEstimator, cross_val_multiscore
from nilearn.decoding import SearchLight
from nilearn.masking import unmask
from scipy import stats
from scipy.ndimage import gaussian_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from support import BY_RUN, analysis

from dt_core.stats.adjacency import Grid
from dt_core.stats.clusters import cluster_test
from dt_core.stats.second_level import SecondLevel
from dt_data import DTData


@pytest.mark.parametrize(("kind", "estimator"), [("LinearSVM", LinearSVC(tol=1e-8, dual=False)), ("GNB", GaussianNB())])
def test_a_haxby_searchlight_equals_nilearn_s(real_data, kind, estimator):
    folder = real_data / "haxby"
    data = DTData(
        loader_params=[folder / "bold.nii.gz", folder / "mask.nii.gz"],
        attributes={"path": folder / "attributes_literal.txt", "columns": ["category", "run"]},
        prepare=[{"step": "detrend"}, {"step": "zscore"}],
        select={"category": ["face", "house"], "run": {"max": 3}},
    )
    ours = analysis(data, kind, map={"type": "searchlight", "radius_mm": 8}, scaling_method="none", **BY_RUN).run().map
    mask = nibabel.load(folder / "mask.nii.gz")
    centres = unmask((np.arange(530) % 6 == 0).astype(float), mask)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = SearchLight(mask, centres, radius=8, estimator=estimator, cv=LeaveOneGroupOut(), scoring="accuracy")
        theirs.fit(
            unmask(data.samples.astype(float), mask), data.attributes.category.to_numpy(str), groups=data.attributes.run
        )
    differences = np.abs(ours.value[::6] - theirs.scores_[tuple(data.axes.voxels[::6].T)])
    assert differences.max() < 1.01 / 72 and differences.mean() < 5e-4  # at most a sample on the boundary


@pytest.mark.parametrize(
    ("kind", "estimator"), [("LDA", LinearDiscriminantAnalysis("lsqr", "auto")), ("ridge", RidgeClassifier())]
)
def test_n170_time_generalisation_equals_mne_s(real_data, kind, estimator):
    params = {"path": real_data / "n170/epochs.npz", "axes": ["channel", "time"], "times": np.arange(51) / 64}
    data = DTData(loader_params=params, select={"subject": 2}, prepare=[{"step": "crop", "tmin": 0.1, "tmax": 0.3}])
    settings = {"map": {"type": "time_generalization"}, "scaling_method": "none", "balance": "none", "metric": "auc"}
    ours = analysis(data, kind, **settings, **BY_RUN).run().map
    labels, folds = (
        (data.attributes.category == "house").to_numpy(),
        {"groups": data.attributes.run, "cv": LeaveOneGroupOut()},
    )
    theirs = cross_val_multiscore(
        GeneralizingEstimator(estimator, "roc_auc", verbose=False),
        data.samples.astype(float),
        labels,
        verbose=False,
        **folds,
    )
    np.testing.assert_allclose(ours.value, theirs.mean(axis=0).ravel(), atol=1e-6)


@pytest.mark.parametrize("shape", [(40,), (12, 12), (7, 6, 5)])
def test_clusters_equal_mne_s(shape):
    rng = np.random.default_rng(0)
    gains = gaussian_filter(rng.standard_normal((8, *shape)), (0, *[1] * len(shape)))
    gains += (0.15 if len(shape) == 3 else 0.4) * gains.std()
    ours = cluster_test(SecondLevel(gains.reshape(8, -1)), Grid(np.argwhere(np.ones(shape))), 0.05, 1000, rng)
    t, clusters, p, _ = mne.stats.permutation_cluster_1samp_test(
        gains, stats.t.isf(0.05, 7), 1000, 1, out_type="indices", verbose="ERROR"
    )
    np.testing.assert_allclose(ours.t, t.ravel())
    assert len(clusters) == len(ours.p) > 1
    for cluster, expected in zip(clusters, p, strict=True):
        np.testing.assert_allclose(ours.place_p.reshape(shape)[cluster], expected, atol=1.01 / 255)
