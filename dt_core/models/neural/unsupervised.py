"""Trains a network whose output is its own loss."""

import numpy as np

from dt_core.models.estimator import Examples, TrainingData
from dt_core.models.fold import Fold
from dt_core.splits.targets import Continuous

LOSS = "mean_absolute_error"  # from a target of 0, that is the output itself
_CHECKED, _FEWEST_CHECKED = 0.15, 20


def without_labels(fold: Fold, rows: np.ndarray, seed: int, *, validates: bool) -> TrainingData:
    """A share of the rows decides when to stop."""
    rows = np.random.default_rng(seed).permutation(rows)
    count = round(_CHECKED * len(rows)) if validates and len(rows) >= _FEWEST_CHECKED else 0
    train, validation = (Examples(own, np.zeros(len(own))) for own in (rows[count:], rows[:count]))
    return TrainingData(fold, train, validation, Continuous("loss"), seed)
