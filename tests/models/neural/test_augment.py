import keras
import numpy as np
import pytest
from scipy import ndimage
from support import BY_RUN, SMALL_NETWORK, THREE_CLASSES, analysis, class_scores, score

from dt_core.errors import InputError
from dt_core.models.input_spec import InputSpec
from dt_core.models.neural.augment import Augmenter
from dt_core.models.neural.objective import Objective
from dt_core.simulate.generators import eeg
from dt_data import DTData

EPOCHS = InputSpec((3, 20), ("channel", "time"), hz=100)
FLAT = {"layers": [{"layer_type": "Flatten"}, *SMALL_NETWORK]}
FOR_EPOCHS = {"noise": 0.3, "time_shift": 0.03, "channel_dropout": 0.1, "mixup": 0.2}
FOR_EPOCHS |= {"label_noise": 0.1, "label_smoothing": 0.1}
if keras.backend.backend() == "jax":
    del FOR_EPOCHS["mixup"]  # its beta sampler takes a minute to compile for so many batch sizes


def augmented(options, input_spec, inputs, labels=None):
    labels = np.zeros(len(inputs)) if labels is None else labels
    batch = (keras.ops.convert_to_tensor(values, "float32") for values in (inputs, labels, np.ones(len(inputs))))
    seed = keras.ops.convert_to_tensor([1, 2], "uint32" if keras.backend.backend() == "jax" else "int32")
    return map(np.asarray, Augmenter(options, input_spec, THREE_CLASSES)(*batch, seed))


def test_each_change_has_the_size_that_was_asked_for():
    ramps = np.tile(np.arange(1.0, 21), (500, 3, 1))
    shifts = next(augmented({"time_shift": 0.02}, EPOCHS, ramps))[..., 5:15] - ramps[..., 5:15]
    assert set(shifts.ravel()) == {-2, -1, 0, 1, 2} and not np.ptp(shifts, axis=(1, 2)).any()
    kept = next(augmented({"channel_dropout": 0.3}, EPOCHS, ramps)) / ramps
    assert not np.ptp(kept, axis=2).any() and kept.mean() == pytest.approx(0.7, abs=0.04)
    noise = next(augmented({"noise": 0.5}, EPOCHS, ramps)) - ramps
    assert noise.std() == pytest.approx(0.5 * ramps.std(), rel=0.03)
    assert np.mean(list(augmented({"label_noise": 0.3}, EPOCHS, ramps))[1] > 0) == pytest.approx(0.2, abs=0.05)


def test_mixup_and_smoothing_give_the_loss_of_soft_targets():
    labels = np.arange(9) % 3
    blends, *terms = augmented({"mixup": 1, "label_smoothing": 0.2}, InputSpec((3,)), np.eye(3)[labels], labels)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softmax")])
    outputs = model(np.random.default_rng(0).standard_normal((9, 3)))
    expected = keras.losses.CategoricalCrossentropy(label_smoothing=0.2)(blends, outputs)
    assert float(Objective(model, THREE_CLASSES, None).loss(terms[0], outputs, terms[1])) == pytest.approx(
        float(expected), rel=1e-5
    )


@pytest.mark.parametrize("options", [{"translate": 1.5}, {"rotate": 15}, {"scale": 0.15}])
def test_a_warp_moves_a_blob_as_far_as_asked_and_never_across_the_midline(options):
    positions = np.argwhere(np.ones((21, 15, 15))).astype(np.int32)
    blob = np.exp(-((positions - [5, 7, 7]) ** 2).sum(axis=1) / 3)
    input_spec = InputSpec((len(positions),), voxel_size=(2.0, 2.0, 2.0), packed_voxels=positions.tobytes())
    warped = next(augmented(options, input_spec, np.tile(blob, (60, 1)))).reshape(-1, 21, 15, 15)
    centres = np.array([ndimage.center_of_mass(volume) for volume in warped])
    most = {"translate": 1.5, "rotate": 5 * np.sin(np.radians(15)), "scale": 5 / 0.85 - 5}[next(iter(options))]
    assert np.abs(centres - [5, 7, 7]).max() == pytest.approx(most, rel=0.15)
    if "rotate" in options:
        np.testing.assert_allclose(np.linalg.norm(centres - [10, 7, 7], axis=1), 5, atol=0.03)


def test_augmentation_repeats_is_the_same_when_streamed_and_leaves_noise_at_chance():
    def run(**options):
        data = DTData(*eeg(runs=2, trials=150, channels=4, effect=0))
        return analysis(data, FLAT, backend_options={"epochs": 4, **options}, **BY_RUN).run()

    whole, streamed = run(augment=FOR_EPOCHS), run(augment=FOR_EPOCHS, stream_above_gb=3e-5)
    np.testing.assert_allclose(class_scores(whole), class_scores(streamed), atol=1e-5)
    assert np.abs(class_scores(whole) - class_scores(run())).max() > 0.01
    assert abs(score(whole) - 1 / 3) < 0.08


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"augment": {"rotate": 5}}, "For epochs, use time_shift"),
        ({"augment": {"time_shift": 5}}, "is in seconds"),
        ({"device": "gpu:99"}, 'finds . GPUs?. Use "auto"'),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        analysis(DTData(*eeg(runs=2)), FLAT, backend_options=options, **BY_RUN).run()
