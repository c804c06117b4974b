"""Faster ways for a CPU to compute some of Keras's layers. The rules look only at shapes, so results repeat."""

from functools import partial
from typing import Any

import keras
from keras import ops

from dt_core.neural.banded import banded_call, suits_band


def speed_up(model: Any) -> None:
    kernels = {
        suits_band: banded_call,
        _spans_height: _spatial_filter,
        _has_few_channels: _batch_norm,
        _is_plain_gru: _gru,
    }
    for layer in model.layers:
        for suits, call in kernels.items():
            if suits(layer):
                layer.call = partial(call, layer)


def _spans_height(layer: Any) -> bool:
    return (
        type(layer) is keras.layers.DepthwiseConv2D
        and (layer.data_format, layer.padding, layer.strides) == ("channels_last", "valid", (1, 1))
        and layer.kernel_size == (layer.input.shape[1], 1)
    )


def _spatial_filter(layer: Any, inputs: Any) -> Any:
    """EEGNet's filter over all electrodes, as a dense product with zeros between its channels."""
    (height, _, channels, depth), width = layer.kernel.shape, inputs.shape[2]
    dense = ops.reshape(
        layer.kernel[:, 0, :, None, :] * ops.eye(channels, dtype=layer.compute_dtype)[..., None], (-1, channels * depth)
    )
    rows = ops.reshape(ops.transpose(inputs, (0, 2, 1, 3)), (-1, height * channels))
    outputs = ops.reshape(ops.matmul(rows, dense), (-1, 1, width, channels * depth))
    return layer.activation(outputs if layer.bias is None else outputs + layer.bias)


def _has_few_channels(layer: Any) -> bool:
    if type(layer) is not keras.layers.BatchNormalization or layer.renorm or not (layer.center and layer.scale):
        return False
    shape = layer.input.shape
    is_last = len(shape) > 2 and layer.axis in (-1, len(shape) - 1) and None not in shape[1:]
    return is_last and shape[-1] < 64 and layer.compute_dtype == "float32"


def _batch_norm(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
    """On rows of many positions, since broadcasting over a few channels is slow."""
    if mask is not None or not (training and layer.trainable):
        return type(layer).call(layer, inputs, training, mask)
    width, channels = inputs.shape[-2:]
    rows = ops.reshape(inputs, (-1, width * channels))

    def channel_means(values: Any) -> Any:
        return ops.mean(ops.reshape(ops.mean(values, axis=0), (width, channels)), axis=0)

    mean = channel_means(rows)
    centred = rows - ops.tile(mean, [width])
    variance = channel_means(ops.square(centred))
    for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + value * (1 - layer.momentum))
    gain = layer.gamma * ops.rsqrt(variance + layer.epsilon)
    return ops.reshape(centred * ops.tile(gain, [width]) + ops.tile(layer.beta, [width]), (-1, *inputs.shape[1:]))


def _is_plain_gru(layer: Any) -> bool:
    return (
        type(layer) is keras.layers.GRU
        and layer.reset_after
        and layer.use_bias
        and not (layer.dropout or layer.recurrent_dropout or layer.stateful or layer.go_backwards or layer.return_state)
    )


def _gru(layer: Any, sequences: Any, initial_state: Any = None, mask: Any = None, training: bool = False) -> Any:
    """The inputs' part of every step is one product, outside the loop."""
    if initial_state is not None or mask is not None:
        return type(layer).call(layer, sequences, initial_state, mask, training)
    cell, units = layer.cell, layer.units
    recurrent, (input_bias, recurrent_bias) = ops.convert_to_tensor(cell.recurrent_kernel), ops.unstack(cell.bias)
    driven = ops.matmul(ops.transpose(sequences, (1, 0, 2)), cell.kernel) + input_bias

    def step(state: Any, given: Any) -> tuple[Any, Any]:
        (z, r, h), (own_z, own_r, own_h) = (
            ops.split(part, 3, axis=1) for part in (given, ops.matmul(state, recurrent) + recurrent_bias)
        )
        fresh = cell.activation(h + cell.recurrent_activation(r + own_r) * own_h)
        state = fresh + cell.recurrent_activation(z + own_z) * (state - fresh)
        return state, state

    last, states = ops.scan(step, ops.zeros_like(driven[0, :, :units]), driven)
    return ops.transpose(states, (1, 0, 2)) if layer.return_sequences else last
