"""Makes unequal classes count equally in training."""

import numpy as np


def balancing_weights(labels: np.ndarray, method: str, rng: np.random.Generator) -> np.ndarray | None:
    """A weight per sample, for one label set or for many along a first axis. None stands for all ones.

    `weights` gives each class the same total, with mean 1. `undersample` gives 1 to as many samples of each
    class as the smallest has, and 0 to the rest.
    """
    if method == "none" or not labels.size:
        return None
    classes = np.flatnonzero(np.bincount(labels.ravel()))
    members = labels == classes.reshape(-1, *[1] * labels.ndim)
    counts = np.count_nonzero(members, axis=-1, keepdims=True)
    if counts.min() == counts.max():
        return None
    if method == "weights":
        return labels.shape[-1] / (len(classes) * (members * counts).sum(axis=0))
    order = rng.permutation(labels.shape[-1])
    shuffled, weights = members[..., order], np.empty(labels.shape)
    weights[..., order] = (shuffled & (shuffled.cumsum(axis=-1) <= counts.min(axis=0))).any(axis=0)
    return weights
