"""Makes unequal classes count equally in training."""

import numpy as np

from dt_core.splits.schemes import draw_from_strata


def undersampled(rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many of `rows` from each class as the smallest has. `labels` is per row."""
    counts = np.bincount(labels)
    return rows[draw_from_strata(labels, np.full(len(counts), counts[counts > 0].min()), rng)]


def class_weights(labels: np.ndarray) -> np.ndarray | None:
    """A weight per sample, with mean 1 and the same total in each class; None if classes are equal."""
    counts = np.bincount(labels)
    present = counts[counts > 0]
    if not len(present) or present.min() == present.max():
        return None
    return len(labels) / (len(present) * counts[labels])
