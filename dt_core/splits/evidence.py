"""Measures whether labels cluster, and whether samples are alike, within units or in time.

Each measure is a z score, about standard normal where there is no such structure. Those of the labels cost almost
nothing, so the samples are read only when the labels leave room for a leak.
"""

import numpy as np

from dt_core.machine import row_blocks

MOST_BAGS = 256  # samples are averaged into bags, so that any data costs one pass
_FEWEST_BAGS_EACH = 4
_NEGLIGIBLE = 1e-9


def codes_of_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def is_constant_within(values: np.ndarray, units: np.ndarray) -> bool:
    """`units` are codes from 0."""
    one_each = np.empty(units.max() + 1, values.dtype)
    one_each[units] = values
    return bool((one_each[units] == values).all())


def means_by(columns: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Units × columns."""
    return np.column_stack([np.bincount(units, column) for column in columns.T]) / np.bincount(units)[:, None]


def ranks_within(units: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its unit, from 0."""
    order, ranks = np.argsort(units, kind="stable"), np.empty(len(units), np.intp)
    ranks[order] = np.arange(len(units)) - np.searchsorted(units[order], units[order])
    return ranks


def indicators(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.unique(codes)).astype(float)


def whitened(columns: np.ndarray) -> np.ndarray:
    """Centred and orthonormal, without those that add nothing."""
    centred = columns - columns.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    real = variances > max(_NEGLIGIBLE * variances[-1], 1e-24 * np.square(columns).sum())
    return centred @ (axes[:, real] / np.sqrt(variances[real]))


def clustering(labels: np.ndarray, units: np.ndarray) -> float:
    """How well the unit predicts `whitened` labels: an F test. Far below 0, every unit has the same mix."""
    sizes, (count, width) = np.bincount(units), labels.shape
    if not width or len(sizes) in (1, count):
        return 0.0
    between = float(sizes @ np.square(means_by(labels, units)).sum(axis=1))
    if between > width * (1 - _NEGLIGIBLE):
        return np.inf
    root = (between / (len(sizes) - 1) / ((width - between) / (count - len(sizes)))) ** (1 / 3)
    # Paulson's normal approximation, which spares loading SciPy.
    first, second = (2 / (9 * width * freedom) for freedom in (len(sizes) - 1, count - len(sizes)))
    return float(((1 - second) * root - (1 - first)) / np.sqrt(second * root**2 + first))


def streakiness(labels: np.ndarray) -> float:
    """How like its neighbour each of the `whitened` labels is. Far below 0, they alternate."""
    count, width = labels.shape
    return float((np.sum(labels[1:] * labels[:-1]) + width / count) * np.sqrt(count / width)) if width else 0.0


def bags_of(cells: np.ndarray, unit_of_cell: np.ndarray, by_preference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few bags of whole cells for each unit. Returns each sample's bag, or -1, and each bag's unit.

    Of very many units, the first of `by_preference` are taken.
    """
    each = max(_FEWEST_BAGS_EACH, MOST_BAGS // len(by_preference))
    n_bags = np.minimum(np.bincount(unit_of_cell), each)
    useful = by_preference[n_bags[by_preference] > 1]
    ordered = np.concatenate([useful, by_preference[n_bags[by_preference] == 1]])
    taken = np.isin(unit_of_cell, ordered[np.cumsum(n_bags[ordered]) <= 2 * MOST_BAGS])
    names, bag_of_cell = unit_of_cell * each + ranks_within(unit_of_cell) % each, np.full(len(unit_of_cell), -1)
    distinct, bag_of_cell[taken] = np.unique(names[taken], return_inverse=True)
    return bag_of_cell[cells], distinct // each


class Likeness:
    """The inner products of bags' standardised residuals, over all features.

    `bags` has each sample's, or -1. `covariates` are taken out: numbers as they are, and whole numbers as categories.
    """

    def __init__(self, matrix: np.ndarray, bags: np.ndarray, covariates: list[np.ndarray]) -> None:
        rows = np.flatnonzero(bags >= 0)
        rows = rows[np.argsort(bags[rows], kind="stable")]
        design = np.hstack([_bag_means(values[rows], bags[rows]) for values in (np.ones(len(bags)), *covariates)])
        basis = _basis(design)
        products = _residual_products(matrix, rows, np.bincount(bags[rows]), basis)
        # Noisy or small bags would drown the others.
        sizes = np.diag(products) / np.maximum(1 - np.square(basis).sum(axis=1), _NEGLIGIBLE)
        weights = 1 / np.sqrt(np.maximum(sizes, max(0.1 * np.median(sizes), _NEGLIGIBLE)))
        self._basis = _basis(design * weights[:, None])
        self._freedom = len(design) - self._basis.shape[1]
        self.products = self._projected(products * np.outer(weights, weights))

    def of(self, near: np.ndarray) -> float:
        """How much more alike those pairs of bags are than the rest. This is Moran's test, for many features."""
        if self._freedom < 3:
            return 0.0
        pattern = self._projected(near - np.diag(np.diag(near)))
        identity = np.eye(len(near)) - self._basis @ self._basis.T
        pattern, products = (each - np.trace(each) / self._freedom * identity for each in (pattern, self.products))
        norms = np.linalg.norm(pattern), np.linalg.norm(products)
        if min(norms) < 1e-6:
            return 0.0
        cosine = np.sum(pattern * products) / norms[0] / norms[1]
        return float(cosine * np.sqrt(self._freedom * (self._freedom + 1) / 2 - 1))

    def reach(self) -> int:
        """For bags in order: the lag at which their likeness has fallen to a tenth of neighbours'."""
        lagged = np.array([np.diagonal(self.products, lag).mean() for lag in range(1, len(self.products) // 2 + 1)])
        return 1 + int(np.argmax(np.append(lagged <= 0.1 * lagged[0], True)))

    def _projected(self, square: np.ndarray) -> np.ndarray:
        square = square - self._basis @ (self._basis.T @ square)
        return square - (square @ self._basis) @ self._basis.T


def _bag_means(values: np.ndarray, bags: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return means_by(values[:, None], bags)
    codes = np.unique(values, return_inverse=True)[1]
    shape = (bags.max() + 1, codes.max() + 1)
    return (
        np.bincount(bags * shape[1] + codes, minlength=shape[0] * shape[1]).reshape(shape) / np.bincount(bags)[:, None]
    )


def _basis(design: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(design, axis=0)
    vectors, values, _ = np.linalg.svd(design / np.where(lengths > 0, lengths, 1), full_matrices=False)
    return vectors[:, values > 1e-8 * values[0]]


def _residual_products(matrix: np.ndarray, rows: np.ndarray, sizes: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """About one sample, single precision is enough whatever the data's level."""
    origin, basis = (
        np.nan_to_num(matrix[rows[0]].astype(np.result_type(matrix.dtype, np.float32))),
        basis.astype(np.float32),
    )
    means = np.empty((len(sizes), matrix.shape[1]), np.float32)
    for mean, members in zip(means, np.split(rows, np.cumsum(sizes)[:-1]), strict=True):
        mean[:] = matrix[members].sum(axis=0, dtype=origin.dtype) / len(members) - origin
    products = np.zeros((len(sizes), len(sizes)))
    for block in row_blocks(matrix.shape[1], len(sizes)):
        values: np.ndarray = means[:, block]
        if (unknown := np.isnan(values)).any():
            values = np.where(unknown, np.nansum(values, axis=0) / np.maximum((~unknown).sum(axis=0), 1), values)
        largest = np.abs(values).max(axis=0)
        values = values / np.where(largest > 0, largest, np.inf)
        values -= basis @ (basis.T @ values)
        lengths = np.sqrt(np.einsum("ij,ij->j", values, values))
        values /= np.where(lengths > 1e-4, lengths, np.inf)  # what the covariates explain leaves only rounding error
        products += values @ values.T
    return products
