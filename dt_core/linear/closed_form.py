"""Classic models that need one linear solve or less: ridge, shrinkage LDA and correlation."""

from dataclasses import dataclass

import numpy as np

from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.learner import Examples, Learner, Lesson, Prediction
from dt_core.linear.rules import KernelRule, LinearRule, by_label_set, linked, one_against_rest, unit_rows


@dataclass(frozen=True)
class Ridge(Learner):
    """Minimise |targets - Xw - b|² + alpha |w|², with targets of ±1 for classes, as in scikit-learn."""

    alpha: float = 1.0

    is_linear = True
    shares_work = True

    def fit(self, lesson: Lesson) -> LinearRule | KernelRule:
        train, fold = lesson.train, lesson.fold
        if fold.n_features <= len(train.rows):
            return ridge_stack(fold.matrix(train.rows), train, lesson.n_classes, self.alpha)
        targets, weights, link = _ridge_problem(train, lesson.n_classes)
        kernel, shares = fold.kernel(train.rows, train.rows, np.float64), weights / weights.sum()
        kernel_means = kernel @ shares
        kernel -= kernel_means
        kernel -= (kernel_means - shares @ kernel_means)[:, None]
        kernel[np.diag_indices_from(kernel)] += self.alpha / weights
        dual = np.linalg.solve(kernel, targets - shares @ targets)
        dual -= shares[:, None] * dual.sum(axis=0)  # zero but for rounding
        return KernelRule(train.rows, dual, shares @ targets - kernel_means @ dual, link, np.float64)

    def predict_label_sets(self, lesson: Lesson, rows: np.ndarray) -> Prediction | None:
        if lesson.train.weights is not None:
            return None  # each label set would weight the rows in its own way
        rule = self.fit(lesson)
        return linked(by_label_set(rule.decision(lesson.fold, rows), len(lesson.train.labels)), rule.link)


def _ridge_problem(train: Examples, n_classes: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Targets, with every label set's columns side by side; weights; and the link."""
    labels = np.atleast_2d(train.labels).T
    targets = one_against_rest(labels, n_classes).reshape(len(labels), -1) if n_classes else labels
    return (
        targets,
        np.ones(len(labels)) if train.weights is None else train.weights,
        "identity" if n_classes else "value",
    )


def ridge_stack(matrix: np.ndarray, train: Examples, n_classes: int, alpha: float) -> LinearRule:
    """For the training samples × features, or a stack of such. Overwrites `matrix`."""
    targets, weights, link = _ridge_problem(train, n_classes)
    shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    centre = shares @ matrix
    matrix -= centre[..., None, :]
    matrix *= root
    solution = _solve_covariance(
        matrix, np.full(centre.shape, float(alpha)), matrix.mT @ (root * (targets - shares @ targets))
    )
    return LinearRule(solution, shares @ targets - np.vecmat(centre, solution), link)


@dataclass(frozen=True)
class Lda(Learner):
    """scikit-learn's `lsqr` LDA: each class's covariance is shrunk, then they are averaged by prior.

    That average is a diagonal plus R'R, with a row of R per sample, so wide data never forms it.
    """

    shrinkage: float | str = "auto"

    is_linear = True

    def fit(self, lesson: Lesson) -> LinearRule:
        order = np.argsort(lesson.train.labels, kind="stable")
        return lda_rule(lesson.fold.matrix(lesson.train.rows[order]), lesson.train, self.shrinkage)


def lda_rule(residuals: np.ndarray, train: Examples, shrinkage: float | str) -> LinearRule:
    """For the training samples, sorted by class, × features; or a stack of such. Overwrites them."""
    centre = residuals.mean(axis=-2)  # moves every class's score alike
    priors = np.bincount(train.labels, train.weights)
    priors = priors / priors.sum()
    means, diagonal = np.empty((*centre.shape, len(priors))), np.zeros(centre.shape)
    for label, members in enumerate(np.split(residuals, np.cumsum(np.bincount(train.labels))[:-1], axis=-2)):
        mean = members.mean(axis=-2)
        members -= mean[..., None, :]
        amount, target = _shrink(members, mean, shrinkage)
        diagonal += priors[label] * amount * target
        members *= np.sqrt(priors[label] * (1 - amount) / members.shape[-2])[..., None]
        means[..., label] = mean - centre
    weights = _solve_covariance(residuals, diagonal, means)
    intercept = np.log(priors) - np.vecdot(means.mT, weights.mT) / 2 - np.vecmat(centre, weights)
    return LinearRule(weights, intercept, "softmax")


def _column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...ij->...j", matrix, matrix)


def _shrink(residuals: np.ndarray, mean: np.ndarray, shrinkage: float | str) -> tuple[np.ndarray, np.ndarray]:
    """How far to shrink one class's covariance, and toward which diagonal."""
    variances = _column_squares(residuals) / residuals.shape[-2]
    if not isinstance(shrinkage, str):
        return np.array([shrinkage]), variances.mean(axis=-1, keepdims=True)
    varies = variances > (1e-13 * mean) ** 2
    scales = np.where(varies, variances, 1.0)
    return _ledoit_wolf(residuals / np.sqrt(scales)[..., None, :])[..., None], varies.mean(
        axis=-1, keepdims=True
    ) * scales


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
class Correlation(Learner):
    """The class whose mean pattern correlates best with the sample."""

    method: str = "pearson"

    def check(self, layout: Layout, n_classes: int) -> list[tuple[str, str, int]]:
        if layout.n_features < 3:
            raise InputError(f"correlation needs 3 or more features, but the data has {layout.n_features}.")
        return []

    def fit(self, lesson: Lesson) -> LinearRule:
        train = lesson.train
        classes = range(lesson.n_classes)
        means = np.array([lesson.fold.matrix(train.rows[train.labels == label]).mean(axis=0) for label in classes])
        return LinearRule(unit_rows(means, self.method).T, np.zeros(lesson.n_classes), self.method)
