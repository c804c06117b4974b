"""Keras's BatchNormalization, for the CPU kernels that find its statistics in a faster way."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

_MANY_CHANNELS = 64


def is_plain_batch_norm(layer: Any) -> bool:
    """Over the last axis of a signal or an image."""
    if type(layer) is not keras.layers.BatchNormalization or layer.renorm or not (layer.center and layer.scale):
        return False
    shape = layer.input.shape
    return len(shape) > 2 and layer.axis in (-1, len(shape) - 1) and layer.compute_dtype == "float32"


def gain_from(layer: Any, moments: Callable[[], tuple[Any, Any]], training: bool | None) -> tuple[Any, Any]:
    """Per channel, the gain and the mean to apply. In training they are the batch's, and update the layer's own."""
    mean, variance = layer.moving_mean, layer.moving_variance
    if training and layer.trainable:
        mean, variance = moments()
        for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            moving.assign(moving * layer.momentum + value * (1 - layer.momentum))
    return layer.gamma * ops.rsqrt(variance + layer.epsilon), ops.convert_to_tensor(mean)


def has_few_channels(layer: Any) -> bool:
    return is_plain_batch_norm(layer) and layer.input.shape[-1] < _MANY_CHANNELS


def by_rows(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
    """On rows of many positions, since broadcasting over a few channels is slow."""
    width, channels = inputs.shape[-2:]
    if mask is not None or None in inputs.shape[1:]:
        return type(layer).call(layer, inputs, training, mask)
    rows = ops.reshape(inputs, (-1, width * channels))

    def channel_means(values: Any) -> Any:
        return ops.mean(ops.reshape(ops.mean(values, axis=0), (width, channels)), axis=0)

    def moments() -> tuple[Any, Any]:
        mean = channel_means(rows)
        return mean, channel_means(ops.square(rows - ops.tile(mean, [width])))

    gain, mean = gain_from(layer, moments, training)
    outputs = (rows - ops.tile(mean, [width])) * ops.tile(gain, [width]) + ops.tile(layer.beta, [width])
    return ops.reshape(outputs, (-1, *inputs.shape[1:]))
