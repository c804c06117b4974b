"""The matrix of dot products between samples, which kernel models slice for each split."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from dt_core.machine import cores
from dt_core.steps.scale import Scaling

_ROWS_FOR_CENTRE = 15
_WORTH_THREADS = 2e8  # multiplications


@dataclass(frozen=True, eq=False)
class Gram:
    """`products` is for samples moved by one vector and multiplied by `gain`.

    Only models with a free intercept may use it, since moving every sample alike does not change them.
    """

    products: np.ndarray
    gain: float

    def block(self, rows: np.ndarray, columns: np.ndarray, gain: float) -> np.ndarray:
        """Dot products as they would be had the samples been multiplied by `gain`."""
        block = np.empty((len(rows), len(columns)), self.products.dtype)
        for start in range(0, len(rows), 64):
            self.products[rows[start : start + 64]].take(columns, axis=1, out=block[start : start + 64], mode="clip")
        block *= (gain / self.gain) ** 2
        return block


def centred_gram(matrix: np.ndarray, dtype: type, feature_gains: np.ndarray | None = None) -> Gram:
    """Centring and a gain near 1 / spread keep single precision accurate, whatever the data's unit."""
    probe = matrix[np.linspace(0, len(matrix) - 1, _ROWS_FOR_CENTRE).astype(int)].astype(float)
    centre = np.sort(probe, axis=0)[_ROWS_FOR_CENTRE // 2]
    if feature_gains is None:
        spread = np.median(np.abs(probe - centre).mean(axis=1))
        gain = float(np.exp2(-np.round(np.log2(spread)))) if spread > 0 else 1.0  # a power of 2 is exact
        scaling = Scaling(centre, np.array(gain))
    else:
        gain, scaling = 1.0, Scaling(centre, feature_gains)
    return Gram(_tiled_products(matrix, scaling, dtype), gain)


def _tiled_products(matrix: np.ndarray, scaling: Scaling, dtype: type) -> np.ndarray:
    """Tiles depend on the shape alone, so the number of cores changes no digit."""
    n_samples, n_features = matrix.shape
    large = n_samples**2 * n_features > _WORTH_THREADS
    n_strips = max(min(4, n_samples // 64), -(-n_samples // 2048), 1) if large else 1
    bounds = np.linspace(0, n_samples, n_strips + 1).astype(int)
    spans = [slice(*bounds[strip : strip + 2]) for strip in range(n_strips)]
    products: np.ndarray = np.empty((n_samples, n_samples), dtype)

    def fill(pair: tuple[int, int]) -> None:
        first, second = pair
        tile = strips[first] @ strips[second].T
        products[spans[first], spans[second]] = tile
        products[spans[second], spans[first]] = tile.T

    with ThreadPoolExecutor(cores() if large else 1) as pool:
        strips = list(pool.map(lambda span: scaling.apply(matrix, np.arange(n_samples)[span], dtype), spans))
        pairs = sorted(combinations_with_replacement(range(n_strips), 2), key=lambda pair: pair[0] == pair[1])
        list(pool.map(fill, pairs))
    return products
