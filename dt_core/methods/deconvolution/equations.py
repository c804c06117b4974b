"""The normal equations of fixed and random effects.

The grouping with the most effects has a block for each level and no others, so it is eliminated level by level.
The fixed effects and the other groupings are solved together.
"""

from dataclasses import dataclass

import numpy as np

_JITTER = 1e-10  # of the diagonal; lets a collinear design be solved


def level_sums(codes: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """From columns × rows to levels × columns."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    sums = np.zeros((count, len(values)))
    if len(values):
        np.add.at(sums, codes[starts], np.add.reduceat(values, starts, axis=1).T)
    return sums


@dataclass(frozen=True, eq=False)
class Grouping:
    codes: np.ndarray  # per row
    count: int
    slopes: np.ndarray  # its parameters × rows
    precision: np.ndarray  # per parameter


class Equations:
    """For slopes that are already divided by the noise's SD. A vector is its fixed part, then each grouping's."""

    def __init__(self, slopes: np.ndarray, prior: np.ndarray, groupings: list[Grouping]) -> None:
        sizes = [grouping.count * len(grouping.slopes) for grouping in groupings]
        self._shapes = [(grouping.count, len(grouping.slopes)) for grouping in groupings]
        self._largest = int(np.argmax(sizes)) if any(sizes) else -1
        others = [grouping for number, grouping in enumerate(groupings) if number != self._largest]
        lower = [[slopes @ slopes.T + prior]]
        for number, grouping in enumerate(others):
            lower.append(
                [_with_fixed(grouping, slopes), *(_crossed(grouping, other) for other in others[: number + 1])]
            )
            lower[-1][-1] += np.diag(np.tile(grouping.precision, grouping.count))
        count = len(lower)
        self._dense = np.block([[lower[i][j] if j <= i else lower[j][i].T for j in range(count)] for i in range(count)])
        self._blocks, self._border = np.empty((0, 0, 0)), np.empty((0, 0, len(self._dense)))
        if self._largest >= 0:
            main = groupings[self._largest]
            blocks = _with_fixed(main, main.slopes).reshape(*self._shapes[self._largest], -1)
            self._blocks = blocks + np.diag(main.precision)
            border = np.hstack([_with_fixed(main, slopes), *(_crossed(main, other) for other in others)])
            self._border = border.reshape(*self._shapes[self._largest], len(self._dense))
        self._n_fixed = len(slopes)

    def solve(self, fixed: np.ndarray, random: list[np.ndarray], damping: float) -> tuple[np.ndarray, list[np.ndarray]]:
        inverse_blocks, carried, reduced = self._eliminate(damping)
        main = random[self._largest] if self._largest >= 0 else np.empty((0, 0))
        dense = np.concatenate([fixed, *(own.ravel() for n, own in enumerate(random) if n != self._largest)])
        dense = np.linalg.solve(reduced, dense - np.tensordot(main, carried, 2))
        return self._parted(dense, np.matvec(inverse_blocks, main) - carried @ dense)

    def inverse(self) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """The fixed effects' covariance; each random effect's variance; and its covariance with the fixed ones."""
        inverse_blocks, carried, reduced = self._eliminate(0)
        dense = np.linalg.inv(reduced)
        across = -carried @ dense
        variances = self._parted(np.diag(dense), np.diagonal(inverse_blocks, 0, 1, 2) - np.vecdot(across, carried))[1]
        covariance, crossed = self._parted(dense[:, : self._n_fixed], across[..., : self._n_fixed])
        return covariance, variances, crossed

    def _eliminate(self, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def damped(matrix: np.ndarray) -> np.ndarray:
            diagonal = np.diagonal(matrix, 0, -2, -1)
            added = np.where(diagonal > 0, (damping + _JITTER) * diagonal, 1)
            return matrix + added[..., None] * np.eye(matrix.shape[-1])

        inverse_blocks = np.linalg.inv(damped(self._blocks))
        carried = inverse_blocks @ self._border
        return inverse_blocks, carried, damped(self._dense) - np.tensordot(self._border, carried, ((0, 1), (0, 1)))

    def _parted(self, dense: np.ndarray, main: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        parts, start = [], self._n_fixed
        for number, shape in enumerate(self._shapes):
            size = 0 if number == self._largest else shape[0] * shape[1]
            parts.append(
                main if number == self._largest else dense[start : start + size].reshape(shape + dense.shape[1:])
            )
            start += size
        return dense[: self._n_fixed], parts


def _with_fixed(grouping: Grouping, slopes: np.ndarray) -> np.ndarray:
    sums = np.zeros((grouping.count, len(grouping.slopes), len(slopes)))
    for number, own in enumerate(grouping.slopes):
        sums[:, number] = level_sums(grouping.codes, grouping.count, own * slopes)
    return sums.reshape(grouping.count * len(grouping.slopes), len(slopes))


def _crossed(one: Grouping, other: Grouping) -> np.ndarray:
    cells = one.codes * other.count + other.codes
    sums = np.zeros((one.count, len(one.slopes), other.count, len(other.slopes)))
    for first, second in np.ndindex(len(one.slopes), len(other.slopes)):
        products = np.bincount(cells, one.slopes[first] * other.slopes[second], one.count * other.count)
        sums[:, first, :, second] = products.reshape(one.count, other.count)
    return sums.reshape(one.count * len(one.slopes), other.count * len(other.slopes))
