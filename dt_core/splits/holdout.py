"""The samples that are kept out of everything until a result is confirmed."""

from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.selection import selected, value_key
from dt_core.errors import InputError
from dt_core.seeds import generator


def held_out(
    attributes: pd.DataFrame, sample_ids: pd.DataFrame, unselected: pd.DataFrame, spec: dict[str, Any]
) -> np.ndarray:
    """A mask. It ignores the job's seed, or trying seeds would expose every sample in the end."""
    if "percent" not in spec:
        held = selected(attributes, spec)
    elif "by" in spec:
        values = complete_column(attributes, spec["by"])
        # Among all that the data has, so that a changed `select` holds out the same values.
        keys = sorted({value_key(value) for value in column(unselected, spec["by"]).dropna().unique()})
        keys.sort(key=lambda key: generator(0, "holdout", key).random())
        held = values.map(value_key).isin(keys[: max(1, round(len(keys) * spec["percent"] / 100))]).to_numpy()
    else:
        held = _draws(sample_ids) < spec["percent"] / 100
    if held.all() or not held.any():
        advice = ' It is drawn before "select", so select more, or name its values.' if "by" in spec else ""
        raise InputError(f"it would hold out {'all' if held.all() else 'none'} of the samples.{advice}")
    return held


def _draws(sample_ids: pd.DataFrame) -> np.ndarray:
    """By file and row there, so that a changed `select` holds out the same samples."""
    draws, rows = np.empty(len(sample_ids)), sample_ids["row"].to_numpy()
    for file, members in sample_ids.groupby("file").indices.items():
        rng = generator(0, "holdout", file) if file else generator(0, "holdout")
        draws[members] = rng.random(rows[members].max() + 1)[rows[members]]
    return draws
