"""The t of one effect across subjects at every place, as observed and under the null hypothesis.

The effect's regressor is freed of the covariates and then flipped or permuted (Smith's method in Winkler et al. 2014).
So each relabelling costs one product with the data, whichever subjects a place lacks.
"""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from dt_core.stats.glm import orthonormal

_AT_ONCE = 32


class SecondLevel:
    def __init__(
        self, values: np.ndarray, tested: np.ndarray | None = None, covariates: np.ndarray | None = None
    ) -> None:
        """`values` is subjects × places, NaN where missing. With no `tested` regressor, their mean is tested."""
        count, is_there = len(values), ~np.isnan(values)
        others = np.empty((count, 0)) if covariates is None else covariates - covariates.mean(axis=0)
        self.is_two_sided, self._regressor = tested is not None, np.ones(count)
        if tested is not None:
            others = np.column_stack([self._regressor, others])
            self._regressor = tested - others @ np.linalg.lstsq(others, tested)[0]
        packed = np.ascontiguousarray(np.packbits(is_there, axis=0).T).view(f"V{-(-count // 8)}").ravel()
        _, firsts, self._coverage = np.unique(packed, return_index=True, return_inverse=True)
        self._masks = is_there[:, firsts].astype(float)
        self._bases, self._residuals = np.zeros((len(firsts), *others.shape)), np.where(is_there, values, 0)
        for number, mask in enumerate(self._masks.T if others.size else ()):
            basis, places = orthonormal(others * mask[:, None]), self._coverage == number
            self._bases[number, :, : basis.shape[1]] = basis
            self._residuals[:, places] -= basis @ (basis.T @ self._residuals[:, places])
        self._squares, self._counts = (self._residuals**2).sum(axis=0), is_there.sum(axis=0)
        self.df = self._counts - 1 - self._bases.any(axis=1).sum(axis=1)[self._coverage]

    def observed(self) -> np.ndarray:
        return self._t(self._regressor[None])[0]

    def null(self, n_permutations: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Under every other relabelling, if there are no more than were asked for."""
        count = len(self._regressor)
        if self.is_two_sided and math.factorial(count) - 1 <= n_permutations:
            regressors = np.array(list(permutations(self._regressor))[1:])
        elif self.is_two_sided:
            regressors = rng.permuted(np.tile(self._regressor, (n_permutations, 1)), axis=1)
        elif 2**count - 1 <= n_permutations:
            regressors = 1.0 - 2 * (np.arange(1, 2**count)[:, None] >> np.arange(count) & 1)
        else:
            regressors = 1.0 - 2 * rng.integers(2, size=(n_permutations, count))
        for start in range(0, len(regressors), _AT_ONCE):
            yield from self._t(regressors[start : start + _AT_ONCE])

    def _t(self, regressors: np.ndarray) -> np.ndarray:
        sizes = regressors**2 @ self._masks - ((regressors @ self._bases) ** 2).sum(axis=2).T
        sizes = np.where(sizes > 1e-10 * (self._regressor**2).sum(), sizes, np.inf)  # as when only one group is there
        if sizes.shape[1] > 1:
            sizes = sizes[:, self._coverage]
        along = regressors @ self._residuals / np.sqrt(sizes)
        # Identical scores, as at a ceiling, have no variance; the floor makes their t large but finite.
        floor = np.maximum(1e-4 * along**2 / self._counts, 1e-24)
        return np.where(self.df > 0, along, 0) / np.sqrt(
            np.maximum((self._squares - along**2) / self.df.clip(1), floor)
        )
