"""Layers that Keras lacks. Saved models name them, so their arguments are part of that format."""

from typing import Any

import keras
import numpy as np
from keras import ops

_registered = keras.saving.register_keras_serializable("delineate")


@_registered
class VoxelGrid(keras.layers.Layer):
    """Puts a mask's voxels back in their bounding box, as one channel, with zeros between them."""

    def __init__(self, grid: Any, data_format: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._grid, self._data_format = np.asarray(grid, np.int32), data_format

    def call(self, inputs: Any) -> Any:
        voxels = ops.take(ops.pad(inputs, [(0, 0), (0, 1)]), self._grid.ravel(), axis=1)
        shape = (1, *self._grid.shape) if self._data_format == "channels_first" else (*self._grid.shape, 1)
        return ops.reshape(voxels, (-1, *shape))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "grid": self._grid.tolist(), "data_format": self._data_format}


@_registered
class TakeInput(keras.layers.Layer):
    """One of several inputs that lie side by side, in its own shape."""

    def __init__(self, start: int = 0, shape: Any = (), **options: Any) -> None:
        super().__init__(**options)
        self.start, self.shape = start, tuple(shape)

    def call(self, inputs: Any) -> Any:
        return ops.reshape(inputs[:, self.start : self.start + int(np.prod(self.shape))], (-1, *self.shape))


@_registered
class LogPower(keras.layers.Layer):
    """The logarithm of the mean square in each window: band power, after a filter."""

    def __init__(self, pool_size: Any, strides: Any = None, data_format: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.pool_size, self.strides, self.data_format = pool_size, strides, data_format

    def call(self, inputs: Any) -> Any:
        power = ops.average_pool(ops.square(inputs), self.pool_size, self.strides, data_format=self.data_format)
        return ops.log(ops.maximum(power, 1e-6))


def pair_logits(first: Any, second: Any) -> Any:
    """The log odds that two trials are of one class, for all pairs of their embeddings."""
    return ops.matmul(first, ops.transpose(second)) / first.shape[-1] ** 0.5


@_registered
class ClassSimilarity(keras.layers.Layer):
    """Ends a paired-trial network: each class's share of the similarity to the training trials."""

    def __init__(self, n_trials: int, width: int, n_classes: int, **options: Any) -> None:
        super().__init__(**options)
        self.activation = keras.activations.softmax  # says that the outputs are shares
        self.trials = self.add_weight(shape=(n_trials, width), initializer="zeros", trainable=False)
        self.votes = self.add_weight(shape=(n_trials, n_classes), initializer="zeros", trainable=False)

    def call(self, inputs: Any) -> Any:
        sums = ops.matmul(ops.sigmoid(pair_logits(inputs, self.trials)), self.votes) + 1e-30
        return sums / ops.sum(sums, axis=1, keepdims=True)


FOR_JOBS = {"VoxelGrid": VoxelGrid, "LogPower": LogPower, "TakeInput": TakeInput}
