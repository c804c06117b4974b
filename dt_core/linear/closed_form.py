"""Classic models that need one linear solve or less: ridge, shrinkage LDA and correlation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.learner import Examples, Lesson, Prediction
from dt_core.linear.rules import (
    CentredKernel,
    KernelRule,
    LinearRule,
    StackLearner,
    by_label_set,
    label_set_predictions,
    linked,
    one_against_rest,
    unit_rows,
)


@dataclass(frozen=True)
class Ridge(StackLearner):
    """Minimise |targets - Xw - b|² + alpha |w|², with targets of ±1 for classes, as in scikit-learn."""

    alpha: float = 1.0

    shares_work = True

    def fit(self, lesson: Lesson) -> LinearRule | KernelRule:
        train, fold = lesson.train, lesson.fold
        if fold.n_features <= len(train.rows):
            return self.fit_stack(fold.matrix(train.rows), train, lesson.n_classes)
        targets, weights, link = ridge_targets(train, lesson.n_classes)
        kernel = CentredKernel(fold, train.rows, weights)
        mean = kernel.shares @ targets
        return kernel.rule(np.linalg.solve(kernel.plus_diagonal(self.alpha / weights), targets - mean), mean, link)

    def predict_label_sets(self, lesson: Lesson, rows: np.ndarray) -> Prediction | None:
        if lesson.train.weights is not None:
            return None  # each label set would weight the rows in its own way
        train, fold = lesson.train, lesson.fold
        targets, weights, link = ridge_targets(train, lesson.n_classes)
        if fold.n_features <= len(train.rows) or targets.shape[1] <= len(rows):
            return label_set_predictions(self.fit(lesson), lesson, rows)
        # There are fewer test samples than columns, so solve for how much each target moves each prediction.
        kernel, mean = CentredKernel(fold, train.rows, weights), targets.mean(axis=0)
        influence = np.linalg.solve(kernel.plus_diagonal(self.alpha), kernel.of_others(rows).T).T
        decisions = influence @ targets + (1 - influence.sum(axis=1, keepdims=True)) * mean
        return linked(by_label_set(decisions, len(train.labels)), link)

    def fit_stack(self, stack: np.ndarray, train: Examples, n_classes: int) -> LinearRule:
        targets, weights, link = ridge_targets(train, n_classes)
        shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
        centre, mean = shares @ stack, shares @ targets
        stack -= centre[..., None, :]
        stack *= root
        ridge = np.full(centre.shape, float(self.alpha))
        solution = _solve_covariance(stack, ridge, stack.mT @ (root * (targets - mean)))
        return LinearRule(solution, mean - np.vecmat(centre, solution), link)


def ridge_targets(train: Examples, n_classes: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Targets, with every label set's columns side by side; weights; and the link."""
    labels = np.atleast_2d(train.labels).T
    weights = np.ones(len(labels)) if train.weights is None else train.weights
    if not n_classes:
        return np.ascontiguousarray(labels), weights, "value"
    return one_against_rest(labels, n_classes).reshape(len(labels), -1), weights, "identity"


@dataclass(frozen=True)
class Lda(StackLearner):
    """scikit-learn's `lsqr` LDA: each class's covariance is shrunk, then they are averaged by prior.

    That average is a diagonal plus R'R, with a row of R per sample, so wide data never forms it.
    """

    shrinkage: float | str = "auto"

    def fit(self, lesson: Lesson) -> LinearRule:
        train = lesson.train.by_class()
        return self.fit_stack(lesson.fold.matrix(train.rows), train, lesson.n_classes)

    def fit_stack(self, stack: np.ndarray, train: Examples, n_classes: int) -> LinearRule:
        """The stack becomes R."""
        priors = np.bincount(train.labels, train.weights)
        priors = priors / priors.sum()
        means, diagonal = np.empty((n_classes, *stack[..., 0, :].shape)), np.zeros(stack[..., 0, :].shape)
        for label, members in enumerate(_by_class(stack, train)):
            means[label] = members.mean(axis=-2)
            members -= means[label, ..., None, :]
            amount, target = _shrink(members, means[label], self.shrinkage)
            diagonal += priors[label] * amount * target
            members *= np.sqrt(priors[label] * (1 - amount) / members.shape[-2])[..., None]
        centre = np.tensordot(np.bincount(train.labels) / len(train.labels), means, 1)  # moves every score alike
        means = np.moveaxis(means - centre, 0, -1)
        weights = _solve_covariance(stack, diagonal, means)
        intercept = np.log(priors) - np.vecdot(means.mT, weights.mT) / 2 - np.vecmat(centre, weights)
        return LinearRule(weights, intercept, "softmax")


