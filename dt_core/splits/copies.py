"""Finds samples that are in the data twice, as when a pattern matches a file and its backup."""

import numpy as np
import pandas as pd

from dt_core.errors import InputError, log

FEWEST_VALUES = 12  # samples with fewer different values can be equal by chance
_PROBED_COLUMNS, _TOLERATED_SHARE = 32, 0.01


def is_distinctive(sample: np.ndarray) -> bool:
    return len(np.unique(sample)) >= FEWEST_VALUES


def refuse_copies(matrix: np.ndarray, groups: np.ndarray, names: pd.Index) -> None:
    """Copies within one group do no harm, since they stay on one side of every split."""
    probe = matrix[:, :: -(-matrix.shape[1] // _PROBED_COLUMNS)]
    keys = np.nan_to_num(probe.astype(float)) @ np.cos(np.arange(probe.shape[1]))
    first: dict[int, int] = {}
    pairs = []
    for row in np.flatnonzero(pd.Series(keys.astype(np.float32)).duplicated(keep=False)).tolist():
        twin = first.setdefault(hash(matrix[row].tobytes()), row)
        if groups[twin] != groups[row] and is_distinctive(matrix[row]):
            pairs.append((names[twin], names[row]))
    if not pairs:
        return
    found = (
        f"{len(pairs)} of the samples are exact copies of others ({pairs[0][1]} of {pairs[0][0]}, counting from 0), "
        "so a model could be tested on what it was trained on."
    )
    if len(pairs) > max(1, _TOLERATED_SHARE * len(matrix)):
        raise InputError(f'{found} Is a file read twice? Remove them, or "group_by" an attribute that copies share.')
    log.warning("%s", found)
