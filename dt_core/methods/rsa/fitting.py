"""Candidates that are fitted to the data. Each subject gets one that was fitted without what it is scored on."""

from itertools import combinations_with_replacement

import numpy as np

from dt_core.methods.rsa.distances import pairs_of
from dt_core.methods.rsa.similarity import conditions_in, of_the_others, table_of

_FOLDS = 5


def best_layers(metric: str, rdms: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """For each subject, the layer that fits the others best."""
    scores = table_of(metric, rdms, layers)
    return layers[(scores.sum(axis=0) - scores).argmax(axis=1)]


def weighted(metric: str, rdms: np.ndarray, candidates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Subjects × pairs. A pair's weights, which cannot be negative, come from other conditions and other subjects."""
    from scipy.optimize import nnls

    count, is_centred = conditions_in(rdms), not metric.endswith("cosine")
    targets = of_the_others("pearson_r" if is_centred else "cosine", rdms) if len(rdms) > 1 else rdms
    folds = (rng.permutation(count) % _FOLDS)[np.array(pairs_of(count))]
    columns = (candidates - is_centred * candidates.mean(axis=1, keepdims=True)).T
    columns = columns / np.linalg.norm(columns, axis=0)
    predicted = np.empty_like(rdms)
    for held in combinations_with_replacement(range(_FOLDS), 2):
        tested, trained = np.equal(np.sort(folds, axis=0).T, held).all(axis=1), ~np.isin(folds, held).any(axis=0)
        design = columns[trained] - is_centred * columns[trained].mean(axis=0)
        for own, target in zip(predicted, targets, strict=True):
            own[tested] = columns[tested] @ nnls(design, target[trained])[0]
    return predicted
