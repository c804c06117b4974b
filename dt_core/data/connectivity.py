"""A symmetric matrix, as of correlations between regions, is one sample and not a row for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.tables import square_of_numbers
from dt_core.errors import note
from dt_core.names import natural_key

_FEWEST_REGIONS = 4
BETWEEN = " – "  # the two names of a pair


def is_connectivity(array: np.ndarray) -> bool:
    if array.ndim != 2 or len(array) != array.shape[1] or len(array) < _FEWEST_REGIONS or array.dtype.kind not in "iuf":
        return False
    if (array == array.flat[0]).all():
        return False
    return bool(np.allclose(array[0], array[:, 0], equal_nan=True) and np.allclose(array, array.T, equal_nan=True))


def connections(matrix: np.ndarray, regions: Sequence[object] | None = None) -> pd.DataFrame:
    """One row, with a column for each pair of regions. Unnamed ones are numbered from 1."""
    names, (first, second) = regions or range(1, len(matrix) + 1), np.triu_indices(len(matrix), 1)
    if regions:  # so that a pair has one name in whatever order a file has the regions
        order = np.array(sorted(range(len(names)), key=lambda place: natural_key(str(names[place]))))
        first, second = order[first], order[second]
    pairs = [f"{names[one]}{BETWEEN}{names[other]}" for one, other in zip(first.tolist(), second.tolist(), strict=True)]
    return pd.DataFrame(np.asarray(matrix, float)[None, first, second], columns=pairs)


def as_one_sample(matrix: np.ndarray, regions: Sequence[object] | None = None) -> pd.DataFrame:
    note(f"A symmetric {len(matrix)} × {len(matrix)} matrix is read as one sample, of its values above the diagonal.")
    return connections(matrix, regions)


def connections_in(path: str | Path) -> pd.DataFrame | None:
    """If a table is such a matrix, with or without the regions' names."""
    if (numbers := square_of_numbers(path)) is None:
        return None
    matrix, regions = numbers
    return as_one_sample(matrix, regions) if is_connectivity(matrix) else None
