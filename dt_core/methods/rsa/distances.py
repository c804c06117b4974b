"""Distances between conditions' patterns, per feature. An RDM is the vector of its pairs above the diagonal."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from dt_core.splits.evidence import means_by

_VALUES_AT_ONCE = 2**18


@cache
def pairs_of(n_conditions: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(n_conditions, 1)
    return first, second


def from_products(products: np.ndarray) -> np.ndarray:
    """From ... × conditions × conditions of dot products, those of each pair's difference."""
    (first, second), count = pairs_of(products.shape[-1]), products.shape[-1]
    flat, own = products.reshape(*products.shape[:-2], -1), np.diagonal(products, axis1=-2, axis2=-1)
    return own[..., first] + own[..., second] - flat[..., first * count + second] - flat[..., second * count + first]


@dataclass(frozen=True, eq=False)
class _Term:
    """Crossnobis is the mean of one such product for each run: its patterns, against the mean of the other runs'."""

    left: np.ndarray  # conditions × features
    right: np.ndarray
    has: np.ndarray  # a mask of the conditions that both sides have
    noisy: np.ndarray  # a mask of the samples that its noise is estimated from
    variances: np.ndarray | None


class Patterns:
    """Each run's noise is estimated from the other runs, so that noise alone has distances of zero on average."""

    def __init__(
        self, values: np.ndarray, conditions: np.ndarray, runs: np.ndarray | None, distance: str, whiten: str
    ) -> None:
        """`values` is samples × features. `runs` is None unless the distance is cross-validated."""
        self._conditions, self._runs, self._distance, self._whiten = conditions, runs, distance, whiten
        self._count = int(conditions.max()) + 1
        self._values = values.astype(float)
        if distance != "correlation":
            self._values -= self._values.mean(axis=0)  # which keeps the products' precision

    @cached_property
    def _terms(self) -> list[_Term]:
        values, conditions, count = self._values, self._conditions, self._count
        runs = np.zeros(len(values), int) if self._runs is None else self._runs
        sizes = np.bincount(runs * count + conditions, minlength=(runs.max() + 1) * count).reshape(-1, count, 1)
        sums = _sums(values, runs * count + conditions, sizes.size).reshape(*sizes.shape[:2], -1)
        means, has = sums / sizes.clip(1), sizes > 0
        squares = _sums(values**2, runs, len(sizes)) if self._whiten != "none" else None
        terms, (all_sums, all_sizes, all_means, all_has) = [], (each.sum(axis=0) for each in (sums, sizes, means, has))
        for run in range(len(sizes)):
            crossed = self._runs is not None
            variances = None
            if squares is not None:
                others = all_sizes - crossed * sizes[run]
                explained = ((all_sums - crossed * sums[run]) ** 2 / others.clip(1)).sum(axis=0)
                total = squares.sum(axis=0) - crossed * squares[run]
                spread = total - explained
                variances = np.where(spread > 1e-12 * total, spread, np.inf) / (others.sum() - np.count_nonzero(others))
            n_others = all_has - has[run]
            right = (all_means - means[run]) / n_others.clip(1) if crossed else means[run]
            is_there = (has[run] & (n_others > 0) if crossed else has[run])[:, 0]
            terms.append(_Term(means[run], right, is_there, (runs != run) | (not crossed), variances))
        return terms

    @cached_property
    def _shares(self) -> np.ndarray:
        """Terms × pairs."""
        first, second = pairs_of(self._count)
        has = np.array([term.has[first] & term.has[second] for term in self._terms])
        return has / has.sum(axis=0)

    def rdm(self, features: np.ndarray) -> np.ndarray:
        """At one place."""
        if self._distance == "correlation":
            (term,) = self._terms
            patterns = self._whitened(term, features, term.left[:, features], 0.5)
            return correlation_distances(patterns)
        each = [
            from_products(self._whitened(term, features, term.left[:, features], 1) @ term.right[:, features].T)
            for term in self._terms
        ]
        return (self._shares * each).sum(axis=0) / len(features)

    def _whitened(self, term: _Term, features: np.ndarray, patterns: np.ndarray, power: float) -> np.ndarray:
        """Times the noise's covariance, to the minus that power. Its correlations are shrunk as by Ledoit and Wolf."""
        if term.variances is None:
            return patterns
        variances = term.variances[features]
        if self._whiten == "diagonal":
            return patterns / variances**power
        values, conditions = (
            self._values[:, features][term.noisy],
            np.unique(self._conditions[term.noisy], return_inverse=True)[1],
        )
        residuals = (values - means_by(values, conditions)[conditions]) / np.sqrt(variances)
        residuals /= np.sqrt(len(values) - conditions.max() - 1)
        _, sizes, directions = np.linalg.svd(residuals, full_matrices=False)
        distance = (sizes**4).sum() - (sizes**2).sum() ** 2 / max(1, np.isfinite(variances).sum())
        scatter = ((residuals**2).sum(axis=1) ** 2).sum() - (sizes**4).sum() / len(values)
        share = np.clip(scatter / distance, 1e-3, 1) if distance > 1e-12 else 1.0
        standard = patterns / np.sqrt(variances)
        change = ((1 - share) * sizes**2 + share) ** -power - share**-power
        whitened = standard * share**-power + (standard @ directions.T * change) @ directions
        return whitened / np.sqrt(variances) if power == 1 else whitened

    def rdms(self, members: np.ndarray) -> np.ndarray:
        """Places × pairs. `members` has each place's features, padded with -1."""
        is_sum = (
            self._distance != "correlation"
            and self._whiten != "shrinkage"
            and all(term.has.all() for term in self._terms)
        )
        if not is_sum or len(members) <= 16:
            return np.array([self.rdm(features[features >= 0]) for features in members])
        from scipy.sparse import csr_array

        sizes = (members >= 0).sum(axis=1)
        means = csr_array(
            ((1 / sizes).repeat(sizes), members[members >= 0], np.r_[0, sizes.cumsum()]),
            (len(members), self._values.shape[1]),
        )
        return means @ np.concatenate(list(self._of_each_feature()))

    def _of_each_feature(self) -> Iterator[np.ndarray]:
        """Features × pairs, a block at a time."""
        left = np.stack(
            [(term.left if term.variances is None else term.left / term.variances).T for term in self._terms], axis=2
        )
        right = np.stack([term.right.T for term in self._terms], axis=1) / len(self._terms)
        step = max(1, _VALUES_AT_ONCE // self._count**2)
        for start in range(0, len(left), step):
            yield from_products(left[start : start + step] @ right[start : start + step])


def _sums(values: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), (count, len(cells))) @ values


def correlation_distances(patterns: np.ndarray) -> np.ndarray:
    centred = patterns - patterns.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    return 1 - (centred @ centred.T)[pairs_of(len(patterns))]


def euclidean_distances(patterns: np.ndarray) -> np.ndarray:
    """Squared, and per feature."""
    centred = patterns - patterns.mean(axis=0)
    return from_products(centred @ centred.T) / patterns.shape[1]
