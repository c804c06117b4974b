import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from support import BY_RUN, analysis

from dt_core.simulate.generators import eeg
from dt_core.stats.adjacency import Grid
from dt_core.stats.clusters import cluster_test
from dt_core.stats.second_level import SecondLevel
from dt_core.stats.tfce import enhanced


@given(st.integers(0, 999), st.sampled_from([(30,), (6, 7), (4, 5, 3)]))
def test_it_is_the_sum_over_thresholds(seed, shape):
    rng = np.random.default_rng(seed)
    inside, grid = rng.random(shape) < 0.8, rng.integers(-3, 6, shape).astype(float)  # with many ties
    expected = np.zeros(shape)
    for height in range(1, 6):
        labels = ndimage.label(inside & (grid >= height))[0]
        expected += (labels > 0) * np.sqrt(np.bincount(labels.ravel()))[labels] * (height**3 - (height - 1) ** 3) / 3
    np.testing.assert_allclose(enhanced(grid[inside], Grid(np.argwhere(inside)).neighbours), expected[inside])


def test_the_maximum_t_test_equals_scipy_s():
    gains = np.random.default_rng(0).standard_normal((8, 12)) + 2.0 * (np.arange(12) < 3)
    test = cluster_test(
        SecondLevel(gains), Grid(np.arange(12)[:, None]), 0.05, 1000, np.random.default_rng(0), method="max_t"
    )
    null = stats.permutation_test(
        (gains,), lambda each, axis: stats.ttest_1samp(each, 0, axis=axis).statistic, permutation_type="samples"
    ).null_distribution.max(axis=1)
    np.testing.assert_allclose(test.place_p, (null[:, None] >= test.t - 1e-9).mean(axis=0))


@pytest.mark.parametrize(("method", "words"), [("tfce", "Smith & Nichols"), ("max_t", "the maximum t")])
def test_a_job_finds_an_effect_and_says_how(method, words):
    data = eeg(7, runs=2, trials=24, channels=4, times=16, effect=3, seed=0)
    settings = {"loop_over": "subject", "map": {"type": "time"}, "group_test": {"method": method}}
    result = analysis(data, "ridge", **BY_RUN, **settings).run()
    group = result.map.query("loop == 'group'")
    assert 0 < result.clusters["size"].sum() == (group.p <= 0.05).sum() < len(group)
    assert words in " ".join(result.report.methods()[:1])
