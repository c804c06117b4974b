"""Autoencoders, as networks whose one output is each sample's error, so that the usual loop can train them."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dt_core.models.input_spec import InputSpec

NOISE, HIDDEN = 0.5, 128  # the first is an SD, where the features' is 1


class _Error(keras.layers.Layer):
    """The mean square, over the inputs that a sample has. One that it lacks is all zeros."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self._edges = np.cumsum([0, *widths]).tolist()

    def call(self, both: list[Any]) -> Any:
        given, rebuilt = both
        total = 0.0
        for start, stop in zip(self._edges, self._edges[1:], strict=False):
            has_it = ops.cast(ops.any(given[:, start:stop] != 0, axis=1, keepdims=True), given.dtype)
            total += has_it * ops.sum(ops.square(given[:, start:stop] - rebuilt[:, start:stop]), axis=1, keepdims=True)
        return total / self._edges[-1]


class _Sampling(keras.layers.Layer):
    """Draws a code round each mean, and adds its divergence from the prior to the loss (Kingma & Welling 2014)."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self._n_features, self._seed = n_features, keras.random.SeedGenerator()

    def call(self, both: list[Any], training: bool = False) -> Any:
        mean, log_variance = both[0], ops.clip(both[1], -12, 4)
        divergence = ops.sum(ops.square(mean) + ops.exp(log_variance) - log_variance - 1, axis=1)
        self.add_loss(NOISE**2 * ops.mean(divergence) / self._n_features)  # as if the data had that much noise
        if not training:
            return mean
        return mean + ops.exp(log_variance / 2) * keras.random.normal(ops.shape(mean), seed=self._seed)


def autoencoder_of(encoder: Any, input_spec: InputSpec, kind: str = "plain") -> Any:
    """It has the parts "encoder" and "decoder". The decoder has a linear path, so PCA is among what it can learn."""
    n_features, dense = math.prod(input_spec.shape), keras.layers.Dense
    given = keras.Input(input_spec.shape)
    flat = keras.layers.Flatten()(given)
    encoder = keras.Model(encoder.inputs[0], keras.layers.Flatten()(encoder.outputs[0]), name="encoder")
    code = encoder(keras.layers.GaussianNoise(NOISE)(given) if kind == "denoising" else given)
    if kind == "variational":
        start = keras.initializers.Constant(-2.0)
        code = _Sampling(n_features)(
            [code, dense(code.shape[1], kernel_initializer="zeros", bias_initializer=start)(code)]
        )
    coded = keras.Input(code.shape[1:])
    hidden = keras.layers.Concatenate()([coded, dense(HIDDEN, "elu")(coded)])
    decoder = keras.Model(coded, dense(n_features, kernel_initializer="zeros")(hidden), name="decoder")
    widths = [math.prod(own.shape) for _, own in input_spec.inputs] or [n_features]
    return keras.Model(given, _Error(widths)([flat, decoder(code)]))


def in_batches(model: Callable[..., Any], inputs: np.ndarray) -> np.ndarray:
    pieces = np.array_split(inputs.astype(np.float32), 1 + inputs.size // 2**22)
    with keras.device("cpu:0"):
        return np.concatenate([ops.convert_to_numpy(model(piece, training=False)) for piece in pieces if len(piece)])
