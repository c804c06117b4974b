"""scikit-learn's LogisticRegression for a stack of small problems, by Newton's method.

Minimise |W|² / 2 + C sum(weight × log-loss), with a free intercept: one weight vector for two classes, else one each.
"""

import numpy as np

from dt_core.learner import Examples, softmax
from dt_core.linear.rules import LinearRule

_MOST_STEPS, _MOST_HALVINGS = 100, 30


def logistic_stack(stack: np.ndarray, train: Examples, n_classes: int, cost: float) -> LinearRule:
    """`stack` is problems × training samples × features."""
    design = np.concatenate([stack, np.ones((*stack.shape[:2], 1))], axis=-1)
    n_fixed, width = int(n_classes == 2), design.shape[-1]  # with two classes, the first's logit stays 0
    n_free = n_classes - n_fixed
    costs = cost * (np.ones(len(train.labels)) if train.weights is None else train.weights)
    targets = np.eye(n_classes)[train.labels]
    penalty = np.append(np.ones(width - 1), 1e-10)[:, None]  # the trace pins the intercepts' common level

    def with_fixed(free: np.ndarray) -> np.ndarray:
        return np.pad(free, [(0, 0), (0, 0), (n_fixed, 0)])

    def evaluate(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = softmax(with_fixed(design @ weights))
        losses = -np.log(np.maximum((probabilities * targets).sum(axis=-1), 1e-300))
        return losses @ costs + (penalty * weights**2).sum(axis=(1, 2)) / 2, probabilities[..., n_fixed:]

    weights, converged = np.zeros((len(stack), width, n_free)), False
    objective, probabilities = evaluate(weights)
    for _ in range(_MOST_STEPS):
        gradient = design.swapaxes(1, 2) @ ((probabilities - targets[:, n_fixed:]) * costs[:, None]) + penalty * weights
        hessian = np.empty((len(stack), width, n_free, width, n_free))
        for first, second in zip(*np.triu_indices(n_free), strict=True):
            curvature = costs * probabilities[..., first] * ((first == second) - probabilities[..., second])
            block = design.swapaxes(1, 2) @ (design * curvature[..., None]) + (first == second) * np.diag(penalty[:, 0])
            hessian[:, :, first, :, second] = hessian[:, :, second, :, first] = block
        size = width * n_free
        step = np.linalg.solve(hessian.reshape(-1, size, size), gradient.reshape(-1, size, 1)).reshape(weights.shape)
        if converged := bool(((gradient * step).sum(axis=(1, 2)) < 1e-10 * objective).all()):
            break
        for _ in range(_MOST_HALVINGS):
            tried, probabilities = evaluate(weights - step)
            if not (worse := tried > objective * (1 + 1e-12)).any():
                break
            step[worse] /= 2
        weights, objective = weights - step, tried
    weights = with_fixed(weights)
    warnings = () if converged else ("Logistic regression did not converge. Scale the data, or lower C.",)
    return LinearRule(weights[:, :-1], weights[:, -1], "softmax", warnings)
