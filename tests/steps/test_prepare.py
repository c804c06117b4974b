import numpy as np
import pytest
from scipy import signal, stats
from scipy.signal import resample_poly
from support import BY_RUN, analysis, blobs

from dt_core.errors import InputError
from dt_data import DTData

SAMPLES, ATTRIBUTES = blobs(n=48, features=6, runs=2)
TIMES = np.arange(-20, 80) / 100
AXES = {"names": ["channel", "time"], "times": TIMES}


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        ("detrend", signal.detrend),
        ("zscore", stats.zscore),
        ("demean", lambda x, axis: x - x.mean(axis, keepdims=True)),
    ],
)
def test_centring_equals_scipy_and_never_mixes_subjects(step, reference):
    attributes = {"run": np.arange(48) // 12 % 2, "subject": np.arange(48) // 24}
    given = SAMPLES.copy()
    prepared = DTData(given, attributes, prepare=[{"step": step, "within": "run"}]).samples
    np.testing.assert_allclose(prepared, reference(SAMPLES.reshape(4, 12, 6), axis=1).reshape(48, 6), atol=1e-12)
    np.testing.assert_array_equal(given, SAMPLES)


def test_a_constant_feature_becomes_zero():
    samples = np.column_stack([np.full(48, 0.1), 0.3 * np.arange(48), SAMPLES])
    prepared = DTData(samples, ATTRIBUTES, prepare=[{"step": "detrend"}, {"step": "zscore"}]).samples
    assert not prepared[:, :2].any()


def test_shift_pairs_labels_with_later_volumes_within_each_run():
    data = DTData(SAMPLES, ATTRIBUTES, {"tr": 2.5}, prepare=[{"step": "shift", "seconds": 5}])
    rows = np.r_[2:24, 26:48]
    np.testing.assert_array_equal(data.samples, SAMPLES[rows])
    assert data.attributes.category.to_dict() == dict(zip(rows, ATTRIBUTES["category"][rows - 2], strict=True))


def test_average_keeps_what_is_constant():
    data = DTData(
        SAMPLES, {**ATTRIBUTES, "rt": np.arange(48)}, prepare=[{"step": "average", "by": ["run", "category"]}]
    )
    np.testing.assert_allclose(data.samples, SAMPLES.reshape(2, 8, 3, 6).mean(axis=1).reshape(6, 6))
    assert data.attributes.to_dict("list") == {"category": list("abcabc"), "run": [1, 1, 1, 2, 2, 2]}


@pytest.mark.parametrize("order", [["time", "channel"], [2, 1], [1, 0], [0, 2, 1]])
def test_resample_crop_and_transpose_carry_the_axes(order):
    waves = np.sin(2 * np.pi * 3 * TIMES) + np.sin(2 * np.pi * 40 * TIMES)  # the second would alias
    steps = [
        {"step": "resample", "hz": 25},
        {"step": "transpose", "axes": order},
        {"step": "crop", "tmin": 0, "tmax": 0.6},
    ]
    data = DTData(np.tile(waves, (4, 2, 1)), None, AXES, prepare=steps)
    assert data.axes.names == ("time", "channel")
    np.testing.assert_allclose(data.axes.times, np.arange(16) / 25, atol=1e-9)
    np.testing.assert_allclose(data.samples[3, :, 1], np.sin(2 * np.pi * 3 * data.axes.times), atol=0.06)


@pytest.mark.parametrize("n", [3, 300])
def test_few_epochs_and_many_are_resampled_as_scipy_does(n):
    samples = np.random.default_rng(0).standard_normal((n, 2, len(TIMES))).cumsum(axis=-1)
    data = DTData(samples, None, AXES, prepare=[{"step": "resample", "hz": 40}])
    level = samples.mean(axis=2, keepdims=True)
    expected = resample_poly(samples - level, 2, 5, axis=2, padtype="line") + level
    np.testing.assert_allclose(data.samples, expected, atol=1e-9)
    moved = DTData(samples + 1e4, None, AXES, prepare=[{"step": "resample", "hz": 40}])
    np.testing.assert_allclose(moved.samples - 1e4, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("step", "settings", "message"),
    [
        ({"step": "zscore"}, {"group_by": None}, "centred within each run"),
        ({"step": "detrend", "within": "run"}, {"group_by": "half", "folds": 2}, "centred within each run"),
        ({"step": "demean", "within": ["run", "category"]}, BY_RUN, "builds the answer into the data"),
        ({"step": "shift", "seconds": 4}, BY_RUN, 'Give "tr"'),
        ({"step": "shift"}, BY_RUN, 'needs "seconds"'),
        ({"step": "crop", "tmin": 0}, BY_RUN, "needs a time axis"),
        ({"step": "zscore", "hz": 3}, BY_RUN, 'data.prepare.0: there is no zscore key "hz"'),
        ({"step": "transpose", "axes": ["time"]}, BY_RUN, "each of a sample's axes once"),
    ],
)
def test_steps_that_leak_or_cannot_work_are_refused(step, settings, message):
    data = DTData(SAMPLES, {**ATTRIBUTES, "half": np.arange(48) // 6 % 2}, prepare=[step])
    with pytest.raises(InputError, match=message):
        analysis(data, **settings).plan()


def test_a_nan_is_named_before_it_spreads():
    samples = SAMPLES.copy()
    samples[30, 2] = np.nan
    with pytest.raises(InputError, match="in sample 30 at feature 2"):
        DTData(samples, ATTRIBUTES, prepare=[{"step": "zscore"}]).load()
