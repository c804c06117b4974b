import random
import threading

import keras
import numpy as np
import pytest
from sklearn.metrics import log_loss
from support import BY_RUN, SMALL_NETWORK, THREE_CLASSES, analysis, blobs, class_scores, first_fit, score, write_job

from dt_core.errors import InputError, RunError
from dt_core.methods.decoding.tasks import FitTask
from dt_core.models.input_spec import InputSpec
from dt_core.models.neural.literals import keras_argument

QUICK = {"optimizer_options": {"learning_rate": 0.02}}
STATEFUL = [
    {"layer_type": "Dense", "units": 64},
    {"layer_type": "BatchNormalization"},
    {"layer_type": "Dropout", "rate": 0.3},
    {"layer_type": "Dense"},
]


def test_fold_7_alone_equals_fold_7_in_sequence_and_noise_stays_at_chance():
    job = analysis(blobs(n=240, runs=0, effect=0), {"layers": STATEFUL}, folds=8, backend_options={"epochs": 15})
    result, plan = job.run(), job.plan()
    alone = FitTask(0, 0, 7).run(plan.load(plan.loops[0], plan.loops[0].part.matrix(), threading.Event()))
    np.testing.assert_array_equal(alone.scores, class_scores(result)[-30:])
    assert result.acc_summary.accuracy[4:].mean() < 0.45


def test_iterations_start_from_new_weights():
    result = analysis(blobs(), {"layers": SMALL_NETWORK}, nits=2, backend_options={"epochs": 1}, **BY_RUN).run()
    first, second = np.split(class_scores(result), 2)
    assert np.abs(first - second).max() > 0.1
    np.testing.assert_allclose(first.sum(axis=1), 1, rtol=1e-5)


def test_early_stopping_restores_the_best_weights():
    model = {"layers": STATEFUL, "compile_options": QUICK}
    plan = analysis(blobs(n=150, runs=0, effect=0.2), model, backend_options={"patience": 4}).plan()
    first = first_fit(plan)
    data, fitted = first.data, first.fitted
    losses = fitted.history["val_loss"]
    assert len(losses) == np.argmin(losses) + 5
    probabilities = fitted.predict(data.fold, data.validation.rows).scores
    assert log_loss(data.validation.labels, probabilities.astype("f")) == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        ({}, "binary_crossentropy"),
        ({"activation": "linear"}, "SparseCategoricalCrossentropy"),
        ({"units": 1, "activation": "linear"}, "hinge"),
        ({"activation": "softmax"}, "mse"),
    ],
)
def test_other_losses_and_output_layers_learn(last, loss):
    model = {"layers": [{"layer_type": "Dense", **last}], "compile_options": {"loss": loss, **QUICK}}
    result = analysis(blobs(classes=2, effect=1), model, backend_options={"epochs": 20}, **BY_RUN).run()
    assert min(score(result), score(result, "auc")) > 0.9


@pytest.mark.parametrize("rate", [100, 1e30])
def test_divergence_is_reported(rate):
    model = {"layers": SMALL_NETWORK, "compile_options": {"optimizer_options": {"learning_rate": rate}}}
    try:
        message = analysis(blobs(), model, backend_options={"epochs": 5}, **BY_RUN).run().warnings[0]
    except RunError as error:
        message = str(error)
    assert "diverged" in message


def test_a_builder_function_s_own_compilation_is_used():
    def build(rate):
        model = keras.Sequential([keras.layers.Dense(3, kernel_initializer="zeros")])
        model.compile(keras.optimizers.SGD(rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    options = {"backend_options": {"epochs": 5}, **BY_RUN}
    np.testing.assert_allclose(class_scores(analysis(blobs(), lambda: build(0.0), **options).run()), 1 / 3)
    assert score(analysis(blobs(), lambda shape, n_classes: build(0.1), **options).run()) > 0.7


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ({"layer_type": "Dens"}, ["model.layers.0", 'Did you mean "Dense"']),
        ({"layer_type": "Dense", "unit": 3}, ['Did you mean "units"']),
        ({"layer_type": "Dense", "units": 3, "activation": "rlu"}, ["model.layers.0", "rlu"]),
        ({"layer_type": "Conv2D", "filters": 2, "kernel_size": 2}, ["4 × 5", '"target_shape": [4, 5, 1]']),
        ({"layer_type": "Conv1D", "filters": 2, "kernel_size": 6}, ["model.layers.0", "smaller window"]),
        ({"layer_type": "Flatten", "input_shape": [5, 4]}, ["each sample is 4 × 5"]),
        ({"layer_type": "Dense", "units": 4}, ["output is 4 × 3", "Flatten"]),
    ],
)
def test_a_layer_that_does_not_fit_is_named(command, first, words):
    samples, attributes = blobs()
    job = write_job(data=(samples.reshape(-1, 4, 5), attributes), model={"layers": [first, {"layer_type": "Dense"}]})
    status, text = command(job)
    assert status == 2
    assert all(word in text for word in words), text


def test_check_lists_layers_and_parameters(command):
    assert "Parameters in all: 195" in command("check", write_job(model={"layers": SMALL_NETWORK}))[1]


@pytest.mark.parametrize("text", ["__import__('os').getcwd()", "keras.regularizers.l2(len('a'))", "os.getcwd()", "l2("])
def test_regulariser_strings_are_not_evaluated(text):
    assert keras_argument("bias_regularizer", "regularizers.L1L2(0.5, l2=1e-3)").get_config() == {"l1": 0.5, "l2": 1e-3}
    with pytest.raises(InputError, match="cannot read"):
        keras_argument("kernel_regularizer", text)


def test_initial_weights_ignore_other_users_of_python_s_generator():
    def build():
        other = threading.Thread(target=lambda: random.seed() or random.randint(0, 9))
        other.start()
        other.join()
        return keras.Sequential([keras.Input((20,)), keras.layers.Dense(3)])

    estimator = analysis(blobs(), build, **BY_RUN).plan().decoder.estimator
    first, again, other = (
        estimator.build((InputSpec((20,)), THREE_CLASSES), seed).get_weights()[0] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
