"""Recognises the samples that a saved model learnt from, so that it is never tested on them."""

import hashlib

import numpy as np
import pandas as pd

from dt_core.splits.copies import is_distinctive

NONE_SEEN = np.empty(0, np.uint64)


def fingerprints(matrix: np.ndarray, origin: str = "", sample_ids: pd.DataFrame | None = None) -> np.ndarray:
    """Samples × 2: one of the values, which survives copying; one of the files and row, which survives `prepare`.

    Plain values that several samples share, as in a table of yes and no, identify nothing and get 0.
    """
    by_value = np.array([_digest(row.astype(np.float32).tobytes()) for row in matrix], np.uint64)
    shared = np.flatnonzero(pd.Series(by_value).duplicated(keep=False))
    by_value[[row for row in shared if not is_distinctive(matrix[row])]] = 0
    by_row = np.zeros(len(matrix), np.uint64)
    if origin and sample_ids is not None:
        by_row[:] = [_digest(f"{origin}{file} {row}".encode()) for file, row in sample_ids.itertuples(index=False)]
    return np.column_stack([by_value, by_row])


def are_among(prints: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.any(np.isin(prints, seen) & (prints > 0), axis=1)


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])
