import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dt_core.data.dataset import Axes
from dt_core.data.parts import Layout
from dt_core.models.fold import FeatureSet, Fold
from dt_core.steps.scale import Scaler, feature_pools

LAYOUT = Layout((3, 4), None, Axes(names=("channel", "time")))
POOLED_AXES = {"dataset": (0, 1, 2), "feature": (0,), "channel": (0, 2)}
VALUES = {"standardize": None, "mean_center": None, "percentile": 90, "map_range": [-1, 3], "none": None}
TRAIN, ALL = np.arange(2, 12), np.arange(15)
settings = {
    "method": st.sampled_from(list(VALUES)),
    "per": st.sampled_from(list(POOLED_AXES)),
    "unit": st.sampled_from([1e-14, 1, 1e6]),
    "level": st.sampled_from([0, 1e4]),
    "seed": st.integers(0, 2**32),
}


def fold_of(samples, method, per):
    matrix = samples.reshape(len(samples), -1)
    return Fold(FeatureSet(matrix, LAYOUT, Scaler(matrix, method, VALUES[method], feature_pools(per, LAYOUT))), TRAIN)


def by_definition(samples, method, per):
    def of_training(statistic, *arguments):
        return statistic(samples[TRAIN], *arguments, axis=POOLED_AXES[per], keepdims=True)

    return {
        "standardize": (samples - of_training(np.mean)) / of_training(np.std),
        "mean_center": samples - of_training(np.mean),
        "percentile": samples / of_training(np.percentile, 90),
        "map_range": (samples - of_training(np.min)) / of_training(np.ptp) * 4 - 1,
        "none": samples,
    }[method]


def draw(unit, level, seed):
    rng = np.random.default_rng(seed)
    return unit * (level + rng.standard_normal((15, 3, 4)) * [[1], [5], [0.2]])


@given(**settings)
def test_scaling_follows_its_definition_on_training_rows(method, per, unit, level, seed):
    samples = draw(unit, level, seed)
    expected = by_definition(samples, method, per).reshape(15, -1)
    np.testing.assert_allclose(fold_of(samples, method, per).matrix(ALL), expected, atol=1e-8 * np.abs(expected).max())


@given(**settings)
def test_the_single_precision_kernel_keeps_distances_between_scaled_samples(method, per, unit, level, seed):
    fold = fold_of(draw(unit, level, seed), method, per)
    kernel, matrix = fold.kernel(ALL, ALL, np.float32).astype(float), fold.matrix(ALL)
    distances = ((matrix[:, None] - matrix) ** 2).sum(axis=-1)
    from_kernel = np.diag(kernel)[:, None] + np.diag(kernel) - 2 * kernel
    np.testing.assert_allclose(from_kernel, distances, atol=1e-5 * distances.max())


@given(st.sampled_from(["standardize", "map_range"]), st.floats(-1e6, 1e6))
def test_a_constant_feature_stays_small(method, constant):
    samples = draw(1, 0, 0)
    samples[:, 0, 0] = constant
    assert np.abs(fold_of(samples, method, "feature").matrix(ALL)[:, 0]).max() <= 1 + 1e-6
