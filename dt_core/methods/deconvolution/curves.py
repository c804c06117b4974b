"""Impulse responses from fitted parameters, with their derivatives for the delta method."""

import numpy as np

from dt_core.methods.deconvolution.basis import Basis
from dt_core.methods.deconvolution.structure import Term

_LAGS = np.linspace(0, 1, 401)[1:] ** 2  # as shares of the window
_ALIVE = 0.005  # of a curve's peak


def response_curve(term: Term, values: np.ndarray, lags: np.ndarray, basis: Basis) -> tuple[np.ndarray, np.ndarray]:
    """For a term with one convolution: the change per unit of its predictor; and parameters × lags."""
    ((_, curve),) = term.convolved
    table = curve.shape.with_slopes(values[None, curve.span], lags, basis)[0]
    slopes = np.zeros((len(values), len(lags)))
    table = np.where(np.isfinite(table[0]), table, np.nan)  # a gamma may be infinite at zero
    slopes[term.coefficient], slopes[curve.span] = table[0], values[term.coefficient] * table[1:]
    return values[term.coefficient] * table[0], slopes


def integral(term: Term, values: np.ndarray, basis: Basis) -> np.ndarray:
    """The coefficient as it is reported, for curves of unit area, from ... × all the values."""
    areas = [curve.shape.area(values[..., curve.span], basis) for _, curve in term.convolved]
    return values[..., term.coefficient] * np.prod(areas, axis=0)


def standard_errors(slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(slopes.any(axis=1))
    return np.sqrt(np.maximum(np.sum(covariance[np.ix_(used, used)] @ slopes[used] * slopes[used], axis=0), 0))


def lasts(term: Term, values: np.ndarray, covariance: np.ndarray, basis: Basis) -> bool:
    """Whether the curve is three standard errors from zero, and not negligible, in the window's last fifth."""
    (curve, slopes), last = response_curve(term, values, basis.window * _LAGS, basis), _LAGS > 0.8
    is_clear = np.sum(curve[last] ** 2) > 9 * np.sum(standard_errors(slopes[:, last], covariance) ** 2)
    return bool(is_clear and np.abs(curve[last]).mean() > _ALIVE * np.abs(curve).max())


def basis_error(term: Term, values: np.ndarray, covariance: np.ndarray, basis: Basis) -> float:
    """Relative to the exact curve, at the data's lags. It is 0 for a curve too uncertain for it to matter."""
    curve, slopes = response_curve(term, values, basis.window * _LAGS, basis)
    if not (np.abs(curve) > 5 * standard_errors(slopes, covariance)).any():
        return 0.0
    matrix, at_nodes = basis.at(basis.window * _LAGS, basis.count), response_curve(term, values, basis.nodes, basis)[0]
    weights = np.array(basis.mass[1:]) @ matrix * basis.count / len(_LAGS)
    return float(np.sqrt(weights @ (basis.project(at_nodes)[1:] @ matrix - curve) ** 2) / basis.size(at_nodes)[0])
