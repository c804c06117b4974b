import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne.stats import permutation_cluster_test, ttest_ind_no_p
from scipy import stats

from dt_core.stats.adjacency import Grid
from dt_core.stats.clusters import cluster_test
from dt_core.stats.second_level import SecondLevel


@given(st.integers(0, 999), st.booleans(), st.integers(0, 2))
def test_each_t_is_that_of_a_regression_on_the_subjects_that_have_the_place(seed, is_tested, n_covariates):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((14, 9)) < 0.15, np.nan, rng.standard_normal((14, 9)))
    tested, covariates = rng.standard_normal(14), rng.standard_normal((14, n_covariates))
    design = np.column_stack([*[tested] * is_tested, np.ones(14), covariates - covariates.mean(axis=0)])
    for found, place in zip(
        SecondLevel(values, tested if is_tested else None, covariates).observed(), values.T, strict=True
    ):
        own = design[~np.isnan(place)]
        slopes, (squares,), rank, _ = np.linalg.lstsq(own, place[~np.isnan(place)])
        assert found == pytest.approx(
            slopes[0] / np.sqrt(squares / (len(own) - rank) * np.linalg.inv(own.T @ own)[0, 0])
        )


def test_two_groups_have_mne_s_clusters_in_both_directions():
    rng = np.random.default_rng(0)
    values, is_patient = rng.standard_normal((20, 40)), np.arange(20) < 9
    values[is_patient, 5:12] += 1.5
    values[is_patient, 12:20] -= 1.5
    ours = cluster_test(SecondLevel(values, 1.0 * is_patient), Grid(np.arange(40)[:, None]), 0.05, 2000, rng)
    t, clusters, p, _ = permutation_cluster_test(
        [values[is_patient], values[~is_patient]],
        stats.t.isf(0.025, 18),
        2000,
        0,
        ttest_ind_no_p,
        out_type="indices",
        verbose="error",
    )
    np.testing.assert_allclose(ours.t, t)
    np.testing.assert_allclose(np.sort(ours.mass), np.sort([abs(t[inside].sum()) for inside in clusters]))
    np.testing.assert_allclose([ours.place_p[inside][0] for inside in clusters], p, atol=0.06)
