"""A symmetric matrix, as of correlations between regions, is one sample and not a row for each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dt_core.errors import note

_FEWEST_REGIONS = 4


def is_connectivity(array: np.ndarray) -> bool:
    if array.ndim != 2 or len(array) != array.shape[1] or len(array) < _FEWEST_REGIONS or array.dtype.kind not in "iuf":
        return False
    if (array == array.flat[0]).all():
        return False
    return bool(np.allclose(array[0], array[:, 0], equal_nan=True) and np.allclose(array, array.T, equal_nan=True))


def connections(matrix: np.ndarray, regions: Sequence[object] | None = None) -> pd.DataFrame:
    """One row, with a column for each pair of regions. Unnamed ones are numbered from 1."""
    note(f"A symmetric {len(matrix)} × {len(matrix)} matrix is read as one sample, of its values above the diagonal.")
    names, (first, second) = regions or range(1, len(matrix) + 1), np.triu_indices(len(matrix), 1)
    pairs = [f"{names[one]} – {names[other]}" for one, other in zip(first.tolist(), second.tolist(), strict=True)]
    return pd.DataFrame(np.asarray(matrix, float)[None, first, second], columns=pairs)
