"""Projects lags onto cubic B-splines in √lag, once. Any smooth kernel's convolution is then a short dot product."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dt_core.compiling import compiler
from dt_core.methods.deconvolution.timeline import SAME_TIME, Windows

_compiled = compiler()


@_compiled
def _cubic(u: Any) -> tuple[Any, Any, Any, Any]:
    return (1 - u) ** 3 / 6, (3 * u - 6) * u * u / 6 + 2 / 3, (((3 - 3 * u) * u + 3) * u + 1) / 6, u**3 / 6


@_compiled
def _locate(lag: float, window: float, count: int) -> tuple[int, tuple[float, float, float, float]]:
    place = np.sqrt(max(lag, 0.0) / window) * (count - 3)
    first = min(int(place), count - 4)
    return first, _cubic(place - first)


@dataclass(frozen=True)
class Basis:
    """Its first column is for lags of exactly zero, where a kernel need not be smooth."""

    window: float
    count: int
    mass: tuple[float, ...] = ()  # per column, the share of all lags that fall there

    @property
    def width(self) -> int:
        return self.count + 1

    @cached_property
    def nodes(self) -> np.ndarray:
        return np.r_[0, self.window * ((np.arange(4 * self.count) + 0.5) / (4 * self.count)) ** 2]

    @cached_property
    def _projection(self) -> np.ndarray:
        return np.linalg.pinv(self.at(self.nodes[1:], self.count))

    def weighed(self, windows: Windows) -> Basis:
        times, firsts, stops = (values[:: 1 + len(values) // 20_000].copy() for values in windows[:3])
        some = Windows(times, firsts, stops, windows.event_times)
        counts = self.design(some, np.empty((len(some.times), 0)), np.ones((len(some.event_times), 1))).sum(axis=0)
        return replace(self, mass=tuple((counts / max(counts.sum(), 1)).tolist()))

    def at(self, lags: np.ndarray, count: int) -> np.ndarray:
        """Splines × lags, for any number of splines over this window."""
        place = np.sqrt(lags / self.window) * (count - 3)
        first, matrix = np.minimum(place.astype(int), count - 4), np.zeros((count, len(lags)))
        np.put_along_axis(matrix, first + np.arange(4)[:, None], np.array(_cubic.py_func(place - first)), axis=0)
        return matrix

    def size(self, curves: np.ndarray) -> np.ndarray:
        """From values at the nodes to their root mean square over the data's lags."""
        return np.sqrt(self.project(curves) ** 2 @ np.array(self.mass))[..., None] + 1e-200

    def project(self, curves: np.ndarray) -> np.ndarray:
        """From values at the nodes to coefficients, along the last axis."""
        at_zero = np.where(np.isinf(curves[..., :1]), 0, curves[..., :1])  # infinite only where no lag is zero
        return np.concatenate([at_zero, curves[..., 1:] @ self._projection], axis=-1)

    def design(self, windows: Windows, plain: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """Responses × (the plain columns, then `width` columns for each predictor)."""
        matrix = np.empty((len(plain), plain.shape[1] + predictors.shape[1] * self.width))
        matrix[:, : plain.shape[1]] = plain
        if predictors.size:
            _fill(matrix, plain.shape[1], *windows, np.ascontiguousarray(predictors), self.window, self.count)
        return matrix


@_compiled
def _fill(
    matrix: np.ndarray,
    offset: int,
    times: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    event_times: np.ndarray,
    predictors: np.ndarray,
    window: float,
    count: int,
) -> None:
    n_predictors = predictors.shape[1]
    sums = np.empty((count + 1, n_predictors))
    for row in range(len(times)):
        sums[:] = 0
        for event in range(firsts[row], stops[row]):
            lag = times[row] - event_times[event]
            first, weights = _locate(lag, window, count)
            if lag <= SAME_TIME:
                first, weights = -1, (1.0, 0.0, 0.0, 0.0)
            for k in range(n_predictors):
                value = predictors[event, k]
                sums[first + 1, k] += weights[0] * value
                sums[first + 2, k] += weights[1] * value
                sums[first + 3, k] += weights[2] * value
                sums[first + 4, k] += weights[3] * value
        for k in range(n_predictors):
            for column in range(count + 1):
                matrix[row, offset + k * (count + 1) + column] = sums[column, k]


@_compiled
def superpose(
    times: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    event_times: np.ndarray,
    window: float,
    curves: np.ndarray,
    responses: np.ndarray,
    backward: bool,
) -> None:
    """Adds each event's own curves (events × splines × members) to the responses; or the transpose of that."""
    for row in range(len(times)):
        for event in range(firsts[row], stops[row]):
            first, weights = _locate(times[row] - event_times[event], window, curves.shape[1])
            for tap in range(4):
                for member in range(curves.shape[2]):
                    if backward:
                        curves[event, first + tap, member] += weights[tap] * responses[row, member]
                    else:
                        responses[row, member] += weights[tap] * curves[event, first + tap, member]
