"""Minimises |W|² / 2 + sum(cost × loss) for many problems at once, by Newton's method with conjugate gradients.

Problems lie along leading axes, of the samples or of the labels. Coefficients are ... × columns × (features, then
the intercept), and decision values ... × columns × samples.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_MOST_HALVINGS, _MOST_INNER_STEPS = 30, 200
_ROUNDING = 1e-28  # of the objective, in a squared gradient


@dataclass(frozen=True, eq=False)
class LocalLoss:
    """A loss at some decision values: per sample, its value and its first and second derivatives."""

    values: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray  # without the terms between columns
    bend: Callable[[np.ndarray], np.ndarray]  # the change in the slopes, for a change in the decision values


@dataclass(frozen=True, eq=False)
class Objective:
    stack: np.ndarray  # ... × samples × features
    loss: Callable[[np.ndarray], LocalLoss]
    costs: np.ndarray  # ... × 1 × samples
    n_columns: int
    intercept_penalty: float


def minimise(objective: Objective, last_gain: float, most_steps: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """Weights as ... × features × columns, with label sets side by side; intercepts; and whether it converged.

    A step that promises less than `last_gain` of the objective is the last.
    """
    search = _Search(objective)
    converged = search.run(last_gain, most_steps)
    columns = search.coefficients.reshape(*objective.stack.shape[:-2], -1, search.coefficients.shape[-1]).mT
    return columns[..., :-1, :], columns[..., -1, :], converged


class _Search:
    def __init__(self, objective: Objective) -> None:
        stack, costs = objective.stack, objective.costs
        self._stack, self._loss, self._costs = stack, objective.loss, costs
        self._rough_stack = stack.astype(np.float32, order="C")  # for the Hessian, which only steers
        self._penalty = np.append(np.ones(stack.shape[-1]), objective.intercept_penalty)
        squares = np.einsum("...ij,...ij->...j", stack, stack)[..., None, :] / stack.shape[-2]
        self._mean_squares = np.concatenate([squares, np.ones_like(squares[..., :1])], axis=-1)
        problems = np.broadcast_shapes(stack.shape[:-2], costs.shape[:-2])
        self.coefficients = np.zeros((*problems, objective.n_columns, len(self._penalty)))

    def run(self, last_gain: float, most_steps: int) -> bool:
        value, local = self._at(self.coefficients)
        for _ in range(most_steps):
            gradient = _through_samples(local.slopes * self._costs, self._stack) + self._penalty * self.coefficients
            step = self._newton_step(local, gradient, value)
            if not (_dot(gradient, step) > last_gain * value).any():
                self.coefficients -= step
                return True
            for _ in range(_MOST_HALVINGS):
                tried, local = self._at(self.coefficients - step)
                if not (worse := tried > value * (1 + 1e-10)).any():
                    break
                step = np.where(worse, step / 2, step)
            else:
                return False
            self.coefficients, value = self.coefficients - step, tried
        return False

    def _at(self, coefficients: np.ndarray) -> tuple[np.ndarray, LocalLoss]:
        local = self._loss(_decisions(coefficients, self._stack))
        return _dot(local.values, self._costs) + _dot(coefficients, self._penalty * coefficients) / 2, local

    def _newton_step(self, local: LocalLoss, gradient: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Solved more exactly as the optimum nears. A rough diagonal evens out features in different units."""
        curvature = _dot(local.curvatures, self._costs) / gradient.shape[-2]
        diagonal = self._penalty + np.maximum(curvature, 1e-30) * self._mean_squares
        step, residual, direction = np.zeros_like(gradient), gradient.copy(), gradient / diagonal
        error = _dot(residual, direction)
        aim = np.maximum(error * np.clip(np.sqrt(error / value), 0.01, 0.1), _ROUNDING * value)
        for _ in range(_MOST_INNER_STEPS):
            if not (unsolved := error > aim).any():
                break
            change = local.bend(_decisions(direction, self._rough_stack)) * self._costs
            bent = _through_samples(change, self._rough_stack) + self._penalty * direction
            along = _dot(direction, bent)
            length = error / np.where(unsolved & (along > 0), along, np.inf)
            step += length * direction
            residual -= length * bent
            scaled = residual / diagonal
            before, error = error, _dot(residual, scaled)
            direction = scaled + error / np.where(unsolved, before, np.inf) * direction
        return step


def _decisions(coefficients: np.ndarray, stack: np.ndarray) -> np.ndarray:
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
