"""A feature set, and its view from one training set. Models ask a Fold for what they need."""

import threading
from functools import cached_property

import numpy as np

from dt_core.data.parts import Layout
from dt_core.models.gram import Gram, centred_gram
from dt_core.steps.scale import Scaler, Scaling


class FeatureSet:
    """One matrix of samples × features, and the work that its folds can share."""

    def __init__(self, matrix: np.ndarray, layout: Layout, scaler: Scaler) -> None:
        self.matrix, self.layout, self.scaler = matrix, layout, scaler
        self._grams: dict[type, Gram] = {}
        self._lock = threading.Lock()

    def gram(self, dtype: type) -> Gram:
        with self._lock:
            if dtype not in self._grams:
                self._grams[dtype] = centred_gram(self.matrix, dtype)
            return self._grams[dtype]


class Fold:
    """Any rows of a feature set, preprocessed with what was fitted on the training rows."""

    def __init__(self, features: FeatureSet, train: np.ndarray) -> None:
        self._features, self._train = features, train
        self._own_gram: Gram | None = None
        self.layout = features.layout
        self.n_features = features.matrix.shape[1]

    def __len__(self) -> int:
        return len(self._features.matrix)

    @classmethod
    def unscaled(cls, matrix: np.ndarray, layout: Layout, train: np.ndarray) -> Fold:
        """For values that are preprocessed already."""
        return cls(FeatureSet(matrix, layout, Scaler(matrix, "none", None, None)), train)

    @cached_property
    def scaling(self) -> Scaling:
        return self._features.scaler.fit(self._train)

    def matrix(self, rows: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """A new array, which the caller may change."""
        return self.scaling.apply(self._features.matrix, rows, dtype)

    def tensor(self, rows: np.ndarray) -> np.ndarray:
        return self.layout.for_network(self.matrix(rows, np.float32))

    def kernel(self, rows: np.ndarray, columns: np.ndarray, dtype: type) -> np.ndarray:
        """Dot products about an arbitrary origin: see Gram."""
        if self._features.scaler.is_uniform:
            return self._features.gram(dtype).block(rows, columns, float(self.scaling.gain))
        if self._own_gram is None or self._own_gram.products.dtype != dtype:
            self._own_gram = centred_gram(self._features.matrix, dtype, self.scaling.gain)
        return self._own_gram.block(rows, columns, 1.0)
