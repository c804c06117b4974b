"""scikit-learn's GaussianNB: within each class, every feature is an independent Gaussian."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dt_core.machine import row_blocks
from dt_core.models.classic.rules import linked
from dt_core.models.estimator import Estimator, Examples, Fitted, Prediction, TrainingData
from dt_core.models.fold import Fold

_SMOOTHING = 1e-9  # the share of the largest variance that is added to each


@dataclass(frozen=True)
class NaiveBayes(Estimator):
    def fit(self, data: TrainingData) -> _Gaussians:
        train = data.train
        matrix = data.fold.matrix(train.rows)
        centre = matrix.mean(axis=0)
        matrix -= centre
        largest = np.einsum("ij,ij->j", matrix, matrix).max() / len(matrix)
        priors, means, variances = class_moments(matrix.T, train, data.target.n_outputs)
        return _Gaussians(priors, centre, means, variances + (_SMOOTHING * largest or 1.0))


def class_moments(centred: np.ndarray, train: Examples, n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Priors; and means and variances as features × classes. Overwrites `centred`, which is features × samples."""
    shares = np.eye(n_classes)[train.labels]
    if train.weights is not None:
        shares *= train.weights[:, None]
    totals = shares.sum(axis=0)
    means = centred @ (shares / totals)
    squares = np.square(centred, out=centred) @ (shares / totals)
    variances = squares - means**2
    # Beside the smoothing, even rounding error would outweigh the other features.
    return totals / totals.sum(), means, np.where(variances > 1e-13 * squares, variances, 0)


@dataclass(eq=False)
class _Gaussians(Fitted):
    priors: np.ndarray
    centre: np.ndarray
    means: np.ndarray  # about the centre
    variances: np.ndarray

    def predict(self, fold: Fold, rows: np.ndarray) -> Prediction:
        return linked(self.decision(fold, rows), "softmax")

    def decision(self, fold: Fold, rows: np.ndarray) -> np.ndarray:
        """The squares are multiplied out, which makes the log-likelihood two products."""
        slopes, bends = self.means / self.variances, -0.5 / self.variances
        constant = np.log(self.priors) - (self.means * slopes + np.log(self.variances)).sum(axis=0) / 2
        decisions = np.empty((len(rows), len(self.priors)))
        for block in row_blocks(len(rows), fold.n_features // 8):
            values = fold.matrix(rows[block])
            values -= self.centre
            decisions[block] = values @ slopes
            decisions[block] += np.square(values, out=values) @ bends
        return decisions + constant

    def standalone(self, fold: Fold) -> Any:
        from sklearn.naive_bayes import GaussianNB

        model = GaussianNB()
        model.classes_, model.class_prior_ = np.arange(len(self.priors)), self.priors
        model.theta_, model.var_, model.n_features_in_ = self.means.T + self.centre, self.variances.T, fold.n_features
        return model
