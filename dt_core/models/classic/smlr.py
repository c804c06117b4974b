"""Sparse multinomial logistic regression (Krishnapuram et al. 2005).

Minimise the summed multinomial log-loss plus lm / 2 times the L1 norm of all weights: one weight vector per
class, the bias being a feature of ones. Solved by accelerated proximal gradient on a working set of
features, until no weight's optimality condition is off by more than `tol` times lm / 2.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from dt_core.machine import cores, row_blocks
from dt_core.models.classic.rules import LinearRule
from dt_core.models.estimator import Estimator, TrainingData

_FIRST_WORKING_SET = 256
_STEPS_PER_ROUND = 300
_STEPS_PER_CHECK = 10


@dataclass(frozen=True)
class Smlr(Estimator):
    lm: float = 0.1
    tol: float = 0.01
    max_iter: int = 100_000

    is_linear = True

    def fit(self, data: TrainingData) -> LinearRule:
        train, fold = data.train, data.fold
        features = np.ones((fold.n_features + 1, len(train.rows)), np.float32)
        for block in row_blocks(len(train.rows), fold.n_features // 16):
            features[:-1, block] = fold.matrix(train.rows[block], np.float32).T
        loss = _LogLoss(train.labels, train.weights, data.target.n_outputs)
        with ThreadPoolExecutor(cores()) as pool:
            weights, converged = self._solve(features, loss, data.cancelled, pool)
        warnings = () if converged else ("SMLR did not converge. Standardise the data, or raise lm or max_iter.",)
        return LinearRule(weights[:-1], weights[-1], "softmax", warnings)

    def _solve(
        self, features: np.ndarray, loss: _LogLoss, cancelled: threading.Event, pool: ThreadPoolExecutor
    ) -> tuple[np.ndarray, bool]:
        """Weights as features × classes, for `features` as features × samples."""
        from dt_core.models.classic.smlr_sweep import Sweeper  # Numba takes half a second to import

        penalty, everything = self.lm / 2, Sweeper(features, np.arange(len(features)), pool)
        energy = np.maximum(np.vecdot(features, features), np.float32(1e-30))  # gives each feature its own step
        weights = np.zeros((len(features), loss.n_classes), np.float32)
        curvature, steps_left = 1.0, self.max_iter
        while steps_left > 0 and not cancelled.is_set():
            gradient = everything.gradient(loss.slope(everything.logits(weights)))
            worst = _violation(weights, gradient, penalty)
            if worst <= self.tol * penalty:
                return weights, True
            working, aim = _working_set(weights, gradient), max(0.1 * worst, 0.7 * self.tol * penalty)
            sweeper = Sweeper(features, working, pool)
            weights[working], curvature, steps = _descend(
                sweeper, energy[working], loss, weights[working], penalty, curvature, aim, steps_left
            )
            steps_left -= steps
        return weights, False


class _LogLoss:
    def __init__(self, labels: np.ndarray, weights: np.ndarray | None, n_classes: int) -> None:
        self.n_classes = n_classes
        self._targets = (labels == np.arange(n_classes)[:, None]).astype(np.float32)
        self._weights = None if weights is None else weights.astype(np.float32)

    def slope(self, logits: np.ndarray) -> np.ndarray:
        """The derivative by each logit, classes × samples."""
        slope = logits - logits.max(axis=0)
        np.maximum(slope, -60, out=slope)  # denormal numbers would slow every product
        np.exp(slope, out=slope)
        slope /= slope.sum(axis=0)
        slope -= self._targets
        return slope if self._weights is None else slope * self._weights


def _violation(weights: np.ndarray, gradient: np.ndarray, penalty: float) -> float:
    off = np.where(weights == 0, np.abs(gradient) - penalty, np.abs(gradient + penalty * np.sign(weights)))
    return float(off.max())


def _working_set(weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The features in use, and those nearest to entering."""
    in_use = weights.any(axis=1)
    size = max(_FIRST_WORKING_SET, int(1.3 * in_use.sum()))
    return np.sort(np.argsort(-np.where(in_use, np.inf, np.abs(gradient).max(axis=1)), kind="stable")[:size])


def _needless_level(weights: np.ndarray) -> np.ndarray:
    """Moving a feature's weights alike leaves the loss as it is, and the penalty is least about their median.

    The gradient would take thousands of steps to get there, since only the penalty pulls that way.
    """
    ordered, n_classes = np.sort(weights, axis=1), weights.shape[1]
    return np.clip(0, ordered[:, (n_classes - 1) // 2], ordered[:, n_classes // 2])[:, None]


def _descend(
    sweeper: Any,
    energy: np.ndarray,
    loss: _LogLoss,
    weights: np.ndarray,
    penalty: float,
    curvature: float,
    aim: float,
    most_steps: int,
) -> tuple[np.ndarray, float, int]:
    """FISTA with restarts. Logits are carried along, so a step costs one pass over the features."""
    logits = sweeper.logits(weights)
    ahead, logits_ahead, momentum = weights, logits, 1.0
    for step in range(1, most_steps + 1):
        slope = loss.slope(logits_ahead)
        curvature *= 0.9
        while True:
            proposal, logit_move = sweeper.step(slope, ahead, 1 / (curvature * energy), penalty)
            move = proposal - ahead
            new_slope = loss.slope(logits_ahead + logit_move)
            # Compares slopes, since differences between losses drown in single precision.
            if not np.vdot(new_slope - slope, logit_move) > curvature * np.vdot(move * energy[:, None], move):
                break
            curvature *= 2
        progress = proposal - weights
        if np.vdot(move * energy[:, None], progress) < 0:
            momentum = 1.0
        next_momentum = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        carry, momentum = (momentum - 1) / next_momentum, next_momentum
        new_logits = logits_ahead + logit_move
        ahead, logits_ahead = proposal + carry * progress, new_logits + carry * (new_logits - logits)
        weights, logits = proposal, new_logits
        if step % _STEPS_PER_CHECK == 0:
            level = _needless_level(weights)
            weights, ahead = weights - level, ahead - level
            logits, logits_ahead = sweeper.logits(weights), sweeper.logits(ahead)  # sheds rounding error
            if step >= _STEPS_PER_ROUND or _violation(weights, sweeper.gradient(loss.slope(logits)), penalty) <= aim:
                break
    return weights, curvature, step
