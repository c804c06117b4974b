"""Scores of predictions. What is undefined is NaN, never 0.

Labels are (..., samples) and scores (..., samples, classes), so that many label sets are scored at once.
"""

import numpy as np


def accuracy(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio((true == predicted).sum(axis=-1), true.shape[-1])


def balanced_accuracy(true: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """The mean recall; undefined if a class was not tested."""
    members = true[..., None, :] == np.arange(n_classes)[:, None]
    return ratio((members & (true == predicted)[..., None, :]).sum(axis=-1), members.sum(axis=-1)).mean(axis=-1)


def auc(true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each class against the rest, averaged over classes; undefined if a class was not tested."""
    first = int(scores.shape[-1] == 2)  # two classes mirror each other
    members = true[..., None, :] == np.arange(first, scores.shape[-1])[:, None]
    n_members = members.sum(axis=-1)
    wins = _rank_sums(scores[..., first:].swapaxes(-1, -2), members) - n_members * (n_members - 1) / 2
    return ratio(wins, n_members * (true.shape[-1] - n_members)).mean(axis=-1)


def r2(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    total = (_centred(true) ** 2).sum(axis=-1)
    return 1 - ratio(((true - predicted) ** 2).sum(axis=-1), np.where(total > 0, total, np.nan))


def mae(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(np.abs(true - predicted).sum(axis=-1), true.shape[-1])


def pearson_r(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    true, predicted = _centred(true), _centred(predicted)
    return ratio(np.vecdot(true, predicted), np.sqrt(np.vecdot(true, true) * np.vecdot(predicted, predicted)))


def _centred(values: np.ndarray) -> np.ndarray:
    """Exactly zero where nothing varies."""
    values = values - values[..., :1]
    return values - ratio(values.sum(axis=-1, keepdims=True), values.shape[-1])


def log_loss(true: np.ndarray, probabilities: np.ndarray) -> float:
    chosen = probabilities[np.arange(len(true)), true]
    return float(-np.log(np.maximum(chosen, np.finfo(float).eps)).mean())


def ratio(numerator: np.ndarray, denominator: np.ndarray | int) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(numerator, denominator)


def mean_where_defined(values: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def _rank_sums(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The members' summed ranks from 0 along the last axis, ties sharing their mean.

    Membership rides in each value's last bit, since sorting values is several times faster than ordering them.
    """
    ranks = np.arange(values.shape[-1])

    def in_order(marks: np.ndarray) -> np.ndarray:
        floats = np.clip(values, -1e300, 1e300, dtype=float, order="C")
        floats += 0.0  # ends -0.0
        bits = floats.view(np.int64)
        bits &= ~1
        bits |= marks
        floats.sort(axis=-1)
        return bits

    bits = in_order(members)
    sums = np.einsum("...i,i->...", bits & 1, ranks)
    flat = bits.ravel()  # a tie found across two rows only costs the second sort
    if not (flat[1:] ^ flat[:-1] == 1).any():
        return sums
    return (sums + np.einsum("...i,i->...", ~in_order(~members) & 1, ranks)) / 2  # breaks every tie the other way
