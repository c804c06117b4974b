"""scikit-learn's LogisticRegression, by Newton's method with conjugate gradients.

Minimise |W|² / 2 + C sum(weight × log-loss), with a free intercept: one weight vector for two classes, else one each.
Many problems are solved at once, along a leading axis of the samples or of the labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dt_core.learner import Examples, Lesson, Prediction
from dt_core.linear.rules import CentredKernel, KernelRule, LinearRule, StackLearner, label_set_predictions

_MOST_KERNEL_SAMPLES = 5000
_MOST_HALVINGS, _MOST_INNER_STEPS = 30, 200
_LAST_GAIN = 1e-5  # of the objective; a step that promises less is the last. scikit-learn stops sooner


@dataclass(frozen=True)
class Logistic(StackLearner):
    C: float = 1.0
    max_iter: int = 10_000

    shares_work = True

    def fit(self, lesson: Lesson) -> LinearRule | KernelRule:
        train, fold = lesson.train, lesson.fold
        if not len(train.rows) < min(fold.n_features / 2, _MOST_KERNEL_SAMPLES):
            return self.fit_stack(fold.matrix(train.rows), train, lesson.n_classes)
        # The weights lie in the span of the samples, where the kernel's factor gives their coordinates.
        kernel = CentredKernel(fold, train.rows, np.ones(len(train.rows)))
        factor = np.linalg.cholesky(kernel.plus_diagonal(1e-10 * kernel.products.diagonal().mean() or 1.0))
        rule = self.fit_stack(factor.copy(), train, lesson.n_classes)
        return kernel.rule(np.linalg.solve(factor.T, rule.weights), rule.intercept, rule.link, rule.warnings)

    def predict_label_sets(self, lesson: Lesson, rows: np.ndarray) -> Prediction | None:
        return label_set_predictions(self.fit(lesson), lesson, rows)

    def fit_stack(self, stack: np.ndarray, train: Examples, n_classes: int) -> LinearRule:
        centre = stack.mean(axis=-2)
        stack -= centre[..., None, :]
        solution, converged = _minimise(_Objective(stack, train, n_classes, self.C), self.max_iter)
        if n_classes == 2:
            solution = np.concatenate([np.zeros_like(solution), solution], axis=-2)
        columns = solution.reshape(*stack.shape[:-2], -1, solution.shape[-1]).mT  # label sets side by side
        weights, intercept = columns[..., :-1, :], columns[..., -1, :]
        warnings = () if converged else ("Logistic regression did not converge. Scale the data, or raise max_iter.",)
        return LinearRule(weights, intercept - np.vecmat(centre, weights), "softmax", warnings)


class _Objective:
    """Of coefficients as ... × classes × (features, then the intercept). Of two classes, the first's logit stays 0."""

    def __init__(self, stack: np.ndarray, train: Examples, n_classes: int, cost: float) -> None:
        self._stack, self._n_fixed = stack, int(n_classes == 2)
        # The Hessian only steers, so it may use single precision.
        self._rough_stack = stack.astype(np.float32, order="C")
        self._targets = train.labels[..., None, :] == np.arange(self._n_fixed, n_classes)[:, None]
        self._costs = cost * (np.ones(train.labels.shape) if train.weights is None else train.weights)[..., None, :]
        self._penalty = np.append(np.ones(stack.shape[-1]), 0.0)
        squares = np.einsum("...ij,...ij->...j", stack, stack)[..., None, :] / stack.shape[-2]
        self._mean_squares = np.concatenate([squares, np.ones_like(squares[..., :1])], axis=-1)
        problems = np.broadcast_shapes(stack.shape[:-2], train.labels.shape[:-1])
        self.shape = (*problems, n_classes - self._n_fixed, len(self._penalty))

    def value_and_probabilities(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = _logits(coefficients, self._stack)
        top = logits.max(axis=-2, keepdims=True, initial=0 if self._n_fixed else -np.inf)
        odds = np.exp(logits - top)
        total = odds.sum(axis=-2, keepdims=True) + (np.exp(-top) if self._n_fixed else 0)
        losses = np.log(total) + (top - (logits * self._targets).sum(axis=-2, keepdims=True))
        return _dot(losses, self._costs) + _dot(coefficients, self._penalty * coefficients) / 2, odds / total

    def gradient(self, coefficients: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return (
            _through_samples((probabilities - self._targets) * self._costs, self._stack) + self._penalty * coefficients
        )

    def hessian_times(self, probabilities: np.ndarray, direction: np.ndarray) -> np.ndarray:
        change = probabilities * _logits(direction, self._rough_stack)
        change -= probabilities * change.sum(axis=-2, keepdims=True)
        return _through_samples(change * self._costs, self._rough_stack) + self._penalty * direction

    def rough_diagonal(self, probabilities: np.ndarray) -> np.ndarray:
        """Of the Hessian. It spares the conjugate gradients most of the cost of features in different units."""
        curvature = _dot(probabilities * (1 - probabilities), self._costs) / probabilities.shape[-2]
        return self._penalty + np.maximum(curvature, 1e-30) * self._mean_squares


def _logits(coefficients: np.ndarray, stack: np.ndarray) -> np.ndarray:
    return _product(coefficients[..., :-1], stack.mT) + coefficients[..., -1:]


def _through_samples(per_sample: np.ndarray, stack: np.ndarray) -> np.ndarray:
    return np.concatenate([_product(per_sample, stack), per_sample.sum(axis=-1, keepdims=True)], axis=-1)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Label sets that share their samples take one large product, where NumPy would take one for each."""
    left = left.astype(right.dtype, copy=False)
    if right.ndim > 2:
        return left @ right
    rows = left.reshape(-1, len(right))
    # With few rows, BLAS is twice as fast if the large matrix is read in its own order.
    product = rows @ right if right.flags.c_contiguous else np.ascontiguousarray((right.T @ rows.T.copy()).T)
    return product.reshape(*left.shape[:-1], -1)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A number per problem, shaped to broadcast."""
    return np.vecdot(one, other).sum(axis=-1)[..., None, None]


def _minimise(objective: _Objective, most_steps: int) -> tuple[np.ndarray, bool]:
    coefficients = np.zeros(objective.shape)
    value, probabilities = objective.value_and_probabilities(coefficients)
    for _ in range(most_steps):
        gradient = objective.gradient(coefficients, probabilities)
        hessian_times = partial(objective.hessian_times, probabilities)
        step = _newton_step(hessian_times, objective.rough_diagonal(probabilities), gradient, value)
        if not (_dot(gradient, step) > _LAST_GAIN * value).any():
            return coefficients - step, True
        for _ in range(_MOST_HALVINGS):
            tried, probabilities = objective.value_and_probabilities(coefficients - step)
            if not (worse := tried > value * (1 + 1e-10)).any():
                break
            step = np.where(worse, step / 2, step)
        else:
            break
        coefficients, value = coefficients - step, tried
    return coefficients, False


def _newton_step(
    hessian_times: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, gradient: np.ndarray, value: np.ndarray
) -> np.ndarray:
    """By conjugate gradients, solved more exactly as the optimum nears."""
    step, residual, direction = np.zeros_like(gradient), gradient.copy(), gradient / diagonal
    error = _dot(residual, direction)
    aim = np.maximum(error * np.clip(np.sqrt(error / value), 0.01, 0.1), 1e-4 * _LAST_GAIN * value)
    for _ in range(_MOST_INNER_STEPS):
        if not (unsolved := error > aim).any():
            break
        bent = hessian_times(direction)
        length = error / np.where(unsolved, _dot(direction, bent), np.inf)
        step += length * direction
        residual -= length * bent
        scaled = residual / diagonal
        before, error = error, _dot(residual, scaled)
        direction = scaled + error / np.where(unsolved, before, np.inf) * direction
    return step
