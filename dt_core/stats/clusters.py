"""Tests a map across subjects by permutation, corrected over all places (Maris & Oostenveld 2007)."""

from dataclasses import dataclass

import numpy as np

from dt_core.stats.adjacency import Adjacency
from dt_core.stats.second_level import SecondLevel


@dataclass(frozen=True, eq=False)
class ClusterTest:
    t: np.ndarray  # per place
    cluster: np.ndarray  # per place: its cluster's number from 0, or -1
    mass: np.ndarray  # per cluster: the sum of t, without its sign
    p: np.ndarray  # per cluster
    own_p: np.ndarray | None = None  # per place, if each was tested; a cluster is then of significant ones

    @property
    def place_p(self) -> np.ndarray:
        return np.append(self.p, 1.0)[self.cluster] if self.own_p is None else self.own_p


def cluster_test(
    model: SecondLevel,
    adjacency: Adjacency | None,
    cluster_p: float,
    n_permutations: int,
    rng: np.random.Generator,
    *,
    shrink: float = 1.0,
    method: str = "cluster",
    alpha: float = 0.05,
) -> ClusterTest:
    """With no adjacency each place is its own cluster, which makes this the maximum-t test.

    The methods `tfce` and `max_t` test each place, and adjacent ones that pass at `alpha` are then a cluster.
    `shrink` multiplies the observed t of subjects that share training data, whose dependence flips would break.
    """
    from scipy.special import stdtrit

    signs = (1, -1) if model.is_two_sided else (1,)
    threshold = stdtrit(np.arange(model.df.max() + 1), 1 - cluster_p / len(signs))[model.df.clip(0)]

    def clusters_of(t: np.ndarray, is_member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert adjacency
        numbers = np.full(len(t), -1)
        for sign in signs:
            own = adjacency.clusters(is_member & (sign * t > 0))
            numbers = np.where(own < 0, numbers, own + numbers.max() + 1)
        return numbers, np.bincount(numbers + 1, np.abs(t))[1:]

    def statistic(t: np.ndarray) -> np.ndarray:
        strength = np.abs(t) if model.is_two_sided else t
        if adjacency is None or method == "max_t":
            return strength
        if method == "cluster":
            return clusters_of(t, strength > threshold)[1]
        from dt_core.stats.tfce import enhanced  # it loads Numba

        return np.sum([enhanced(sign * t, adjacency.neighbours) for sign in signs], axis=0)

    t = shrink * model.observed()
    observed = statistic(t)
    largest = np.sort([statistic(row).max(initial=-np.inf) for row in model.null(n_permutations, rng)])
    p = (len(largest) - np.searchsorted(largest, observed - 1e-9 * np.abs(observed)) + 1) / (len(largest) + 1)
    if adjacency is None:
        return ClusterTest(t, np.arange(len(t)), observed, p)
    if method == "cluster":
        return ClusterTest(t, *clusters_of(t, np.abs(t) > threshold), p)
    cluster, mass = clusters_of(t, p <= alpha)
    smallest = np.ones(len(mass))
    np.minimum.at(smallest, cluster[cluster >= 0], p[cluster >= 0])
    return ClusterTest(t, cluster, mass, smallest, p)


def smoothed(values: np.ndarray, voxels: np.ndarray, affine: np.ndarray, fwhm_mm: float) -> np.ndarray:
    """Maps × voxels, each smoothed within those voxels where it is not NaN."""
    from scipy.ndimage import gaussian_filter

    sigma = fwhm_mm / np.sqrt(8 * np.log(2)) / np.linalg.norm(affine[:3, :3], axis=0)
    inside, grid = tuple((voxels - voxels.min(axis=0)).T), np.zeros(np.ptp(voxels, axis=0) + 1)

    def blur(one: np.ndarray | float) -> np.ndarray:
        grid[inside] = one
        return gaussian_filter(grid, sigma, mode="constant")[inside]

    is_there = ~np.isnan(values)
    weights = blur(1.0) if is_there.all() else np.where(is_there, [blur(one) for one in is_there], np.nan)
    return np.array([blur(one) for one in np.where(is_there, values, 0)]) / weights
