"""Makes several covariance matrices as nearly diagonal as one transformation can (Pham 2001)."""

import numpy as np

from dt_core.compiling import compiler

_MOST_SWEEPS, _LAST_GAIN = 100, 1e-6


@compiler(fastmath=True)
def joint_diagonaliser(covariances: np.ndarray) -> np.ndarray:
    """Filters × channels, for matrices × channels × channels. Those are overwritten."""
    count, size, _ = covariances.shape
    filters = np.eye(size)
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for i in range(1, size):
            for j in range(i):
                slope_i = slope_j = ratio_i = ratio_j = 0.0
                for own in covariances:
                    slope_i += own[i, j] / own[i, i] / count
                    slope_j += own[i, j] / own[j, j] / count
                    ratio_i += own[j, j] / own[i, i] / count
                    ratio_j += own[i, i] / own[j, j] / count
                # A Newton step for this pair of rows: [[ratio_i, 1], [1, ratio_j]] h = 2 × slopes.
                determinant = ratio_i * ratio_j - 1
                if determinant < 1e-9:
                    continue
                h_i = 2 * (ratio_j * slope_i - slope_j) / determinant
                h_j = 2 * (ratio_i * slope_j - slope_i) / determinant
                gain += (slope_i * h_i + slope_j * h_j) / 2
                damping = 1 + np.sqrt(max(1 - h_i * h_j, 0.0))
                _mix(filters, i, j, h_i / damping, h_j / damping)
                for own in covariances:
                    _mix(own, i, j, h_i / damping, h_j / damping)
                    _mix(own.T, i, j, h_i / damping, h_j / damping)
        if gain * count < _LAST_GAIN * size * (size - 1):
            break
    return filters


@compiler(fastmath=True)
def _mix(rows: np.ndarray, i: int, j: int, from_j: float, from_i: float) -> None:
    for k in range(rows.shape[1]):
        rows[i, k], rows[j, k] = rows[i, k] - from_j * rows[j, k], rows[j, k] - from_i * rows[i, k]
