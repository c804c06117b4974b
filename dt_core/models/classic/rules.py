"""Fitted linear models as plain arrays, on features or on a kernel."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from dt_core.machine import row_blocks
from dt_core.models.estimator import Estimator, Examples, Fitted, Prediction, TrainingData, softmax, two_class_scores
from dt_core.models.fold import Fold
from dt_core.splits.targets import Target

MAX_KERNEL_BYTES = 4 * 2**30


@dataclass(eq=False)
class LinearRule(Fitted):
    """Decision values are x @ weights + intercept; `link` says how they become a score per class.

    identity: as they are. softmax: probabilities. pairs: votes, from a column per pair of classes.
    value: the prediction itself, in regression.
    pearson, spearman: as they are, after each sample is normalised for correlation.
    """

    weights: np.ndarray  # features × columns
    intercept: np.ndarray
    link: str
    warnings: tuple[str, ...] = ()

    def apply(self, matrix: np.ndarray) -> Prediction:
        return linked(self._decision(matrix), self.link)

    def predict(self, fold: Fold, rows: np.ndarray) -> Prediction:
        return linked(self.decision(fold, rows), self.link)

    def decision(self, fold: Fold, rows: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(rows), fold.n_features)
        decisions = [self._decision(fold.matrix(rows[block], self.weights.dtype.type)) for block in blocks]
        return np.concatenate(decisions)

    def standalone(self, fold: Fold) -> LinearRule:
        return self

    def _decision(self, matrix: np.ndarray) -> np.ndarray:
        if self.link in ("pearson", "spearman"):
            matrix = unit_rows(matrix, self.link)
        return matrix @ self.weights + self.intercept


@dataclass(eq=False)
class KernelRule(Fitted):
    """Weights given as a combination of training rows. Each column of `dual` sums to zero."""

    rows: np.ndarray
    dual: np.ndarray  # training rows × columns
    intercept: np.ndarray
    link: str
    kernel_dtype: type
    warnings: tuple[str, ...] = ()

    def predict(self, fold: Fold, rows: np.ndarray) -> Prediction:
        return linked(self.decision(fold, rows), self.link)

    def standalone(self, fold: Fold) -> LinearRule:
        blocks = row_blocks(len(self.rows), fold.n_features)
        weights = np.zeros((fold.n_features, self.dual.shape[1]))
        for block in blocks:
            weights += fold.matrix(self.rows[block]).T @ self.dual[block]
        anchors = self.rows[:32]  # the kernel has its own origin, which shifts the intercept
        intercept = (self.decision(fold, anchors) - fold.matrix(anchors) @ weights).mean(axis=0)
        return LinearRule(weights, intercept, self.link, self.warnings)

    def decision(self, fold: Fold, rows: np.ndarray) -> np.ndarray:
        dual: np.ndarray = self.dual.astype(self.kernel_dtype, copy=False)
        blocks = row_blocks(len(rows), len(self.rows))
        products = [fold.kernel(rows[block], self.rows, self.kernel_dtype) @ dual for block in blocks]
        return np.concatenate(products) + self.intercept


class StackEstimator(Estimator):
    """A linear model that can be fitted to many small problems at once, as a map needs."""

    is_linear = True

    @abstractmethod
    def fit_stack(self, stack: np.ndarray, train: Examples, target: Target) -> LinearRule:
        """`stack` is ... × the training samples × features, and is overwritten. A map sorts them by class."""


class CentredKernel:
    """The training samples' dot products about their weighted mean, in double precision."""

    def __init__(self, fold: Fold, rows: np.ndarray, weights: np.ndarray) -> None:
        self._fold, self._rows, self.shares = fold, rows, weights / weights.sum()
        products = fold.kernel(rows, rows, np.float64)
        self._means = products @ self.shares
        self.products = self._centred(products)

    def of_others(self, rows: np.ndarray) -> np.ndarray:
        """Those rows × the training samples, about the same mean."""
        return self._centred(self._fold.kernel(rows, self._rows, np.float64))

    def _centred(self, products: np.ndarray) -> np.ndarray:
        products -= self._means
        products -= (products @ self.shares)[:, None]
        return products

    def plus_diagonal(self, ridge: float | np.ndarray) -> np.ndarray:
        """In place, since a kernel may be large."""
        self.products[np.diag_indices_from(self.products)] += ridge
        return self.products

    def rule(self, dual: np.ndarray, at_mean: np.ndarray, link: str, warnings: tuple[str, ...] = ()) -> KernelRule:
        """From coefficients of the centred samples, and the decision values at their mean."""
        dual = dual - self.shares[:, None] * dual.sum(axis=0)
        return KernelRule(self._rows, dual, at_mean - self._means @ dual, link, np.float64, warnings)


def linked(decision: np.ndarray, link: str) -> Prediction:
    """The last axis of `decision` is a rule's columns."""
    decision = decision.astype(float, copy=False)
    if link == "value":
        return Prediction(decision[..., 0], decision[..., :0])
    if link == "softmax":
        return Prediction(decision.argmax(axis=-1), softmax(decision), are_probabilities=True)
    if decision.shape[-1] == 1:
        return Prediction((decision[..., 0] > 0).astype(np.intp), two_class_scores(decision))
    if decision.shape[-1] == 2 and link in ("pearson", "spearman"):
        decision = decision - decision[..., ::-1]  # one class's correlation alone would depend on which is named second
    scores = _votes(decision) if link == "pairs" else decision
    return Prediction(scores.argmax(axis=-1), scores)


def one_against_rest(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Targets of ±1 along a new last axis. Two classes need only the second's."""
    return 2.0 * (labels[..., None] == np.arange(1 if n_classes == 2 else 0, n_classes)) - 1


def by_label_set(decision: np.ndarray, n_sets: int) -> np.ndarray:
    """From ... × samples × (label sets × columns) to ... × label sets × samples × columns."""
    return decision.reshape(*decision.shape[:-1], n_sets, -1).swapaxes(-3, -2)


def label_set_predictions(rule: LinearRule | KernelRule, data: TrainingData, rows: np.ndarray) -> Prediction | None:
    """From a rule with every label set's columns. None if a fit did not converge: one at a time, those are counted."""
    if rule.warnings:
        return None
    return linked(by_label_set(rule.decision(data.fold, rows), len(data.train.labels)), rule.link)


def class_pairs(n_classes: int) -> np.ndarray:
    return np.array(list(combinations(range(n_classes), 2)))


def _votes(decision: np.ndarray) -> np.ndarray:
    """Pairs won, plus a confidence within ±1/3 that only breaks ties: scikit-learn's `ovr` values."""
    n_classes = round((1 + np.sqrt(1 + 8 * decision.shape[-1])) / 2)
    first, second = class_pairs(n_classes).T
    table = np.zeros((*decision.shape[:-1], n_classes, n_classes))
    table[..., second, first], table[..., first, second] = decision, -decision
    confidence = table.sum(axis=-1)
    return (table > 0).sum(axis=-1) + confidence / (3 * (np.abs(confidence) + 1))


def unit_rows(matrix: np.ndarray, method: str) -> np.ndarray:
    """Rows whose dot products are correlations."""
    if method == "spearman":
        matrix = pd.DataFrame(matrix).rank(axis=1).to_numpy()
    centred = matrix - matrix.mean(axis=-1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return centred / np.where(lengths > 0, lengths, 1)
