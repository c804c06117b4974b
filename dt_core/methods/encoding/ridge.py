"""Banded ridge regression, with each target's penalty and mix of bands chosen by cross-validation.

It minimises |y - X w|² + alpha Σ |w_b|² / mix_b, over the bands b (Dupré la Tour et al. 2022). One eigendecomposition
serves all penalties and targets. With few features, each training set's XᵀY is a sum of what its parts give.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

_TARGETS_AT_ONCE = 512  # so that a block's predictions stay in the processor's cache


class BandedRidge:
    def __init__(self, bands: Sequence[np.ndarray], targets: np.ndarray, parts: Sequence[np.ndarray]) -> None:
        """`bands` are samples × features each. `parts` divide the training rows, and each is held out in turn."""
        self._rows, self._sizes = np.concatenate(parts), np.array(list(map(len, parts)))
        self._owner = np.arange(len(parts)).repeat(self._sizes)
        self.spreads = [band[self._rows].std(axis=0) for band in bands]
        self.spreads = [np.where(own > 1e-6 * own.max(), own, np.inf) for own in self.spreads]
        self._bands = [
            ((band - band[self._rows].mean(axis=0)) / spread).astype(np.float32)
            for band, spread in zip(bands, self.spreads, strict=True)
        ]
        self._level = targets[self._rows].mean(axis=0, dtype=float)
        self._targets = (targets[self._rows] - self._level).astype(np.float32, copy=False)
        self._kept: dict[tuple[str, int], np.ndarray] = {}

    def _of_part(self, number: int) -> slice:
        return slice(self._sizes[:number].sum(), self._sizes[: number + 1].sum())

    @cached_property
    def _sums(self) -> np.ndarray:
        return np.array(
            [self._targets[self._of_part(part)].sum(axis=0, dtype=float) for part in range(len(self._sizes))]
        )

    def _products(self, band: int) -> np.ndarray:
        """Parts × features × targets."""
        if ("products", band) not in self._kept:
            own, parts = self._bands[band][self._rows], map(self._of_part, range(len(self._sizes)))
            self._kept["products", band] = np.array([own[part].T @ self._targets[part] for part in parts])
        return self._kept["products", band]

    def _kernel(self, band: int) -> np.ndarray:
        """All samples × training rows."""
        if ("kernel", band) not in self._kept:
            self._kept["kernel", band] = self._bands[band] @ self._bands[band][self._rows].T
        return self._kept["kernel", band]

    def _solved(
        self, mix: np.ndarray, held: int | None, tested: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Predictions for `tested` are level + left / (sizes + alpha) @ right. Returns those four."""
        bands, trains = np.flatnonzero(mix).tolist(), np.arange(len(self._sizes)) != held
        is_train = trains[self._owner]
        rows, level = self._rows[is_train], self._sums[trains].sum(axis=0) / is_train.sum()
        if self._is_primal(mix):
            scales = np.concatenate([np.full(self._bands[band].shape[1], np.sqrt(mix[band])) for band in bands])
            train, test = (np.hstack([self._bands[band][each] for band in bands]) * scales for each in (rows, tested))
            centre = train.mean(axis=0)
            sizes, vectors = np.linalg.eigh((train - centre).T @ (train - centre))
            products = np.vstack([np.tensordot(trains.astype(np.float32), self._products(band), 1) for band in bands])
            turn = np.column_stack([vectors.T * scales, -len(rows) * centre @ vectors]).astype(np.float32)
            right = turn @ np.vstack([products, level], dtype=np.float32)
            return (test - centre) @ vectors, sizes.clip(0), right, level
        kernel = np.sum(
            [mix[band] * self._kernel(band)[np.r_[rows, tested]][:, is_train].astype(float) for band in bands], axis=0
        )
        kernel -= kernel[: len(rows)].mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        sizes, vectors = np.linalg.eigh(kernel[: len(rows)])
        is_there = sizes > 1e-7 * sizes[-1]  # the rest is rounding, which a small penalty would magnify
        right = vectors[:, is_there].T.astype(np.float32) @ self._targets[is_train]
        return kernel[len(rows) :] @ vectors[:, is_there], sizes[is_there], right, level

    def _is_primal(self, mix: np.ndarray) -> bool:
        return sum(self._bands[band].shape[1] for band in np.flatnonzero(mix)) < 0.6 * len(self._rows)

    def errors(self, mix: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Alphas × targets: the squared error over all the parts, each predicted from the others."""
        errors = np.zeros((len(alphas), self._targets.shape[1]))
        for part in range(len(self._sizes)):
            own = self._of_part(part)
            left, sizes, right, level = self._solved(mix, part, self._rows[own])
            true = self._targets[own] - level.astype(np.float32)
            errors += _squared_errors(left, 1 / (sizes + alphas[:, None]), right, true)
        return errors

    def predict(self, mix: np.ndarray, alphas: np.ndarray, tested: np.ndarray) -> np.ndarray:
        """Tested rows × targets, each with its own alpha."""
        left, sizes, right, level = self._solved(mix, None, tested)
        right /= sizes.astype(np.float32)[:, None] + alphas.astype(np.float32)
        return left.astype(np.float32) @ right + (self._level + level).astype(np.float32)

    def weights(self, mix: np.ndarray, alphas: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """All bands' features × these targets, in the features' own units."""
        scales = np.concatenate(
            [np.full(band.shape[1], np.sqrt(share)) for band, share in zip(self._bands, mix, strict=True)]
        )
        left, sizes, right = np.linalg.svd(
            np.hstack([band[self._rows] for band in self._bands]) * scales, full_matrices=False
        )
        weights = right.T @ (left.T @ self._targets[:, columns] * sizes[:, None] / (sizes[:, None] ** 2 + alphas))
        return weights * (scales / np.concatenate(self.spreads))[:, None]


def _squared_errors(left: np.ndarray, gains: np.ndarray, right: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Of left * gain @ right, for each row of `gains`."""
    rest = 0.0
    if len(left) > 1.5 * left.shape[1]:  # only the part of the truth that the features span can be predicted
        basis, left = np.linalg.qr(left)
        within = basis.T.astype(np.float32) @ true
        rest, true = np.einsum("ij,ij->j", true, true) - np.einsum("ij,ij->j", within, within), within
    stacked = (left * gains[:, None]).astype(np.float32)
    errors = np.empty((len(gains), true.shape[1]))
    for start in range(0, true.shape[1], _TARGETS_AT_ONCE):
        block = slice(start, start + _TARGETS_AT_ONCE)
        own, wanted = np.ascontiguousarray(right[:, block]), np.ascontiguousarray(true[:, block])
        for row, operator in zip(errors, stacked, strict=True):
            wrong = operator @ own
            wrong -= wanted
            row[block] = np.einsum("ij,ij->j", wrong, wrong)
    return errors + rest
