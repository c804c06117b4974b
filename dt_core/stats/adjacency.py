"""Which places touch: on a grid, or on any graph such as a mesh."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np


class Adjacency(ABC):
    @property
    @abstractmethod
    def neighbours(self) -> np.ndarray:
        """Places × the most neighbours of any, padded with -1."""

    @abstractmethod
    def clusters(self, is_member: np.ndarray) -> np.ndarray:
        """Each place's cluster from 0, or -1."""


class Grid(Adjacency):
    """Places that share a face are adjacent."""

    def __init__(self, positions: np.ndarray) -> None:
        self._positions = positions - positions.min(axis=0)
        self._shape = tuple(self._positions.max(axis=0) + 1)
        self._flat = np.ravel_multi_index(tuple(self._positions.T), self._shape)

    @cached_property
    def neighbours(self) -> np.ndarray:
        inside, steps = self._positions + 1, np.eye(len(self._shape), dtype=int)
        grid = np.full(np.add(self._shape, 2), -1, np.int32)
        grid[tuple(inside.T)] = np.arange(len(inside))
        return np.column_stack([grid[tuple((inside + step).T)] for step in (*steps, *-steps)])

    def clusters(self, is_member: np.ndarray) -> np.ndarray:
        from scipy import ndimage

        grid = np.zeros(self._shape, bool)
        grid.flat[self._flat[is_member]] = True
        return ndimage.label(grid)[0].ravel()[self._flat] - 1


class Graph(Adjacency):
    def __init__(self, edges: Any) -> None:
        """`edges` is a symmetric CSR array."""
        self._edges = edges

    @cached_property
    def neighbours(self) -> np.ndarray:
        return padded_rows(self._edges).astype(np.int32)

    def clusters(self, is_member: np.ndarray) -> np.ndarray:
        from scipy.sparse.csgraph import connected_components

        numbers, members = np.full(len(is_member), -1), np.flatnonzero(is_member)
        numbers[members] = connected_components(self._edges[members][:, members], directed=False)[1]
        return numbers


def padded_rows(sparse: Any) -> np.ndarray:
    """The columns that each row of a CSR array has, padded at the end with -1."""
    sizes = np.diff(sparse.indptr)
    table = np.full((len(sizes), sizes.max(initial=0)), -1)
    table[np.arange(table.shape[1]) < sizes[:, None]] = sparse.indices
    return table
