"""Network training beside Keras's `fit`: 10 folds, 20 epochs, batches of 32, seconds per fold.

`python benchmarks/networks.py EEGNet GRU` runs only the rows that start so.
"""

import sys
from collections.abc import Iterator

import numpy as np
from harness import Comparison, analysis_of, apart, timed, whole_command

from dt_core.models.architectures import ARCHITECTURES
from dt_core.models.input_spec import InputSpec
from dt_core.simulate.generators import benchmark, eeg

FOLDS, EPOCHS = 10, 20
BASELINE_FOLDS = 4
SETTINGS = {
    "classify_over": "category",
    "xval_type": "kfold",
    "folds": FOLDS,
    "validation": 0,
    "backend_options": {"epochs": EPOCHS, "patience": None},
}


def _layer(kind, **arguments):
    return {"layer_type": kind, **arguments}


HEAD = [_layer("Dropout", rate=0.3), _layer("Dense", units=3, activation="softmax")]
NETWORKS = {
    "Dense network, 1,200 × 800": [_layer("Dense", units=64, activation="relu"), *HEAD],
    "1-D CNN, 1,200 × 800": [
        _layer("Reshape", target_shape=[800, 1]),
        _layer("Conv1D", filters=8, kernel_size=16, strides=4, activation="relu"),
        _layer("Flatten"),
        _layer("Dense", units=32, activation="relu"),
        *HEAD,
    ],
    "2-D CNN, 400 × 32 × 128": [
        _layer("Reshape", target_shape=[32, 128, 1]),
        _layer("Conv2D", filters=8, kernel_size=[1, 15]),
        _layer("Conv2D", filters=16, kernel_size=[32, 1], activation="relu"),
        _layer("AveragePooling2D", pool_size=[1, 8]),
        _layer("Flatten"),
        *HEAD,
    ],
    "2-D CNN with max pooling, 400 × 32 × 128": [
        _layer("Reshape", target_shape=[32, 128, 1]),
        _layer("Conv2D", filters=8, kernel_size=[3, 7], strides=[1, 2], activation="relu"),
        _layer("MaxPooling2D", pool_size=2),
        _layer("Conv2D", filters=16, kernel_size=3, activation="relu"),
        _layer("Flatten"),
        _layer("Dense", units=32, activation="relu"),
        *HEAD,
    ],
}


EPOCH = InputSpec((32, 128), ("channel", "time"), hz=128)
for _name in ("EEGNet", "ShallowConvNet", "GRU"):
    NETWORKS[f"{_name}, 400 × 32 × 128"] = [*ARCHITECTURES[_name](EPOCH)[:-1], HEAD[-1]]


def simulated(name):
    samples, attributes, _ = eeg(1, 1, 400, 32, 128, effect=1.5) if "× 128" in name else benchmark(800, 400)
    return samples, {"category": attributes["category"]}


def _ours(name):
    """Compiling the graph is in the time; importing Keras is not."""
    analysis = analysis_of(*simulated(name), {"layers": NETWORKS[name]}, SETTINGS)
    splits = [(split.train, split.test) for split in analysis.plan().loops[0].splits[0]]
    seconds, fits = timed(lambda: analysis.run().acc_summary, repeats=1 if name.startswith(tuple(ARCHITECTURES)) else 3)
    count = 1 if name.startswith(("EEGNet", "Shallow")) else BASELINE_FOLDS  # their baselines take a minute a fold
    return seconds / FOLDS, fits["accuracy"][:count].mean(), splits[:count]


def _keras(name, splits, steps_per_execution):
    """With `steps_per_execution`, one model is reused and its weights are reset; without, each fold has its own."""
    from dt_core.models.neural.layers import build_network  # Keras's own layers, with none of our kernels

    samples, attributes = simulated(name)
    labels = np.unique(attributes["category"], return_inverse=True)[1]
    samples = (samples - samples.mean()) / samples.std()

    def new_model():
        model = build_network(NETWORKS[name], InputSpec(samples.shape[1:]), None)
        model.compile("adam", "sparse_categorical_crossentropy", steps_per_execution=steps_per_execution or 1)
        model.optimizer.build(model.trainable_variables)
        return model

    reused = new_model()
    variables = [*reused.variables, *reused.optimizer.variables]
    # Each fold gets its own initial weights, drawn before the clock starts.
    starts = [
        [v.numpy() for v in (*model.variables, *model.optimizer.variables)] for model in (new_model() for _ in splits)
    ]

    def fold(start, train, test, epochs=EPOCHS):
        model = reused if steps_per_execution else new_model()
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        model.fit(samples[train], labels[train], batch_size=32, epochs=epochs, verbose=0)
        return np.mean(model.predict(samples[test], verbose=0).argmax(axis=1) == labels[test])

    fold(starts[0], *splits[0], epochs=1)  # the reused model is spared its tracing
    seconds, accuracy = timed(
        lambda: np.mean([fold(start, *split) for start, split in zip(starts, splits, strict=True)])
    )
    return seconds / len(splits), accuracy


def _operations(name):
    """Of one fit, as the layers are written: three products for each, or two for the first."""
    from dt_core.models.neural.layers import build_network

    samples = simulated(name)[0]
    products = []
    for layer in build_network(NETWORKS[name], InputSpec(samples.shape[1:]), None).layers:
        positions = np.prod(layer.output.shape[1:-1])
        products += [positions * np.prod(weights.shape) for weights in layer.weights if len(weights.shape) > 1]
    return 2 * (3 * sum(products) - products[0]) * len(samples) * (FOLDS - 1) / FOLDS * EPOCHS


def _matrix_rate():
    """Operations per second in single precision, on all cores."""
    matrix = np.ones((4000, 4000), np.float32)
    return 2 * len(matrix) ** 3 / min(timed(lambda: matrix @ matrix)[0] for _ in range(4))


def networks(*words: str) -> Iterator[Comparison]:
    for name, layers in NETWORKS.items():
        if words and not name.startswith(words):
            continue
        seconds, accuracy, splits = apart(_ours, name)
        rate, peak = apart(_operations, name) / seconds, apart(_matrix_rate)
        print(
            f"{name}: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak / 1e9:.0f}",
            file=sys.stderr,
        )
        command = whole_command(*simulated(name), {"layers": layers}, SETTINGS)
        steps_per_epoch = -(-len(splits[0][0]) // 32)
        baselines = {
            "a new model and `fit` per fold": apart(_keras, name, splits, None),
            "`fit` reused, best `steps_per_execution`": min(
                apart(_keras, name, splits, steps) for steps in (steps_per_epoch // 2, steps_per_epoch)
            ),
        }
        for baseline, (their_seconds, their_accuracy) in baselines.items():
            # Initial weights and batch order differ; the tests hold the two loops equal from the same start.
            assert abs(accuracy - their_accuracy) < 0.12, (name, accuracy, their_accuracy)
            agreement = f"accuracy {accuracy:.2f} and {their_accuracy:.2f}"
            yield Comparison(f"{name}, per fold", baseline, seconds, their_seconds, agreement, command)


if __name__ == "__main__":
    for comparison in networks(*sys.argv[1:]):
        print(comparison.row(), flush=True)
