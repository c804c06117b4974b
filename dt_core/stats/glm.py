"""Least squares for an fMRI run, under white or AR(1) noise, for many models that differ in a few columns.

Each estimate is a fixed weighting of the volumes, given the noise's coefficient. So the weights of all models are
stacked, and voxels with the same coefficient take one product.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_BINS, _VOXELS_AT_ONCE = 100, 8192  # coefficients are cut to hundredths, as in nilearn
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Model:
    design: np.ndarray  # volumes × regressors, of full rank
    wanted: np.ndarray  # the regressors whose estimates are kept


def orthonormal(columns: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
    """A basis of what the columns span beyond the orthonormal `without`."""
    columns = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    if without is not None:
        columns = columns - without @ (without.T @ columns)
    basis, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, sizes > _RANK_TOLERANCE]


def estimate(series: np.ndarray, models: Sequence[Model], shared: np.ndarray, *, ar1: bool, t: bool) -> np.ndarray:
    """Wanted regressors × voxels, model by model. `series` is volumes × voxels, and every model spans `shared`."""
    shared = orthonormal(shared)
    fits = [_Fit(model) for model in models]
    extras = [orthonormal(model.design, shared) for model in models] if ar1 else []
    owner = np.repeat(np.arange(len(models)), [len(model.wanted) for model in models])
    values = np.empty((len(owner), series.shape[1]), np.float32)
    weights: dict[int, np.ndarray] = {}
    for start in range(0, series.shape[1], _VOXELS_AT_ONCE):
        block = np.ascontiguousarray(series[:, start : start + _VOXELS_AT_ONCE].T, float)
        residuals = block - block @ shared @ shared.T if ar1 or t else block
        bins = _ar1_bins(residuals, extras) if ar1 else np.zeros((len(models), len(block)), int)
        present = (np.flatnonzero(np.bincount(bins.ravel() + _BINS)) - _BINS).tolist()
        if new := [each for each in present if each not in weights]:
            rhos = np.array(new) / _BINS
            weights |= zip(new, np.concatenate([fit.weights(rhos) for fit in fits], axis=1), strict=True)
        own = values[:, start : start + len(block)]
        for each in present:
            is_here = bins == each
            voxels = np.flatnonzero(is_here.any(axis=0))
            found = weights[each] @ (block if len(voxels) == len(block) else block[voxels]).T
            if t:
                errors = np.vstack([fit.standard_errors(residuals[voxels], each / _BINS) for fit in fits])
                # A constant voxel has nothing but rounding in its estimate and in its error.
                found /= np.where(errors > 1e-9 * np.abs(block[voxels, 0]), errors, np.inf)
            own[:, voxels] = np.where(is_here[:, voxels][owner], found, own[:, voxels])
    return values


def residual_spread(series: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Each voxel's SD about its fit. It is infinite for a constant voxel, so that dividing by it gives zero."""
    basis, spreads = orthonormal(design), []
    for start in range(0, series.shape[1], _VOXELS_AT_ONCE):
        block = series[:, start : start + _VOXELS_AT_ONCE].astype(float)
        spread = np.linalg.norm(block - basis @ (basis.T @ block), axis=0) / np.sqrt(len(basis) - basis.shape[1])
        spreads.append(np.where(spread <= 1e-9 * np.abs(block[0]), np.inf, spread))
    return np.concatenate(spreads)


def _ar1_bins(residuals: np.ndarray, extras: Sequence[np.ndarray]) -> np.ndarray:
    """Models × voxels, by Yule and Walker. A model's residuals are the shared ones, less their part in its extras."""
    count, every = residuals.shape[1], np.hstack(extras)
    squares = np.einsum("ij,ij->i", residuals, residuals)
    lagged = np.einsum("ij,ij->i", residuals[:, 1:], residuals[:, :-1])
    parts, beside = every.T @ residuals.T, _neighbours(every.T) @ residuals.T
    bins, stop = np.empty((len(extras), len(residuals)), int), 0
    for row, extra in zip(bins, extras, strict=True):
        start, stop = stop, stop + extra.shape[1]
        part = parts[start:stop]
        covariance = lagged + (part * (extra[1:].T @ extra[:-1] @ part - beside[start:stop])).sum(axis=0)
        rho = covariance * count / (count - 1) / np.maximum(squares - (part**2).sum(axis=0), 1e-300)
        row[:] = np.nan_to_num(rho).clip(-0.99, 0.99) * _BINS
    return bins


def _neighbours(rows: np.ndarray) -> np.ndarray:
    """Along the last axis, the sum of the value before and the value after."""
    total = np.zeros_like(rows)
    total[..., 1:] = rows[..., :-1]
    total[..., :-1] += rows[..., 1:]
    return total


def _whitened_twice(rows: np.ndarray, rho: np.ndarray | float) -> np.ndarray:
    """Rows times WᵀW, where W takes from each volume rho times the one before."""
    result = rows - rho * _neighbours(rows)
    result[..., :-1] += rho**2 * rows[..., :-1]
    return result


class _Fit:
    """Works in an orthonormal basis of the design, where the normal equations lose no precision."""

    def __init__(self, model: Model) -> None:
        self._basis, triangle = np.linalg.qr(model.design)
        self._to_wanted = np.linalg.inv(triangle)[model.wanted]
        self._lagged = _neighbours(self._basis.T) @ self._basis
        self._but_last = self._basis[:-1].T @ self._basis[:-1]

    def _gram(self, rho: np.ndarray | float) -> np.ndarray:
        return np.eye(len(self._lagged)) - rho * self._lagged + rho**2 * self._but_last

    def weights(self, rhos: np.ndarray) -> np.ndarray:
        """Coefficients × wanted regressors × volumes."""
        rhos = rhos[:, None, None]
        return _whitened_twice(np.linalg.solve(self._gram(rhos), self._to_wanted.T).mT @ self._basis.T, rhos)

    def standard_errors(self, residuals: np.ndarray, rho: float) -> np.ndarray:
        """Wanted regressors × voxels."""
        inverse, weighted = np.linalg.inv(self._gram(rho)), _whitened_twice(residuals, rho)
        products = weighted @ self._basis
        squares = np.einsum("ij,ij->i", weighted, residuals) - np.einsum("ij,ij->i", products @ inverse, products)
        spread = np.einsum("ij,ij->i", self._to_wanted @ inverse, self._to_wanted)
        return np.sqrt(np.outer(spread, squares.clip(0)) / (len(self._basis) - len(inverse)))
