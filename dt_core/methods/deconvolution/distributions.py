"""How responses scatter about the prediction. `etas` are the linear predictors, one for each parameter."""

from collections.abc import Sequence

import numpy as np

from dt_core.errors import InputError

Etas = Sequence[np.ndarray]
_NUDGE = 1e-5


class Normal:
    """The mean, and the logarithm of the SD."""

    parameters: tuple[str, ...] = ("mean", "spread")

    def check(self, values: np.ndarray) -> None:
        if not np.ptp(values):
            raise InputError("it has the same value in every row.")

    def target(self, values: np.ndarray) -> np.ndarray:
        return values

    def log_likelihood(self, values: np.ndarray, etas: Etas, extra: np.ndarray | float = 0.0) -> np.ndarray:
        """`extra` is variance in the mean, from random effects whose level is new."""
        variance = np.exp(2 * etas[1]) + extra
        return -((values - etas[0]) ** 2 / variance + np.log(2 * np.pi * variance)) / 2

    def expectation(self, etas: Etas, extra: np.ndarray | float) -> np.ndarray:
        return etas[0]

    def working(self, values: np.ndarray, etas: Etas, which: int) -> tuple[np.ndarray, np.ndarray]:
        """Residuals and weights whose least squares is a step of Fisher scoring for one parameter."""
        nudge = _NUDGE * (np.exp(etas[1]) if which == 0 and len(etas) > 1 else 1)
        up, down = ([eta + sign * nudge * (n == which) for n, eta in enumerate(etas)] for sign in (1, -1))
        scores = (self.log_likelihood(values, up) - self.log_likelihood(values, down)) / (2 * nudge)
        weights = self._information(scores, etas, which)
        return scores / weights, weights

    def _information(self, scores: np.ndarray, etas: Etas, which: int) -> np.ndarray:
        return np.full(len(scores), 2.0) if which else np.exp(-2 * etas[1])


class Lognormal(Normal):
    """Those of the response's logarithm."""

    def check(self, values: np.ndarray) -> None:
        super().check(values)
        if values.min() <= 0:
            raise InputError(f'"lognormal" needs responses above 0, but one is {values.min():g}.')

    def target(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def log_likelihood(self, values: np.ndarray, etas: Etas, extra: np.ndarray | float = 0.0) -> np.ndarray:
        return super().log_likelihood(np.log(values), etas, extra) - np.log(values)

    def expectation(self, etas: Etas, extra: np.ndarray | float) -> np.ndarray:
        return np.exp(etas[0] + (np.exp(2 * etas[1]) + extra) / 2)


class ExGaussian(Normal):
    """A normal plus an exponential variable. The skew is about the log odds of the exponential's share of the SD."""

    parameters = ("mean", "spread", "skew")

    def log_likelihood(self, values: np.ndarray, etas: Etas, extra: np.ndarray | float = 0.0) -> np.ndarray:
        from scipy.special import expit, log_ndtr

        tau = np.exp(etas[1]) * (0.02 + 0.975 * expit(etas[2]))  # at 0 or 1, the density has no finite form
        sigma, above = np.sqrt(np.exp(2 * etas[1]) - tau**2 + extra), values - etas[0] + tau
        return (sigma / tau) ** 2 / 2 - above / tau + log_ndtr(above / sigma - sigma / tau) - np.log(tau)

    def _information(self, scores: np.ndarray, etas: Etas, which: int) -> np.ndarray:
        """It has no closed form, so it is estimated from the scores."""
        scale = np.ones(len(scores)) if which else np.exp(-2 * etas[1])
        return scale * max(np.mean(scores**2 / scale), 1e-4)


class Bernoulli(Normal):
    """The log odds of a 1."""

    parameters = ("mean",)

    def check(self, values: np.ndarray) -> None:
        if set(np.unique(values)) != {0, 1}:
            raise InputError('"bernoulli" needs responses of 0 and 1, or true and false.')

    def log_likelihood(self, values: np.ndarray, etas: Etas, extra: np.ndarray | float = 0.0) -> np.ndarray:
        return -np.logaddexp(0, (1 - 2 * values) * etas[0] / np.sqrt(1 + np.pi * extra / 8))

    def expectation(self, etas: Etas, extra: np.ndarray | float) -> np.ndarray:
        return np.exp(self.log_likelihood(np.ones(1), etas, extra))

    def _information(self, scores: np.ndarray, etas: Etas, which: int) -> np.ndarray:
        chance = self.expectation(etas, 0.0)
        return np.maximum(chance * (1 - chance), 1e-6)


DISTRIBUTIONS = {"normal": Normal(), "lognormal": Lognormal(), "exgaussian": ExGaussian(), "bernoulli": Bernoulli()}
