"""Tests of scores: against permutations, across subjects, and between models. Higher scores are better."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

ALPHA = 0.05
_RESAMPLES = 10_000
_MOST_ENUMERATED_SIGNS = 16
_TIE = 1e-9  # relative; sums in another order must still tie


def permutation_p(observed: float, null: np.ndarray) -> float:
    """(b + 1) / (m + 1), ties counted (Phipson & Smyth 2010). A permutation with no score counts against us."""
    if np.isnan(observed) or not len(null):
        return np.nan
    return (1 + np.count_nonzero(~(null < observed - _TIE * abs(observed)))) / (len(null) + 1)


def maximum_statistic_p(observed: np.ndarray, null_maxima: np.ndarray) -> np.ndarray:
    """`permutation_p` of each place against the best place of each permuted map, which corrects over the map."""
    maxima = np.sort(np.nan_to_num(null_maxima, nan=np.inf))
    reached = len(maxima) - np.searchsorted(maxima, observed - _TIE * np.abs(observed))
    return np.where(np.isnan(observed) | (not len(maxima)), np.nan, (reached + 1) / (len(maxima) + 1))


@dataclass(frozen=True)
class TTest:
    t: float
    df: int
    p: float


def t_test(differences: np.ndarray, *, two_sided: bool = False, test_to_train: float = 0.0) -> TTest:
    """Of a mean above zero. `test_to_train` corrects for splits that share samples (Nadeau & Bengio 2003)."""
    from scipy.special import stdtr

    count = len(differences)
    if count < 2 or np.ptp(differences) <= _TIE * np.abs(differences).max():
        same = two_sided and count >= 2 and not differences.any()
        return TTest(0.0 if same else np.nan, max(count - 1, 0), 1.0 if same else np.nan)
    t = float(differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / count + test_to_train)))
    return TTest(t, count - 1, float(2 * stdtr(count - 1, -abs(t)) if two_sided else stdtr(count - 1, -t)))


def sign_flip_p(differences: np.ndarray, rng: np.random.Generator) -> float:
    count = len(differences)
    if count <= _MOST_ENUMERATED_SIGNS:
        batches: Iterable[np.ndarray] = [np.arange(1, 2**count)[:, None] >> np.arange(count) & 1]
    else:
        batches = (rng.integers(2, size=(_RESAMPLES // 101, count), dtype=bool) for _ in range(101))
    # A flip lowers the sum by twice what it flips.
    reached = np.concatenate([flips @ differences for flips in batches]) <= _TIE * np.abs(differences).max()
    return (1 + np.count_nonzero(reached)) / (len(reached) + 1)


def t_interval(values: np.ndarray, *, test_to_train: float = 0.0) -> tuple[float, float]:
    """The 95% interval of the mean."""
    from scipy.special import stdtrit

    error = np.sqrt(values.var(ddof=1) * (1 / len(values) + test_to_train))
    margin = stdtrit(len(values) - 1, 1 - ALPHA / 2) * error
    return float(values.mean() - margin), float(values.mean() + margin)


def minimum_statistic_p(observed: np.ndarray, nulls: list[np.ndarray]) -> float:
    """The chance that every subject reaches the lowest observed score, if none has the effect."""
    return float(np.prod([permutation_p(observed.min(), null) for null in nulls]))


def prevalence_bound(p: float, n_subjects: int) -> float:
    """The share of the population that has the effect is above this (Allefeld, Görgen & Haynes 2016)."""
    if not p <= ALPHA:
        return np.nan
    return (ALPHA ** (1 / n_subjects) - p ** (1 / n_subjects)) / (1 - p ** (1 / n_subjects))


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def shared_training(count: int) -> float:
    """`test_to_train` for scores that each come from a model of all the others. It about doubles the variance."""
    return 1 / (count - 1)
