"""The shapes that an impulse response may take."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dt_core.errors import InputError

if TYPE_CHECKING:
    from dt_core.methods.deconvolution.basis import Basis  # it loads Numba, which reading a formula does not need

_NUDGE = 1e-6


@dataclass(frozen=True)
class Parameter:
    start: float
    low: float = 0.0
    high: float = np.inf
    seconds: int = 0  # the power of time in its unit
    prior_sd: float = 2.0  # on the unbounded scale; weak, but it stops a fit from stalling where shapes run off

    def natural(self, free: np.ndarray) -> np.ndarray:
        if math.isinf(self.low) and math.isinf(self.high):
            return free
        odds = np.exp(np.minimum(free, 30))
        if math.isinf(self.low) or math.isinf(self.high):
            return self.high - odds if math.isinf(self.low) else self.low + odds
        return self.low + (self.high - self.low) * odds / (1 + odds)

    def unbounded(self, value: float) -> float:
        if math.isinf(self.low) and math.isinf(self.high):
            return value
        above, below = (gap if np.isfinite(gap) else 1.0 for gap in (value - self.low, self.high - value))
        return float(np.log(below if math.isinf(self.low) else above / below))


def _gamma(t: np.ndarray, alpha: np.ndarray, beta: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln, xlogy

    return beta * np.exp(xlogy(alpha - 1, beta * t) - beta * t - gammaln(alpha))


def _shifted_gamma(t: np.ndarray, alpha: np.ndarray, beta: np.ndarray, delta: np.ndarray) -> np.ndarray:
    from scipy.special import gammaincc

    return _gamma(t - delta, alpha, beta) / gammaincc(alpha, -beta * delta)


def _normal(t: np.ndarray, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    from scipy.special import log_ndtr

    return np.exp(-(((t - mu) / sigma) ** 2) / 2 - log_ndtr(mu / sigma)) / (sigma * np.sqrt(2 * np.pi))


def _hrf(t: np.ndarray, *values: Any) -> np.ndarray:
    return (_gamma(t, values[0], values[1]) - values[2] * _gamma(t, values[3], values[4])) / (1 - values[2])


_ALPHA, _ALPHA_ABOVE_1, _BETA = Parameter(2), Parameter(2, low=1), Parameter(1, seconds=-1)
_DELTA, _HRF_BETA = Parameter(-1, -np.inf, 0, seconds=1), Parameter(1, prior_sd=0.7)
# Each has unit area on t >= 0.
PARAMETRIC: dict[str, tuple[Callable[..., np.ndarray], dict[str, Parameter]]] = {
    "Exp": (lambda t, beta: beta * np.exp(-beta * t), {"beta": _BETA}),
    "Gamma": (_gamma, {"alpha": _ALPHA, "beta": _BETA}),
    "GammaShapeGT1": (_gamma, {"alpha": _ALPHA_ABOVE_1, "beta": _BETA}),
    "ShiftedGamma": (_shifted_gamma, {"alpha": _ALPHA, "beta": _BETA, "delta": _DELTA}),
    "ShiftedGammaShapeGT1": (_shifted_gamma, {"alpha": _ALPHA_ABOVE_1, "beta": _BETA, "delta": _DELTA}),
    "Normal": (_normal, {"mu": Parameter(0, -np.inf, seconds=1, prior_sd=20), "sigma": Parameter(1, seconds=1)}),
    "HRF": (
        _hrf,
        {
            "alpha_main": Parameter(6, low=1, prior_sd=0.7),
            "beta_main": _HRF_BETA,
            "c": Parameter(1 / 6, high=1, prior_sd=1),
            "alpha_undershoot": Parameter(16, low=1, prior_sd=0.7),
            "beta_undershoot": _HRF_BETA,
        },
    ),
}
# The cdr package's simpler forms of it, which tie some of its parameters.
_MAIN, _, _SHARE, _UNDERSHOOT, _ = PARAMETRIC["HRF"][1].values()
PARAMETRIC |= {
    "HRFSingleGamma": (_gamma, {"alpha": _MAIN, "beta": _HRF_BETA}),
    "HRFDoubleGamma1": (lambda t, beta: _hrf(t, 6, beta, 1 / 6, 16, beta), {"beta": _HRF_BETA}),
    "HRFDoubleGamma2": (
        lambda t, alpha, beta: _hrf(t, alpha, beta, 1 / 6, alpha + 10, beta),
        {"alpha": _MAIN, "beta": _HRF_BETA},
    ),
    "HRFDoubleGamma3": (
        lambda t, alpha, beta, c: _hrf(t, alpha, beta, c, alpha + 10, beta),
        {"alpha": _MAIN, "beta": _HRF_BETA, "c": _SHARE},
    ),
    "HRFDoubleGamma4": (
        lambda t, main, undershoot, beta, c: _hrf(t, main, beta, c, undershoot, beta),
        {"alpha_main": _MAIN, "alpha_undershoot": _UNDERSHOOT, "beta": _HRF_BETA, "c": _SHARE},
    ),
}
# The options of the other families: default, least and most.
FREE_FORM = {
    "LCG": {"bases": (10, 2, 64)},
    "Spline": {"bases": (32, 5, 128)},
    "NN": {"layers": (2, 1, 8), "units": (32, 2, 512), "members": (5, 2, 32)},
}


class ParametricShape:
    """Its values are those that are trained, each on an unbounded scale.

    While fitting, a curve has unit size at the data's lags, not unit area. Otherwise its coefficient would have to
    follow every change of shape, and random effects could escape their variance by inflating the curve.
    """

    penalty = None

    def __init__(self, family: str, given: Mapping[str, float], trainable: tuple[str, ...], *, zero_lags: bool) -> None:
        self._function, self.parameters = PARAMETRIC[family]
        if family == "Gamma" and zero_lags:
            self.parameters = PARAMETRIC["GammaShapeGT1"][1]  # below 1, it is infinite there
        self.given = given
        self.trained = [name for name in self.parameters if name not in given or name in trainable]
        self.size = len(self.trained)
        for name, value in given.items():
            rule = self.parameters[name]
            may_touch = name not in self.trained and (rule.low == 1 or name in ("c", "delta"))
            if not (rule.low < value < rule.high or (may_touch and value in (rule.low, 0) and value >= rule.low)):
                raise InputError(f"{family}'s {name} must lie between {rule.low:g} and {rule.high:g}, not {value:g}.")

    def start(self, stretch: float = 1.0) -> np.ndarray:
        rules = [(name, self.parameters[name]) for name in self.trained]
        return np.array(
            [rule.unbounded(self.given.get(name, rule.start * stretch**rule.seconds)) for name, rule in rules]
        )

    def precision(self) -> np.ndarray:
        return np.array([self.parameters[name].prior_sd ** -2 for name in self.trained])

    def curves(self, values: np.ndarray, lags: np.ndarray, basis: Basis) -> np.ndarray:
        """From ... × values to ... × lags."""
        with np.errstate(all="ignore"):  # a trial step that gives NaN is rejected
            at_nodes = self._of_unit_area(values, basis.nodes)
            return (at_nodes if lags is basis.nodes else self._of_unit_area(values, lags)) / basis.size(at_nodes)

    def area(self, values: np.ndarray, basis: Basis) -> np.ndarray:
        return 1 / basis.size(self._of_unit_area(values, basis.nodes))[..., 0]

    def _of_unit_area(self, values: np.ndarray, lags: np.ndarray) -> np.ndarray:
        natural = {name: self.parameters[name].natural(values[..., n, None]) for n, name in enumerate(self.trained)}
        curves = self._function(lags, *(natural.get(name, self.given.get(name)) for name in self.parameters))
        return curves if self.size else np.broadcast_to(curves, (*values.shape[:-1], len(lags)))

    def with_slopes(self, values: np.ndarray, lags: np.ndarray, basis: Basis) -> np.ndarray:
        """From sets × values to sets × (the curve, and its derivative by each value) × lags."""
        curves = self.curves(values[:, None] + _NUDGE * np.eye(self.size + 1)[:, 1:], lags, basis)
        with np.errstate(all="ignore"):
            slopes = (curves[:, 1:] - curves[:, :1]) / _NUDGE
        return np.concatenate([curves[:, :1], np.where(np.isfinite(slopes), slopes, 0)], axis=1)


class FreeShape:
    """A weighted sum of bumps that are evenly spaced in √lag. How hard it is smoothed is estimated."""

    def __init__(self, family: str, size: int) -> None:
        self._family, self.size = family, size
        roughness = np.diff(np.eye(size), 0 if family == "LCG" else 2, axis=0)
        self.penalty, self.rank = roughness.T @ roughness, len(roughness)

    def start(self, stretch: float = 1.0) -> np.ndarray:
        return np.zeros(self.size)

    precision = start

    def curves(self, values: np.ndarray, lags: np.ndarray, basis: Basis) -> np.ndarray:
        return values @ self._bumps(lags, basis)

    def with_slopes(self, values: np.ndarray, lags: np.ndarray, basis: Basis) -> np.ndarray:
        return (np.vstack([values, np.eye(self.size)]) @ self._bumps(lags, basis))[None]

    def area(self, values: np.ndarray, basis: Basis) -> np.ndarray:
        lags = basis.window * np.linspace(0, 1, 401) ** 2
        return np.asarray(np.trapezoid(self.curves(values, lags, basis), lags))

    def _bumps(self, lags: np.ndarray, basis: Basis) -> np.ndarray:
        if self._family != "LCG":
            return basis.at(lags, self.size)
        edges = basis.window * np.linspace(0, 1, self.size + 1)[:, None] ** 2
        return np.exp(-(((lags - (edges[1:] + edges[:-1]) / 2) / (1.2 * np.diff(edges, axis=0))) ** 2) / 2)


Shape = ParametricShape | FreeShape
