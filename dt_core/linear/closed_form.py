"""Classic models that need one linear solve or less: ridge, shrinkage LDA and correlation."""

from dataclasses import dataclass

import numpy as np

from dt_core.data.parts import Layout
from dt_core.errors import InputError
from dt_core.learner import Fitted, Learner, Lesson, Prediction
from dt_core.linear.rules import KernelRule, LinearRule, by_label_set, linked, one_against_rest, unit_rows


@dataclass(frozen=True)
class Ridge(Learner):
    """Minimise |targets - Xw - b|² + alpha |w|², with targets of ±1 for classes, as in scikit-learn."""

    alpha: float = 1.0

    is_linear = True
    shares_work = True

    def fit(self, lesson: Lesson) -> Fitted:
        return self._solve(lesson, _targets(lesson))

    def predict_label_sets(self, lesson: Lesson, rows: np.ndarray) -> Prediction | None:
        if lesson.train.weights is not None:
            return None  # each label set would weight the rows in its own way
        targets = _targets(lesson)
        rule = self._solve(lesson, targets.swapaxes(0, 1).reshape(targets.shape[1], -1))
        return linked(by_label_set(rule.decision(lesson.fold, rows), len(targets)), rule.link)

    def _solve(self, lesson: Lesson, targets: np.ndarray) -> LinearRule | KernelRule:
        train, link = lesson.train, "identity" if lesson.n_classes else "value"
        weights = np.ones(len(targets)) if train.weights is None else train.weights
        shares = weights / weights.sum()
        target_means = shares @ targets
        targets = targets - target_means
        if lesson.fold.n_features > len(targets):
            kernel = lesson.fold.kernel(train.rows, train.rows, np.float64)
            kernel_means = kernel @ shares
            kernel -= kernel_means
            kernel -= (kernel_means - shares @ kernel_means)[:, None]
            kernel[np.diag_indices_from(kernel)] += self.alpha / weights
            dual = np.linalg.solve(kernel, targets)
            dual -= shares[:, None] * dual.sum(axis=0)  # zero but for rounding
            return KernelRule(train.rows, dual, target_means - kernel_means @ dual, link, np.float64)
        matrix = lesson.fold.matrix(train.rows)
        centre, root = shares @ matrix, np.sqrt(weights)[:, None]
        matrix -= centre
        matrix *= root
        solution = np.linalg.solve(matrix.T @ matrix + self.alpha * np.eye(len(centre)), matrix.T @ (root * targets))
        return LinearRule(solution, target_means - centre @ solution, link)


def _targets(lesson: Lesson) -> np.ndarray:
    labels = lesson.train.labels
    return one_against_rest(labels, lesson.n_classes) if lesson.n_classes else labels[..., None]


@dataclass(frozen=True)
class Lda(Learner):
    """scikit-learn's `lsqr` LDA: each class's covariance is shrunk, then they are averaged by prior.

    That average is a diagonal plus R'R, with a row of R per sample, so wide data never forms it.
    """

    shrinkage: float | str = "auto"

    is_linear = True

    def fit(self, lesson: Lesson) -> LinearRule:
        train = lesson.train
        order = np.argsort(train.labels, kind="stable")
        residuals = lesson.fold.matrix(train.rows[order])
        centre = residuals.mean(axis=0)  # moves every class's score alike
        priors = np.bincount(train.labels, train.weights)
        priors = priors / priors.sum()
        means, diagonal = np.empty((len(priors), len(centre))), np.zeros(len(centre))
        for label, members in enumerate(np.split(residuals, np.cumsum(np.bincount(train.labels))[:-1])):
            means[label] = members.mean(axis=0)
            members -= means[label]
            amount, target = self._shrink(members, means[label])
            diagonal += priors[label] * amount * target
            members *= np.sqrt(priors[label] * (1 - amount) / len(members))
        means -= centre
        weights = _solve_covariance(residuals, diagonal, means.T)
        intercept = np.log(priors) - np.vecdot(means, weights.T) / 2 - centre @ weights
        return LinearRule(weights, intercept, "softmax")

    def _shrink(self, residuals: np.ndarray, mean: np.ndarray) -> tuple[float, np.ndarray]:
        """How far to shrink one class's covariance, and toward which diagonal."""
        variances = np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
        if not isinstance(self.shrinkage, str):
            return self.shrinkage, np.full(len(variances), variances.mean())
        varies = variances > (1e-13 * mean) ** 2
        scales = np.where(varies, variances, 1.0)
        return _ledoit_wolf(residuals / np.sqrt(scales)), varies.mean() * scales


def _ledoit_wolf(centred: np.ndarray) -> float:
    """The shrinkage of Ledoit & Wolf 2004, from whichever Gram matrix is smaller."""
    n_samples, n_features = centred.shape
    lengths = np.vecdot(centred, centred)
    gram = centred @ centred.T if n_samples < n_features else centred.T @ centred
    squared_norm = np.vdot(gram, gram) / n_samples**2
    distance = squared_norm - (lengths.sum() / n_samples) ** 2 / n_features
    noise = (lengths @ lengths / n_samples - squared_norm) / n_samples
    return float(np.clip(noise / distance, 0, 1)) if n_features > 1 and distance > 0 else 0.0


def _solve_covariance(rows: np.ndarray, diagonal: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(diag(diagonal) + rows'rows)⁻¹ targets. Overwrites `rows`."""
    if (diagonal <= 1e-10 * np.einsum("ij,ij->j", rows, rows)).any():
        # Nothing was shrunk, as with two samples in each class: take the least-squares answer.
        inverse = np.linalg.pinv(rows, rtol=1e-8)
        return inverse @ (inverse.T @ targets)
    root = np.sqrt(diagonal)[:, None]
    rows /= root.T
    targets = targets / root
    if len(rows) >= rows.shape[1]:
        return np.linalg.solve(rows.T @ rows + np.eye(len(root)), targets) / root
    return (targets - rows.T @ np.linalg.solve(rows @ rows.T + np.eye(len(rows)), rows @ targets)) / root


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
