"""Tests a map across subjects by flipping their signs, corrected over all places (Maris & Oostenveld 2007)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

_FLIPS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class ClusterTest:
    t: np.ndarray  # per place
    cluster: np.ndarray  # per place: its cluster's number from 0, or -1
    mass: np.ndarray  # per cluster: the sum of t
    p: np.ndarray  # per cluster
    own_p: np.ndarray | None = None  # per place, if each was tested; a cluster is then of significant ones

    @property
    def place_p(self) -> np.ndarray:
        return np.append(self.p, 1.0)[self.cluster] if self.own_p is None else self.own_p


def cluster_test(
    gains: np.ndarray,
    positions: np.ndarray | None,
    cluster_p: float,
    n_permutations: int,
    rng: np.random.Generator,
    *,
    test_to_train: float = 0.0,
    method: str = "cluster",
    alpha: float = 0.05,
) -> ClusterTest:
    """`gains` is subjects × places, above chance. Places that share a face on the grid of `positions` are adjacent.

    With no positions each place is its own cluster, which makes this the maximum-t test.
    The methods `tfce` and `max_t` test each place, and adjacent ones that pass at `alpha` are then a cluster.
    `test_to_train` shrinks the observed t of subjects that share training data, whose dependence flips would break.
    """
    from scipy import ndimage
    from scipy.special import stdtrit

    count, squares = len(gains), (gains**2).sum(axis=0)
    threshold = stdtrit(count - 1, 1 - cluster_p)
    if positions is not None:
        grid = np.zeros(np.ptp(positions, axis=0) + 1, bool)
        flat = np.ravel_multi_index(tuple((positions - positions.min(axis=0)).T), grid.shape)

    def t_values(signs: np.ndarray) -> np.ndarray:
        means = signs @ gains / count
        # Identical scores, as at a ceiling, have no variance; the floor makes their t large but finite.
        variances = np.maximum((squares - count * means**2) / (count - 1), np.maximum(1e-4 * means**2, 1e-24))
        return means / np.sqrt(variances / count)

    def clusters_of(t: np.ndarray, is_member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if positions is None:
            return np.arange(len(t)), t
        grid.flat[flat] = is_member
        numbers = ndimage.label(grid)[0].ravel()[flat]
        return numbers - 1, np.bincount(numbers, t)[1:]

    by_place = method != "cluster" and positions is not None
    statistic: Callable[[np.ndarray], np.ndarray] = (
        np.asarray if by_place else lambda t: clusters_of(t, t > threshold)[1]
    )
    if method == "tfce" and positions is not None:
        from dt_core.stats.tfce import enhanced, face_neighbours  # it loads Numba

        statistic = partial(enhanced, neighbours=face_neighbours(positions))
    t = t_values(np.ones(count)) / np.sqrt(1 + count * test_to_train)
    flipped = (row for signs in _flips(count, n_permutations, rng) for row in t_values(signs))
    largest, observed = np.sort([statistic(row).max(initial=-np.inf) for row in flipped]), statistic(t)
    p = (len(largest) - np.searchsorted(largest, observed - 1e-9 * np.abs(observed)) + 1) / (len(largest) + 1)
    if not by_place:
        return ClusterTest(t, *clusters_of(t, t > threshold), p)
    cluster, mass = clusters_of(t, p <= alpha)
    smallest = np.ones(len(mass))
    np.minimum.at(smallest, cluster[cluster >= 0], p[cluster >= 0])
    return ClusterTest(t, cluster, mass, smallest, p)


def _flips(count: int, n_permutations: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Every other pattern of signs, if there are no more than were asked for."""
    if 2**count - 1 <= n_permutations:
        bits = np.arange(1, 2**count)[:, None] >> np.arange(count) & 1
    else:
        bits = rng.integers(2, size=(n_permutations, count))
    return (1.0 - 2 * bits[start : start + _FLIPS_AT_ONCE] for start in range(0, len(bits), _FLIPS_AT_ONCE))


def smoothed(values: np.ndarray, voxels: np.ndarray, affine: np.ndarray, fwhm_mm: float) -> np.ndarray:
    """Subjects × voxels, smoothed within those voxels only."""
    from scipy.ndimage import gaussian_filter

    sigma = fwhm_mm / np.sqrt(8 * np.log(2)) / np.linalg.norm(affine[:3, :3], axis=0)
    inside, grid = tuple((voxels - voxels.min(axis=0)).T), np.zeros(np.ptp(voxels, axis=0) + 1)

    def blur(one: np.ndarray | float) -> np.ndarray:
        grid[inside] = one
        return gaussian_filter(grid, sigma, mode="constant")[inside]

    return np.array([blur(one) for one in values]) / blur(1.0)
