"""What a network's answers rest on, and the controls of Adebayo et al. 2018.

A feature's saliency is how much it adds, by differing from its training mean, to the evidence for the true answer.
Its sign is kept, so over held-out samples a feature that holds only noise averages to zero.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from dt_core.errors import InputError, shape_text
from dt_core.job.schema import Settings
from dt_core.models.estimator import Examples, TrainingData
from dt_core.models.input_spec import InputSpec
from dt_core.models.neural.devices import engines
from dt_core.models.neural.network import FittedNetwork
from dt_core.models.neural.objective import final_activation
from dt_core.models.neural.transfer import named_layer
from dt_core.splits.targets import Target

NOISE_SHARE = 0.1  # of the inputs' SD, in the test of stability
_PATH_POINTS = 32
_MOST_PATCHES = 256
_CHUNK_VALUES = 2**18


def saliency_sums(fitted: FittedNetwork, data: TrainingData, test: Examples, options: Settings) -> np.ndarray:
    """Summed over the test samples: 4 × classes × features.

    The four are the network's own; with noisy inputs; with random weights; and after training on shuffled labels.
    """
    fold, network, rng = data.fold, fitted.network, np.random.default_rng(data.seed)
    inputs, baseline = fold.tensor(test.rows), fold.tensor(data.train.rows).mean(axis=0)
    noisy = inputs + NOISE_SHARE * inputs.std() * rng.standard_normal(inputs.shape, np.float32)
    fresh = replace(data, initial_weights=None)
    shuffled = replace(fresh, train=_shuffled(data.train, rng), validation=_shuffled(data.validation, rng))
    if data.target.is_categorical:
        members = np.eye(data.target.n_outputs, dtype=np.float32)[test.labels]
        wanted = members - 1 / data.target.n_outputs
    else:
        members = np.ones((len(inputs), 1), np.float32)
        wanted = ((test.labels - fitted.centre) / fitted.spread**2).astype(np.float32)[:, None]
    sums = []
    for each, versions in (
        (fitted, (inputs, noisy)),
        (network.untrained(fresh), [inputs]),
        (network.fit(shuffled), [inputs]),
    ):
        with network.on_device():
            attribute = _method(_evidence(each.standalone(fold), data.target), baseline, fitted.problem[0], options)
            for values in versions:
                chunks = _chunks(values)
                sums.append(sum(members[rows].T @ _flat(attribute(values[rows], wanted[rows])) for rows in chunks))
    return np.array(sums) if len(fold.layout.shape) == 1 else fold.layout.columns(np.array(sums))


def activations(fitted: FittedNetwork, data: TrainingData, rows: np.ndarray, names: list[str]) -> list[np.ndarray]:
    """For each layer, samples × its outputs, flattened."""
    with fitted.network.on_device():
        model, inputs = fitted.standalone(data.fold), data.fold.tensor(rows)
        parts = [keras.Model(model.inputs[0], named_layer(model, name).output) for name in names]
        return [
            np.concatenate([_flat(ops.cast(part(inputs[chunk]), "float32")) for chunk in _chunks(inputs)])
            for part in parts
        ]


def patches(input_spec: InputSpec, size: list[int] | None) -> np.ndarray:
    """Each feature's patch, for occlusion. Left to itself, it keeps channels apart while it can."""
    positions = input_spec.positions
    extent = positions.max(axis=0) + 1
    if size is not None and len(size) != len(extent):
        raise InputError(f"analysis.saliency.patch needs a size for each axis of {shape_text(extent)}.")
    sides = np.ones(len(extent), int) if size is None else np.array(size)
    reluctance = np.where(np.array(input_spec.names or [""]) == "channel", 8, 1)
    while size is None and np.prod(counts := -(-extent // sides)) > _MOST_PATCHES:
        sides[np.argmax(np.where(counts > 1, counts / reluctance, 0))] *= 2
    return np.unique(positions // sides, axis=0, return_inverse=True)[1].reshape(input_spec.shape)


def _shuffled(side: Examples, rng: np.random.Generator) -> Examples:
    return replace(side, rows=rng.permutation(side.rows))


def _flat(values: Any) -> np.ndarray:
    return np.asarray(values).reshape(len(values), -1)


def _chunks(inputs: np.ndarray) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // inputs[0].size)
    return (slice(start, start + step) for start in range(0, len(inputs), step))


def _evidence(model: Any, target: Target) -> Callable[[Any, Any], Any]:
    """Per sample, from log odds, since probabilities flatten out just where the network is sure."""
    activation = final_activation(model)

    def evidence(inputs: Any, wanted: Any) -> Any:
        outputs = ops.cast(model(inputs, training=False), "float32")
        if activation == "softmax":
            outputs = ops.log(outputs + 1e-30)
        elif activation == "sigmoid":
            outputs = ops.log(outputs + 1e-7) - ops.log(1 - outputs + 1e-7)
        if target.is_categorical and outputs.shape[1] == 1:
            outputs = ops.hstack([ops.zeros_like(outputs), outputs])
        return ops.sum(outputs * wanted, axis=1)

    return evidence


def _method(evidence: Any, baseline: np.ndarray, input_spec: InputSpec, options: Settings) -> Callable[..., np.ndarray]:
    if options["method"] == "occlusion":
        patch, run = patches(input_spec, options.get("patch")), engines.compiled(evidence)

        def by_occlusion(inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            hidden = [run(np.where(patch == number, baseline, inputs), wanted) for number in range(patch.max() + 1)]
            drops = np.asarray(run(inputs, wanted)) - np.array(hidden)
            return (drops.T / np.bincount(patch.ravel()))[:, patch]

        return by_occlusion
    gradient = engines.compiled(engines.input_gradient(evidence))
    along = (np.arange(_PATH_POINTS) + 0.5) / _PATH_POINTS if options["method"] == "integrated_gradients" else [1.0]

    def by_gradient(inputs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        change = inputs - baseline
        slopes = sum(np.asarray(gradient(baseline + np.float32(share) * change, wanted)) for share in along)
        return change * slopes / len(along)

    return by_gradient