def _by_class(stack: np.ndarray, train: Examples) -> list[np.ndarray]:
    return np.split(stack, np.cumsum(np.bincount(train.labels))[:-1], axis=-2)


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...ij->...j", matrix, matrix)


def _shrink(residuals: np.ndarray, mean: np.ndarray, shrinkage: float | str) -> tuple[np.ndarray, np.ndarray]:
    """How far to shrink one class's covariance, and toward which diagonal."""
    variances = _column_squares(residuals) / residuals.shape[-2]
    if not isinstance(shrinkage, str):
        return np.array([shrinkage]), variances.mean(axis=-1, keepdims=True)
    varies = variances > (1e-13 * mean) ** 2
    scales = np.where(varies, variances, 1.0)
    amount = _ledoit_wolf(residuals / np.sqrt(scales)[..., None, :])
    return amount[..., None], varies.mean(axis=-1, keepdims=True) * scales


def _ledoit_wolf(centred: np.ndarray) -> np.ndarray:
    """The shrinkage of Ledoit & Wolf 2004, from whichever Gram matrix is smaller."""
    n_samples, n_features = centred.shape[-2:]
    lengths = _column_squares(centred.mT)
    gram = centred @ centred.mT if n_samples < n_features else centred.mT @ centred
    squared_norm = _column_squares(gram).sum(axis=-1) / n_samples**2
    distance = squared_norm - (lengths.sum(axis=-1) / n_samples) ** 2 / n_features
    noise = (np.vecdot(lengths, lengths) / n_samples - squared_norm) / n_samples
    return np.asarray(np.clip(noise / np.where((distance > 0) & (n_features > 1), distance, np.inf), 0, 1))


def _solve_covariance(rows: np.ndarray, diagonal: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(diag(diagonal) + rows'rows)⁻¹ targets. Overwrites `rows`."""
    unshrunk = (diagonal <= 1e-12 * _column_squares(rows)).any(axis=-1)
    if unshrunk.all():
        # As with two samples in each class: take the least-squares answer.
        inverse = np.linalg.pinv(rows, rtol=1e-8)
        return inverse @ (inverse.mT @ targets)
    if unshrunk.any():
        return np.array(list(map(_solve_covariance, rows, diagonal, targets)))
    root = np.sqrt(diagonal)[..., None]
    rows /= root.mT
    targets = targets / root
    n_samples, n_features = rows.shape[-2:]
    if n_samples >= n_features:
        return np.linalg.solve(rows.mT @ rows + np.eye(n_features), targets) / root
    return (targets - rows.mT @ np.linalg.solve(rows @ rows.mT + np.eye(n_samples), rows @ targets)) / root


@dataclass(frozen=True)
class Correlation(StackLearner):
    """The class whose mean pattern correlates best with the sample."""

    method: str = "pearson"

    is_linear = False  # each sample is normalised first

    def check(self, layout: Layout, n_classes: int) -> list[tuple[str, str, int]]:
        if layout.n_features < 3:
            raise InputError(f"correlation needs 3 or more features, but the data has {layout.n_features}.")
        return []

    def fit(self, lesson: Lesson) -> LinearRule:
        train = lesson.train
        return self._rule(lesson.fold.matrix(train.rows[train.labels == label]) for label in range(lesson.n_classes))

    def fit_stack(self, stack: np.ndarray, train: Examples, n_classes: int) -> LinearRule:
        return self._rule(_by_class(stack, train))

    def _rule(self, classes: Iterable[np.ndarray]) -> LinearRule:
        means = np.stack([members.mean(axis=-2) for members in classes], axis=-2)
        return LinearRule(unit_rows(means, self.method).mT, np.zeros(means.shape[:-1]), self.method)
