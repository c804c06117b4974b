"""Reads a representational dissimilarity matrix (RDM) with its conditions' names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.connectivity import BETWEEN
from dt_core.data.selection import value_key
from dt_core.data.tables import read_table, square_of_numbers
from dt_core.errors import InputError, listing, shape_text
from dt_core.stimuli.sources import read_array

_LONG = ["condition_a", "condition_b", "distance"]


def read_rdm(path: Path, conditions: Sequence[object] | None = None) -> pd.DataFrame:
    """Square and symmetric, with the names on both axes. One triangle of a matrix is enough."""
    names: Sequence[object] | None = None
    if path.suffix.lower() in (".npy", ".mat"):
        values = read_array(path).astype(float)
    elif (square := square_of_numbers(path)) and "distance" not in (square[1] or ()):
        values, names = square[0].astype(float), square[1]
        if names and len(values) == len(names) and not pd.Index(names).str.fullmatch(r"[-+.\d]+").any():
            values = _in_the_columns_order(values, names, read_table(path))
    else:
        values, names = _from_pairs(read_table(path))
    if values.ndim == 1 and (np.sqrt(8 * len(values) + 1) % 2 == 1):
        from scipy.spatial.distance import squareform

        values = squareform(values)
    if values.ndim != 2 or len(values) != values.shape[1]:
        raise InputError(f"an RDM must be square, but this is {shape_text(values.shape)}.")
    if not (names := conditions or names):
        raise InputError(
            'it does not name its conditions, which are never matched by position. List them in "conditions".'
        )
    keys = pd.Index(map(value_key, names))
    if len(keys) != len(values) or not keys.is_unique or keys.str.contains(BETWEEN).any():
        raise InputError(
            f'its {len(values)} conditions need a name each, all different and without "{BETWEEN}": {listing(keys, 6)}.'
        )
    return pd.DataFrame(_symmetric(values), keys, keys)


def _in_the_columns_order(values: np.ndarray, names: Sequence[object], table: pd.DataFrame) -> np.ndarray:
    if (labels := table.select_dtypes(exclude="number")).empty:
        return values
    rows = pd.Index(labels.iloc[:, 0].map(value_key))
    if sorted(rows) != sorted(map(value_key, names)):
        raise InputError("its rows and its columns name different conditions.")
    return values[rows.get_indexer(pd.Index(map(value_key, names)))] if rows.is_unique else values


def _from_pairs(table: pd.DataFrame) -> tuple[np.ndarray, list[object]]:
    """The `rdms` table of another result. Its loop values are averaged."""
    if not set(_LONG) <= set(table):
        raise InputError(f"an RDM is a square table of numbers, or has the columns {listing(_LONG)}.")
    names = pd.unique(table[_LONG[:2]].to_numpy().ravel()).tolist()
    means = table.pivot_table("distance", "condition_a", "condition_b")
    return means.reindex(index=names, columns=names).to_numpy(float), names


def _symmetric(values: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(len(values), 1)
    halves = np.array([values[first, second], values[second, first]])
    if (is_blank := ~np.nan_to_num(halves).any(axis=1)).sum() == 1:
        halves[is_blank] = np.nan
    distances = np.where(np.isnan(halves[0]), halves[1], halves[0])
    if not np.isfinite(distances).all():
        raise InputError(f"{np.count_nonzero(~np.isfinite(distances))} of its pairs have no distance.")
    if np.nanmax(np.abs(halves - distances)) > 1e-3 * np.ptp(distances):
        raise InputError("it is not symmetric, so it is no RDM.")
    if (np.diag(values) > distances.mean()).all() and np.diag(values).min() >= distances.max():
        raise InputError(
            "its largest values are on its diagonal, so it holds similarities. Save their negative, or 1 − r."
        )
    square = np.zeros_like(values)
    square[first, second] = square[second, first] = distances
    return square
