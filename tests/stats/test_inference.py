import numpy as np
import pytest
from scipy import stats
from support import BY_RUN, analysis, blobs, score

from dt_core.stats import inference

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("count", "tolerance"), [(3, 1e-12), (11, 1e-12), (17, 0.015)])
def test_sign_flips_equal_scipy(count, tolerance):
    gains = (RNG.standard_normal(count) + 0.3).round(1)
    expected = stats.permutation_test(
        (gains,), np.mean, permutation_type="samples", n_resamples=np.inf, alternative="greater"
    )
    assert inference.sign_flip_p(gains, RNG) == pytest.approx(expected.pvalue, abs=tolerance)


def test_the_prevalence_bound_of_the_worked_example():
    assert inference.prevalence_bound(1e-6, 12) == pytest.approx(0.677, abs=5e-4)
    assert np.isnan(inference.prevalence_bound(0.06, 12))


def test_holm():
    np.testing.assert_allclose(inference.holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_the_group_table():
    samples, attributes = blobs(n=8 * 36, runs=16, effect=0.3)
    attributes["subject"] = (attributes["run"] + 1) // 2
    result = analysis((samples, attributes), "ridge", loop_over="subject", permutations=40, **BY_RUN).run()
    values = np.array([score(result, loop=str(subject)) for subject in range(1, 9)])
    row, t_test = result.group.iloc[0], stats.ttest_1samp(values, 1 / 3, alternative="greater")
    assert [row.value, row.t, row.df, row.p_t] == pytest.approx([values.mean(), t_test.statistic, 7, t_test.pvalue])
    assert score(result, loop="group", column="p") == row.p_sign_flip
    assert [row.ci_low, row.ci_high] == pytest.approx(list(stats.ttest_1samp(values, 0).confidence_interval()))
    null = result.null.query("metric == 'balanced_accuracy'")
    minimum = (((null.value >= values.min() - 1e-12).groupby(null.loop).sum() + 1) / 41).prod()
    assert row.p_minimum == pytest.approx(minimum)
    assert row.prevalence == pytest.approx((0.05**0.125 - minimum**0.125) / (1 - minimum**0.125))


def test_held_out_runs_are_not_tested_like_subjects():
    group = analysis(blobs(), score_by="run", **BY_RUN).run().group
    assert group.value.notna().all() and group[["p_t", "p_sign_flip", "ci_low"]].isna().all(axis=None)
