"""From the folds of an iteration to one value per metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dt_core.stats import metrics

GROUP = "group"  # the name of the rows across loop values
MEAN_OF_DIRECTIONS = "mean"
_METRIC_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "auc": "area under the ROC curve",
    "r2": "R²",
    "mae": "mean absolute error",
    "pearson_r": "correlation",
    "mse": "mean squared error",
    "log_likelihood": "log-likelihood",
    "rho_a": "rank correlation (rho-a)",
    "spearman": "Spearman correlation",
    "tau_a": "Kendall correlation (tau-a)",
    "cosine": "cosine similarity",
    "whitened_pearson_r": "whitened correlation",
    "whitened_cosine": "whitened cosine similarity",
}
_AVERAGED_OVER_FOLDS = ("auc", "pearson_r")  # different fits' scores share no scale or offset


@dataclass(frozen=True, eq=False)
class Tested:
    """One fold's test samples, optionally under several label sets (a leading axis)."""

    rows: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray  # a last axis of classes, which is empty in regression
    direction: str = ""

    def only(self, mask: np.ndarray) -> Tested:
        keep = mask[self.rows]
        if keep.all():
            return self
        true, predicted, scores = self.true[..., keep], self.predicted[..., keep], self.scores[..., keep, :]
        return replace(self, rows=self.rows[keep], true=true, predicted=predicted, scores=scores)

    def pooled(self, units: np.ndarray | None) -> Tested:
        """One prediction for each unit, from the mean of its scores or values. It stands in its first row."""
        if units is None or not len(self.rows):
            return self
        order = np.argsort(units[self.rows], kind="stable")
        _, starts, counts = np.unique(units[self.rows[order]], return_index=True, return_counts=True)
        scores = np.add.reduceat(self.scores[..., order, :], starts, axis=-2, dtype=float) / counts[:, None]
        if scores.shape[-1]:
            predicted: np.ndarray = scores.argmax(axis=-1)
        else:
            predicted = np.add.reduceat(self.predicted[..., order], starts, axis=-1) / counts
        firsts = order[starts]
        return replace(self, rows=self.rows[firsts], true=self.true[..., firsts], predicted=predicted, scores=scores)


@dataclass(frozen=True, eq=False)
class View:
    """Predictions that are scored together: a row of the summary for each metric."""

    name: str
    group: str  # the name of the rows that sum up it and its like
    mask: np.ndarray  # over the loop value's samples
    direction: str = ""  # a mean of directions comes right after its two
    features: str = ""  # the description of the stimuli that is scored

    def folds(self, tested: Sequence[Tested]) -> list[Tested]:
        return [fold.only(self.mask) for fold in tested if self.direction in (fold.direction, MEAN_OF_DIRECTIONS)]


def view_scores(views: Sequence[View], names: Sequence[str], tested: Sequence[Tested]) -> np.ndarray:
    """Views × metrics (× label sets), for one iteration."""
    scores: list[np.ndarray] = []
    for view in views:
        if view.direction == MEAN_OF_DIRECTIONS:
            scores.append((scores[-2] + scores[-1]) / 2)
        else:
            folds = view.folds(tested)
            scores.append(np.array([iteration_score(metric, folds) for metric in names]))
    return np.array(scores)


def iteration_score(metric: str, folds: Sequence[Tested]) -> np.ndarray:
    if metric in _AVERAGED_OVER_FOLDS:
        values = [
            metrics.auc(fold.true, fold.scores) if metric == "auc" else metrics.pearson_r(fold.true, fold.predicted)
            for fold in folds
        ]
        return metrics.mean_where_defined(np.array(values))
    true = np.concatenate([fold.true for fold in folds], axis=-1)
    predicted = np.concatenate([fold.predicted for fold in folds], axis=-1)
    if metric == "balanced_accuracy":
        return metrics.balanced_accuracy(true, predicted, folds[0].scores.shape[-1])
    return {"accuracy": metrics.accuracy, "r2": metrics.r2, "mae": metrics.mae}[metric](true, predicted)


def why_undefined(metric: str) -> str:
    reasons = {
        "auc": 'it is computed within each fold, and no test set has every class. "kfold" gives larger test sets',
        "pearson_r": 'it is computed within each fold, whose test samples must vary. "kfold" gives larger test sets',
        "balanced_accuracy": "some class was never tested",
    }
    return f"Some {metric} is NA: {reasons.get(metric, 'the tested values do not vary')}."


def metric_name(metric: str) -> str:
    return _METRIC_NAMES.get(metric, metric.replace("_", " "))


def goodness(metric: str, values: np.ndarray) -> np.ndarray:
    """The values, turned so that higher is better."""
    return -values if metric in ("mae", "mse") else values
