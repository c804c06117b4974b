"""Sparse multinomial logistic regression (Krishnapuram et al. 2005).

Minimise the summed multinomial log-loss plus lm / 2 times the L1 norm of all weights: one weight vector per
class, the bias being a feature of ones. Solved by accelerated proximal gradient on a working set of
features, until no weight's optimality condition is off by more than `tol` times lm / 2.
"""

import threading
from dataclasses import dataclass

import numpy as np

from dt_core.learner import Learner, Lesson
from dt_core.linear.rules import LinearRule
from dt_core.machine import row_blocks

_FIRST_WORKING_SET = 256
_STEPS_PER_ROUND = 300
_STEPS_PER_CHECK = 10


@dataclass(frozen=True)
class Smlr(Learner):
    lm: float = 0.1
    tol: float = 0.01
    max_iter: int = 100_000

    is_linear = True

    def fit(self, lesson: Lesson) -> LinearRule:
        train, fold = lesson.train, lesson.fold
        features = np.ones((fold.n_features + 1, len(train.rows)), np.float32)
        for block in row_blocks(len(train.rows), fold.n_features // 16):
            features[:-1, block] = fold.matrix(train.rows[block], np.float32).T
        loss = _LogLoss(train.labels, train.weights, lesson.n_classes)
        weights, converged = self._solve(features, loss, lesson.cancelled)
        warnings = () if converged else ("SMLR did not converge. Standardise the data, or raise lm or max_iter.",)
        return LinearRule(weights[:, :-1].T.copy(), weights[:, -1], "softmax", warnings)

    def _solve(self, features: np.ndarray, loss: "_LogLoss", cancelled: threading.Event) -> tuple[np.ndarray, bool]:
        """Weights as classes × features, for `features` as features × samples."""
        penalty = self.lm / 2
        weights = np.zeros((loss.n_classes, len(features)), np.float32)
        logits = np.zeros((loss.n_classes, features.shape[1]), np.float32)
        curvature, steps_left = 1.0, self.max_iter
        while steps_left > 0 and not cancelled.is_set():
            gradient = loss.slope(logits) @ features.T
            worst = _violation(weights, gradient, penalty)
            if worst <= self.tol * penalty:
                return weights, True
            working = _working_set(weights, gradient)
            part = features if len(working) == len(features) else features[working]
            aim = max(0.1 * worst, 0.7 * self.tol * penalty)
            weights[:, working], curvature, steps = _descend(
                part, loss, weights[:, working], penalty, curvature, aim, steps_left
            )
            logits = weights[:, working] @ part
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
    in_use = weights.any(axis=0)
    size = max(_FIRST_WORKING_SET, int(1.3 * in_use.sum()))
    return np.sort(np.argsort(-np.where(in_use, np.inf, np.abs(gradient).max(axis=0)), kind="stable")[:size])


def _descend(
    features: np.ndarray,
    loss: _LogLoss,
    weights: np.ndarray,
    penalty: float,
    curvature: float,
    aim: float,
    most_steps: int,
) -> tuple[np.ndarray, float, int]:
    """FISTA with restarts. Logits are carried along, so a step costs two products."""
    energy = np.maximum(np.vecdot(features, features), np.float32(1e-30))  # gives each feature its own step
    logits = weights @ features
    ahead, logits_ahead, momentum = weights, logits, 1.0
    for step in range(1, most_steps + 1):
        slope = loss.slope(logits_ahead)
        gradient = slope @ features.T
        curvature *= 0.9
        while True:
            rate = 1 / (curvature * energy)
            proposal = ahead - rate * gradient
            proposal -= np.clip(proposal, -penalty * rate, penalty * rate)
            move = proposal - ahead
            logit_move = move @ features
            new_slope = loss.slope(logits_ahead + logit_move)
            # Compares slopes, since differences between losses drown in single precision.
            if not np.vdot(new_slope - slope, logit_move) > curvature * np.vdot(move * energy, move):
                break
            curvature *= 2
        progress = proposal - weights
        if np.vdot(move * energy, progress) < 0:
            momentum = 1.0
        next_momentum = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        carry, momentum = (momentum - 1) / next_momentum, next_momentum
        new_logits = logits_ahead + logit_move
        ahead, logits_ahead = proposal + carry * progress, new_logits + carry * (new_logits - logits)
        weights, logits = proposal, new_logits
        if step % _STEPS_PER_CHECK == 0:
            logits, logits_ahead = weights @ features, ahead @ features  # sheds rounding error
            if step >= _STEPS_PER_ROUND or _violation(weights, loss.slope(logits) @ features.T, penalty) <= aim:
                break
    return weights, curvature, step
