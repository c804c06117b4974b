"""Activation patterns (Haufe et al. 2014): what the data looks like when a model's score is high.

Weights cannot be read that way, since a feature may get a large one only to cancel noise in another.
"""

from typing import Any

import numpy as np

from dt_core.machine import row_blocks
from dt_core.models.classic.rules import LinearRule, class_pairs
from dt_core.models.estimator import two_class_scores
from dt_core.splits.targets import Target


def class_weights(model: Any, target: Target) -> np.ndarray:
    """Features × classes, each class against the others, from a LinearRule or a scikit-learn model."""
    if isinstance(model, LinearRule):
        weights, by_pairs = model.weights, model.link == "pairs"
    else:
        weights, by_pairs = np.atleast_2d(model.coef_).T, target.n_outputs > 2 and hasattr(model, "support_")
        weights = -weights if by_pairs else weights  # libsvm's values favour a pair's first class
    if not target.is_categorical:
        return weights
    if by_pairs:
        first, second = np.eye(target.n_outputs)[class_pairs(target.n_outputs).T]
        return weights @ (second - first)
    weights = two_class_scores(weights)
    return weights - weights.mean(axis=1, keepdims=True)


def haufe_patterns(matrix: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Features × classes: the change in each feature, in its own unit, per standard deviation of each score.

    This is the covariance of the features as loaded with the scores, so no step has to be inverted.
    """
    scores = scores - scores.mean(axis=0)
    spread = scores.std(axis=0)
    scores = scores / np.where(spread > 0, spread, np.nan)
    patterns = np.empty((matrix.shape[1], scores.shape[1]))
    for block in row_blocks(matrix.shape[1], len(rows)):
        values = matrix[rows, block].astype(float)
        known = ~np.isnan(values)  # an imputed value is the mean, and adds nothing
        values[~known] = 0
        values -= known * (values.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
        patterns[block] = values.T @ scores / len(rows)
    return patterns
