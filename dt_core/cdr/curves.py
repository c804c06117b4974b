"""Impulse responses from fitted parameters, with their derivatives for the delta method."""

import numpy as np

from dt_core.cdr.structure import Term


def response_curve(term: Term, values: np.ndarray, lags: np.ndarray, window: float) -> tuple[np.ndarray, np.ndarray]:
    """For a term with one convolution: the change per unit of its predictor; and parameters × lags."""
    ((_, curve),) = term.convolved
    table, slopes = (
        curve.shape.with_slopes(values[None, curve.span], lags, window)[0],
        np.zeros((len(values), len(lags))),
    )
    table = np.where(np.isfinite(table[0]), table, np.nan)  # a gamma may be infinite at zero
    slopes[term.coefficient], slopes[curve.span] = table[0], values[term.coefficient] * table[1:]
    return values[term.coefficient] * table[0], slopes


def standard_errors(slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(slopes.any(axis=1))
    return np.sqrt(np.maximum(np.sum(covariance[np.ix_(used, used)] @ slopes[used] * slopes[used], axis=0), 0))
