"""Simulated events and responses whose impulse responses are known. It shares no code with the models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dt_core.errors import InputError, unknown

_TIMINGS = ("irregular", "regular")
_SHAPE, _RATE, _SHIFT = (1.5, 5), (1, 4), (-1, -0.05)


def _kernels() -> dict[str, tuple[Callable[..., np.ndarray], list[tuple[float, float]]]]:
    """Each has unit area after lag zero, and comes with the range of each parameter."""
    from scipy.stats import expon, gamma, truncnorm

    def of_gamma(lags: np.ndarray, shape: np.ndarray, rate: np.ndarray, shift: Any = 0) -> np.ndarray:
        return gamma.pdf(lags, shape, shift, 1 / rate) / gamma.sf(0, shape, shift, 1 / rate)

    def of_hrf(lags: np.ndarray, shape: np.ndarray, rate: np.ndarray, dip: np.ndarray, *later: Any) -> np.ndarray:
        return (of_gamma(lags, shape, rate) - dip * of_gamma(lags, *later)) / (1 - dip)

    return {
        "Exp": (lambda lags, rate: expon.pdf(lags, scale=1 / rate), [_RATE]),
        **dict.fromkeys(("Gamma", "GammaShapeGT1"), (of_gamma, [_SHAPE, _RATE])),
        **dict.fromkeys(("ShiftedGamma", "ShiftedGammaShapeGT1"), (of_gamma, [_SHAPE, _RATE, _SHIFT])),
        "Normal": (lambda lags, mean, sd: truncnorm.pdf(lags, -mean / sd, np.inf, mean, sd), [(-0.5, 2), (0.3, 1.2)]),
        "HRF": (of_hrf, [(5, 7), (0.9, 1.1), (0.1, 0.25), (16, 16), (1, 1)]),
    }


class TimeSeries(NamedTuple):
    events: pd.DataFrame
    responses: pd.DataFrame
    truth: pd.DataFrame  # term, lag, value


def time_series(
    events: int = 2000,
    predictors: int = 3,
    series: int = 1,
    family: str = "ShiftedGamma",
    noise: float = 0.5,
    correlation: float = 0.0,
    autocorrelation: float = 0.0,
    interval: float = 0.2,
    timing: str = "irregular",
    aligned: bool = False,
    seed: int = 0,
) -> TimeSeries:
    """`events` and as many responses per series, about `interval` seconds apart. `noise` is in the signal's SDs."""
    kernels = _kernels()
    for kind, value, allowed in (("family", family, kernels), ("timing", timing, _TIMINGS)):
        if value not in allowed:
            raise unknown(kind, value, allowed)
    if max(correlation, autocorrelation) >= 1 or not interval:
        raise InputError("correlations must be below 1, and the interval above 0.")
    from scipy.signal import lfilter

    rng, (function, ranges), reach = np.random.default_rng(seed), kernels[family], 40 if family == "HRF" else 20
    names = [f"x{n + 1}" for n in range(predictors)]
    sizes = rng.choice([-1, 1], predictors) * rng.uniform(0.5, 1.5, predictors)
    shapes = [rng.uniform(low, high, predictors) for low, high in ranges]

    def times() -> np.ndarray:
        return np.cumsum(rng.exponential(interval, events) if timing == "irregular" else np.full(events, interval))

    causes, effects = [], []
    for number in range(1, series + 1):
        onsets = times()
        moments = onsets if aligned else times() + interval / 2 * (timing == "regular")
        values = np.sqrt(1 - correlation) * rng.standard_normal((events, predictors))
        values += np.sqrt(correlation) * rng.standard_normal((events, 1))
        signal, latest = np.zeros(events), np.searchsorted(onsets, moments, "right") - 1
        while len(rows := np.flatnonzero((latest >= 0) & (moments - onsets[np.maximum(latest, 0)] < reach))):
            signal[rows] += (
                function((moments[rows] - onsets[latest[rows]])[:, None], *shapes) * values[latest[rows]] @ sizes
            )
            latest -= 1
        wander = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.standard_normal(events))
        causes.append(pd.DataFrame({"subject": number, "time": onsets} | dict(zip(names, values.T, strict=True))))
        effects.append(pd.DataFrame({"subject": number, "time": moments, "y": signal + noise * signal.std() * wander}))
    lags = np.linspace(0, reach, 20 * reach + 1)
    curves = (sizes * function(lags[:, None], *shapes)).T.ravel()
    truth = pd.DataFrame({"term": np.repeat(names, len(lags)), "lag": np.tile(lags, predictors), "value": curves})
    return TimeSeries(pd.concat(causes, ignore_index=True), pd.concat(effects, ignore_index=True), truth)
