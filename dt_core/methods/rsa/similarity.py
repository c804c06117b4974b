"""How alike two RDMs are, and the noise ceiling of that measure (Nili et al. 2014; Diedrichsen et al. 2021)."""

import numpy as np

from dt_core.methods.rsa.distances import pairs_of

BY_RANK = ("rho_a", "spearman", "tau_a")


def similarity(metric: str, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Along the last axis. An RDM that does not vary is like nothing."""
    if metric == "tau_a":
        return np.vectorize(_tau_a, signature="(n),(n)->()")(one, other)
    return np.vecdot(embedded(metric, one), embedded(metric, other))


def table_of(metric: str, rdms: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """RDMs × candidates."""
    if metric == "tau_a":
        return similarity(metric, rdms[:, None], candidates)
    return embedded(metric, rdms) @ embedded(metric, candidates).T


def embedded(metric: str, rdms: np.ndarray) -> np.ndarray:
    """Vectors whose dot product is the measure."""
    count = rdms.shape[-1]
    if metric in BY_RANK:
        rdms = ranks(rdms) - (count - 1) / 2
        if metric != "spearman":
            return rdms * np.sqrt(12 / (count**3 - count))
    elif metric.endswith("pearson_r"):
        rdms = np.where(np.ptp(rdms, axis=-1, keepdims=True) > 0, rdms - rdms.mean(axis=-1, keepdims=True), 0)
    if metric.startswith("whitened"):
        rdms = _double_centred(rdms)
    return rdms / np.linalg.norm(rdms, axis=-1, keepdims=True).clip(1e-300)


def ranks(values: np.ndarray) -> np.ndarray:
    """From 0, along the last axis. Ties get their mean rank; only rows that have some pay for that."""
    from scipy.stats import rankdata

    flat = values.reshape(-1, values.shape[-1])
    order, ranked = np.argsort(flat, axis=1), np.empty(flat.shape)
    np.put_along_axis(ranked, order, np.arange(flat.shape[1], dtype=float), axis=1)
    if (is_tied := (np.diff(np.sort(flat, axis=1), axis=1) == 0).any(axis=1)).any():
        ranked[is_tied] = rankdata(flat[is_tied], axis=1) - 1
    return ranked.reshape(values.shape)


def _double_centred(rdms: np.ndarray) -> np.ndarray:
    """Distances that share a condition are correlated. Centring the square matrix undoes that."""
    square = as_square(rdms)
    square -= square.mean(axis=-1, keepdims=True)
    square -= square.mean(axis=-2, keepdims=True)
    return square.reshape(*rdms.shape[:-1], -1)


def conditions_in(rdms: np.ndarray) -> int:
    return round((1 + np.sqrt(1 + 8 * rdms.shape[-1])) / 2)


def as_square(rdms: np.ndarray) -> np.ndarray:
    count = conditions_in(rdms)
    (first, second), square = pairs_of(count), np.zeros((*rdms.shape[:-1], count, count))
    square[..., first, second] = square[..., second, first] = rdms
    return square


def pairs_among(count: int, conditions: np.ndarray) -> np.ndarray:
    """Where an RDM of `count` conditions has the pairs of these, which lie along the last axis in any order."""
    one, other = (conditions[..., side] for side in pairs_of(conditions.shape[-1]))
    low, high = np.minimum(one, other), np.maximum(one, other)
    return low * count - low * (low + 1) // 2 + high - low - 1


def _tau_a(one: np.ndarray, other: np.ndarray) -> float:
    from scipy.stats import kendalltau

    n_pairs = len(one) * (len(one) - 1) / 2
    sizes = [np.unique_counts(values).counts for values in (one, other)]
    untied = np.prod([n_pairs - (each * (each - 1) / 2).sum() for each in sizes])
    return float(kendalltau(one, other, method="asymptotic").statistic * np.sqrt(untied) / n_pairs) if untied else 0.0


def chance_of(metric: str, rdm: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The mean over all relabellings of the conditions. Only a cosine's is not 0, as distances are positive."""
    if not metric.endswith("cosine"):
        return np.zeros(len(candidates))
    flat = np.ones_like(rdm)
    return similarity(metric, rdm, flat) * similarity(metric, candidates, flat)


def standardised(metric: str, rdms: np.ndarray) -> np.ndarray:
    """Such that their mean is the RDM that is most like them all."""
    if metric in BY_RANK:
        return ranks(rdms)
    centred = rdms - rdms.mean(axis=-1, keepdims=True) if metric.endswith("pearson_r") else rdms
    whitened = _double_centred(centred) if metric.startswith("whitened") else centred
    return centred / np.linalg.norm(whitened, axis=-1, keepdims=True).clip(1e-300)


def of_the_others(metric: str, rdms: np.ndarray) -> np.ndarray:
    """For each subject, the pooled RDM of the rest."""
    standard = standardised(metric, rdms)
    return (standard.sum(axis=0) - standard) / (len(rdms) - 1)


def noise_ceiling(metric: str, rdms: np.ndarray) -> tuple[float, float]:
    """How well the others' mean fits each subject, and how well the mean of all does."""
    pools = of_the_others(metric, rdms), standardised(metric, rdms).mean(axis=0)
    lower, upper = (float(similarity(metric, rdms, pool).mean()) for pool in pools)
    return lower, upper
