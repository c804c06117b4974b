"""From the folds of an iteration to one value per metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dt_core.stats import metrics

METRICS = ("balanced_accuracy", "accuracy", "auc")


@dataclass(frozen=True, eq=False)
class Tested:
    """One fold's test samples, optionally under several label sets (a leading axis)."""

    true: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray

    def only(self, keep: np.ndarray) -> "Tested":
        return Tested(self.true[..., keep], self.predicted[..., keep], self.scores[..., keep, :])


def iteration_score(metric: str, folds: Sequence[Tested]) -> np.ndarray:
    """Counts are pooled. AUC is averaged instead, since different fits' scores share no scale."""
    if metric == "auc":
        return metrics.mean_where_defined(np.array([metrics.auc(fold.true, fold.scores) for fold in folds]))
    true = np.concatenate([fold.true for fold in folds], axis=-1)
    predicted = np.concatenate([fold.predicted for fold in folds], axis=-1)
    if metric == "accuracy":
        return metrics.accuracy(true, predicted)
    return metrics.balanced_accuracy(true, predicted, folds[0].scores.shape[-1])


def chance_level(metric: str, true: np.ndarray, n_classes: int) -> float:
    """What the best guess that ignores the data would score."""
    if metric == "accuracy":
        return float(metrics.ratio(np.bincount(true, minlength=1).max(), len(true)))
    return 0.5 if metric == "auc" else 1 / n_classes
