"""The stimuli that are to be described, and what describes them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.dataset import column
from dt_core.data.paths import Found, Match
from dt_core.data.selection import value_key
from dt_core.errors import InputError, listing, note

UNTRAINED = " untrained"
type SavedLayers = Callable[[Path, Callable[[tuple[int, ...]], np.ndarray], bool], dict[str, np.ndarray]]


def rivals_among(names: Collection[str]) -> list[str]:
    """Without untrained twins, and with a network as its best layer."""
    chosen = tuple(name.removesuffix("best") for name in names if name.endswith("/best"))
    return [
        name for name in names if name.endswith("/best") or not (name.startswith(chosen) or name.endswith(UNTRAINED))
    ]


@dataclass(frozen=True, eq=False)
class Stimuli:
    """A row for each sample or event."""

    table: pd.DataFrame
    is_needed: np.ndarray  # a row that is not may lack a value, and is then all zeros
    texts: np.ndarray | None = None  # words with one number here are one text, in the order of their rows

    def take(self, rows: np.ndarray) -> Stimuli:
        return Stimuli(self.table[rows], self.is_needed[rows], None if self.texts is None else self.texts[rows])

    def codes(self, names: list[str]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
        """Each row's place among the distinct values of these attributes, or -1; and those values."""
        columns = [self.known(name) for name in names]
        is_there = np.all([np.ones(len(self.table), bool), *(values.notna() for values in columns)], axis=0)
        if not names:
            return np.zeros(len(is_there), int), [()]
        found, distinct = pd.MultiIndex.from_arrays([values[is_there] for values in columns]).factorize()
        codes = np.full(len(is_there), -1)
        codes[is_there] = found
        return codes, [tuple(map(value_key, each)) for each in distinct]

    def known(self, name: str) -> pd.Series:
        values = column(self.table, name)
        if (missing := values.isna() & self.is_needed).any():
            raise InputError(f'"{name}" has no value for {missing.sum()} samples. Leave them out with "select".')
        if values.isna().any() and not self.is_needed.any():
            note(f'The {values.isna().sum()} events with no "{name}" count as zero in its description.')
        return values

    def files(self, found: Found) -> tuple[np.ndarray, list[Match]]:
        """Each row's place among the files, which the fields of their path pick; and those files."""
        names = list(found.matches[0].fields)
        codes, keys = self.codes(names)
        matches = {tuple(match.fields.values()): match for match in found.matches}
        if len(matches) < len(found.matches):
            raise InputError(f"{found.whole} fits several files. Put an attribute in it, as in {{stimulus}}.")
        if missing := [key for key in keys if key not in matches]:
            raise InputError(f"{found.whole} has no file for {listing(names)} {listing(map(listing, missing), 5)}.")
        return codes, [matches[key] for key in keys]


@dataclass(frozen=True, eq=False)
class Description:
    name: str  # a layer is `source/layer`
    source: str  # its key in `features`
    distinct: np.ndarray  # stimuli × features
    rows: np.ndarray  # for each row of the Stimuli, its stimulus or -1
    columns: tuple[str, ...] = ()  # none for a layer

    @property
    def values(self) -> np.ndarray:
        """Rows × features."""
        return np.where(self.rows[:, None] < 0, 0, self.distinct[self.rows])

    def combined(self, weights: object) -> np.ndarray:
        """A sparse array of anything × rows, times its values."""
        from scipy.sparse import csr_array

        known = np.flatnonzero(self.rows >= 0)
        picking = csr_array(
            (np.ones(len(known), np.float32), (known, self.rows[known])), (len(self.rows), len(self.distinct))
        )
        return (weights @ picking) @ self.distinct
