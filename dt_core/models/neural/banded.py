"""Convolution as a product with a banded matrix: a block of neighbouring outputs comes from one row of it.

CPU kernels vectorise over input channels, so they are several times slower on the single channel that most brain
data starts with. For windows over 14 wide, oneDNN has only a plain loop for the gradient, a hundred times slower.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

_TALLEST_KERNEL = 8  # each row of the kernel costs a copy of the input
_WIDEST_NATIVE = 14
_VECTOR = 16  # values that the product works on at once
_GATHER_COST, _TRIM_COST = 150, 20  # of a piece and of an output, in multiplications


def suits_band(layer: Any) -> bool:
    if type(layer) not in (keras.layers.Conv1D, keras.layers.Conv2D) or set(layer.dilation_rate) != {1}:
        return False
    *heights, width, channels, _ = layer.kernel.shape
    is_slow = width > _WIDEST_NATIVE or (channels == 1 and width >= 3)
    return is_slow and layer.groups == 1 and max(heights, default=1) <= _TALLEST_KERNEL and layer.padding != "causal"


def banded_call(layer: Any, inputs: Any) -> Any:
    channels_first = layer.data_format == "channels_first"
    inputs = ops.moveaxis(inputs, 1, -1) if channels_first else inputs
    outputs = convolve(inputs, layer.kernel, layer.bias, layer.strides, layer.padding)
    return layer.activation(ops.moveaxis(outputs, -1, 1) if channels_first else outputs)


def convolve(inputs: Any, kernel: Any, bias: Any, strides: tuple[int, ...], padding: str) -> Any:
    """In one or two dimensions, with channels last."""
    if len(strides) == 2:
        return _convolve_images(inputs, kernel, bias, strides, padding)
    images, kernel = ops.expand_dims(inputs, 1), ops.expand_dims(kernel, 0)
    return ops.squeeze(_convolve_images(images, kernel, bias, (1, *strides), padding), 1)


def extent(size: int, window: int, stride: int, padding: str) -> tuple[int, int]:
    """The number of outputs along an axis, and the zeros before the first input."""
    if padding == "valid":
        return (size - window) // stride + 1, 0
    count = -(-size // stride)
    return count, max((count - 1) * stride + window - size, 0) // 2


def _pieces_per_block(block: int, taps_across: int, stride: int) -> int:
    return -(-((block - 1) * stride + taps_across) // (block * stride))


def _block_size(out_width: int, taps_down: int, taps_across: int, stride: int, n_filters: int) -> int:
    """Outputs per row of the product. A wide block multiplies many zeros; a narrow one gathers many small pieces."""

    def cost(block: int) -> float:
        n_blocks, n_pieces = -(-out_width // block), taps_down * _pieces_per_block(block, taps_across, stride)
        columns = -(-block * n_filters // _VECTOR) * _VECTOR
        trimming = _TRIM_COST * out_width * n_filters * (out_width % block > 0)
        return n_blocks * n_pieces * (block * stride * columns + _GATHER_COST) + trimming

    return min(range(1, 17), key=cost)


def _convolve_images(images: Any, filters: Any, bias: Any, strides: tuple[int, ...], padding: str) -> Any:
    _, height, width, channels = images.shape
    taps_down, taps_across, _, n_filters = filters.shape
    out_height, top = extent(height, taps_down, strides[0], padding)
    out_width, left = extent(width, taps_across, strides[1], padding)
    # With its channels side by side, a row is one long signal under a longer window.
    width, left, taps_across, stride = (channels * size for size in (width, left, taps_across, strides[1]))
    images = ops.reshape(images, (-1, height, width))
    block = _block_size(out_width, taps_down, taps_across, stride, n_filters)
    piece = block * stride  # inputs are gathered in pieces this long
    n_blocks, pieces_per_block = -(-out_width // block), _pieces_per_block(block, taps_across, stride)
    n_pieces = max(n_blocks + pieces_per_block - 1, -(-(left + width) // piece))
    n_rows = max(top + height, (out_height - 1) * strides[0] + taps_down)
    padded = ops.pad(images, [(0, 0), (top, n_rows - top - height), (left, n_pieces * piece - left - width)])

    row, first, down, offset = np.ix_(range(out_height), range(n_blocks), range(taps_down), range(pieces_per_block))
    wanted = ((row * strides[0] + down) * n_pieces + first + offset).ravel().astype("int32")
    patches = ops.take(ops.reshape(padded, (-1, n_rows * n_pieces, piece)), wanted, axis=1)

    down, across, output = np.ix_(range(taps_down), range(pieces_per_block * piece), range(block))
    tap = across - output * stride
    taps = np.where((tap >= 0) & (tap < taps_across), down * taps_across + tap, taps_down * taps_across)
    with_zero = ops.pad(ops.reshape(filters, (-1, n_filters)), [(0, 1), (0, 0)])
    band = ops.reshape(ops.take(with_zero, taps.ravel().astype("int32"), axis=0), (-1, block * n_filters))

    products = ops.matmul(ops.reshape(patches, (-1, band.shape[0])), band)
    if bias is not None:
        products += ops.tile(bias, [block])
    lines = ops.reshape(products, (-1, n_blocks * block * n_filters))
    if n_blocks * block > out_width:
        lines = ops.split(lines, [out_width * n_filters], axis=1)[0]  # its gradient is cheaper than a slice's
    return ops.reshape(lines, (-1, out_height, out_width, n_filters))
