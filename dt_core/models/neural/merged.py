"""Computes a filter over time and the filter over all electrodes after it as one step.

EEG networks start so, and nearly all their work is on the large array between the two. Both are linear, so that
array is never needed. The second layer gives what the chain would have, and the others pass their input on.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import keras
import numpy as np
from keras import ops

from dt_core.models.neural.banded import convolve, extent
from dt_core.models.neural.batch_norm import gain_from, is_plain_batch_norm
from dt_core.models.neural.private import only_reader

_LONGEST_EPOCH = 2048  # time points; the statistics cost its square


def merge_filters(model: Any) -> list[Any]:
    """Returns the layers that were merged."""
    merged = []
    call: Callable[..., Any]
    for temporal in filter(_is_temporal_filter, model.layers):
        following = _only_reader(temporal)
        if _spans_electrodes(following, keras.layers.Conv2D) and following.groups == 1:
            chain, call = [temporal, following], _through_one_kernel
        elif _is_normalised_then_mixed(temporal, following):
            chain, call = [temporal, following, _only_reader(following)], _mixing_first
        else:
            continue
        for layer in chain:
            layer.input_spec, layer.call = None, _unchanged
        following.call = partial(call, *chain)  # in a chain of three, only this one is told whether it is training
        merged += chain
    return merged


def _unchanged(inputs: Any, **_: Any) -> Any:
    return inputs


def _only_reader(layer: Any) -> Any:
    """The one layer that sees this one's output, if neither is used twice."""
    return None if layer.activity_regularizer else only_reader(layer)


def _is_plain(layer: Any, kind: Any) -> bool:
    return (
        type(layer) is kind
        and (layer.data_format, layer.compute_dtype) == ("channels_last", "float32")
        and layer.strides == layer.dilation_rate == (1, 1)
    )


def _is_temporal_filter(layer: Any) -> bool:
    if not _is_plain(layer, keras.layers.Conv2D):
        return False
    return (
        layer.kernel_size[0] == layer.kernel.shape[2] == layer.groups == 1
        and layer.activation is keras.activations.linear
    )


def _spans_electrodes(layer: Any, kind: Any) -> bool:
    return _is_plain(layer, kind) and layer.padding == "valid" and layer.kernel_size == (layer.input.shape[1], 1)


def _is_normalised_then_mixed(temporal: Any, following: Any) -> bool:
    is_short = temporal.input.shape[2] <= _LONGEST_EPOCH
    if temporal.use_bias or not (is_short and is_plain_batch_norm(following)):
        return False
    return _spans_electrodes(_only_reader(following), keras.layers.DepthwiseConv2D)


def _through_one_kernel(temporal: Any, spatial: Any, inputs: Any, **_: Any) -> Any:
    """As in ShallowConvNet."""
    n_electrodes, n_filters, n_outputs = inputs.shape[1], temporal.filters, spatial.filters
    mixing = ops.transpose(ops.squeeze(spatial.kernel, 1), (1, 0, 2))
    kernel = ops.matmul(ops.reshape(temporal.kernel, (-1, n_filters)), ops.reshape(mixing, (n_filters, -1)))
    bias = spatial.bias if spatial.use_bias else ops.zeros(n_outputs)
    if temporal.use_bias:
        bias = bias + ops.sum(ops.sum(mixing, axis=1) * ops.expand_dims(temporal.bias, 1), axis=0)
    by_time = ops.transpose(ops.squeeze(inputs, -1), (0, 2, 1))
    kernel = ops.reshape(kernel, (-1, n_electrodes, n_outputs))
    return spatial.activation(ops.expand_dims(convolve(by_time, kernel, bias, (1,), temporal.padding), 1))


def _mixing_first(temporal: Any, norm: Any, spatial: Any, inputs: Any, training: bool = False, **_: Any) -> Any:
    """As in EEGNet. Electrodes are mixed first, which leaves a few signals to filter."""
    (n_electrodes, n_times), width = inputs.shape[1:3], temporal.kernel_size[1]
    filters, depth = ops.transpose(ops.reshape(temporal.kernel, (width, -1))), spatial.depth_multiplier
    n_outputs, before = extent(n_times, width, 1, temporal.padding)
    signals, margins = ops.squeeze(inputs, -1), (before, n_outputs + width - 1 - n_times - before)
    gain, mean = gain_from(norm, lambda: _moments_after(filters, signals, margins), training)

    mixing = ops.reshape(spatial.kernel, (n_electrodes, -1))
    by_time = ops.reshape(ops.transpose(signals, (0, 2, 1)), (-1, n_electrodes))
    mixed = ops.transpose(ops.reshape(ops.matmul(by_time, mixing), (-1, n_times, mixing.shape[1])), (0, 2, 1))
    filtered = _correlated(mixed, ops.repeat(filters * ops.expand_dims(gain, 1), depth, axis=0), before, n_outputs)
    level = ops.repeat(norm.beta - gain * mean, depth) * ops.sum(mixing, axis=0)
    level = level + spatial.bias if spatial.use_bias else level
    return spatial.activation(ops.expand_dims(ops.transpose(filtered + ops.expand_dims(level, 1), (0, 2, 1)), 1))


def _moments_after(filters: Any, signals: Any, margins: tuple[int, int]) -> tuple[Any, Any]:
    """The mean and variance that each filter's output would have, from those of the windows that it sees."""
    width, length = filters.shape[1], signals.shape[-1] + sum(margins)
    rows, taps, n_outputs = ops.reshape(signals, (-1, signals.shape[-1])), np.arange(width), length - width + 1
    course = ops.mean(rows, axis=0)
    rows = rows - course  # kept apart, since a large mean would drown the variance in single precision
    products = ops.matmul(ops.transpose(rows), rows) / ops.cast(ops.shape(rows)[0], "float32")
    course, products = ops.pad(course, [margins]), ops.pad(products, [margins, margins])

    lagged = np.minimum(np.arange(length)[:, None] + taps, length - 1)
    diagonals = ops.take_along_axis(products, lagged.astype("int32"), axis=1)
    offsets = np.arange(length) - taps[:, None]
    by_tap_and_lag = ops.matmul(np.float32((offsets >= 0) & (offsets < n_outputs)) / np.float32(n_outputs), diagonals)
    places = np.minimum(taps[:, None], taps) * width + np.abs(taps[:, None] - taps)
    covariance = ops.take(ops.ravel(by_tap_and_lag), places.astype("int32"))

    mean_output = ops.matmul(ops.take(course, lagged[:n_outputs].astype("int32")), ops.transpose(filters))
    mean = ops.mean(mean_output, axis=0)
    about_course = ops.sum(ops.matmul(filters, covariance) * filters, axis=1)
    return mean, ops.maximum(about_course, 0) + ops.mean(ops.square(mean_output - mean), axis=0)


def _correlated(signals: Any, filters: Any, before: int, n_outputs: int) -> Any:
    """Samples × signals × times, each signal with its own filter, through their spectra."""
    length = n_outputs + filters.shape[1] - 1
    size = next(size for power in count() for size in (2 * 2**power, 3 * 2**power) if size >= length)
    a, b = ops.rfft(ops.pad(signals, [(0, 0), (0, 0), (before, size - before - signals.shape[-1])]), size)
    c, d = ops.rfft(ops.pad(filters, [(0, 0), (0, size - filters.shape[1])]), size)
    return ops.split(ops.irfft((a * c + b * d, b * c - a * d), size), [n_outputs], axis=-1)[0]
