"""Adds a table of further attributes to the samples, by key or row by row."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, tidy_values
from dt_core.data.paths import Found, find_inputs
from dt_core.data.selection import value_key
from dt_core.data.tables import read_table
from dt_core.errors import InputError, listing, located, note
from dt_core.names import TRIAL_COUNT, as_list, grouping_names

Key = tuple[str, ...]


def find_tables(spec: Any, job_folder: Path) -> tuple[dict[str, Any], Found]:
    """The job's `attributes` in its long form, with an absolute path, and the files that it names."""
    spec = {"path": spec} if isinstance(spec, str) else spec
    with located("data.attributes"):
        found = find_inputs(spec["path"], job_folder)
    return {**spec, "path": found.whole}, found


class Joiner:
    """Samples may come in several batches, in order. `finish` then checks the table as a whole."""

    def __init__(self, spec: dict[str, Any], found: Found) -> None:
        on, self._name = spec.get("on"), Path(found.whole).name
        self._on: list[str] = list(on) if isinstance(on, dict) else as_list(on)
        columns = list(on.values()) if isinstance(on, dict) else self._on
        self.fields = list(found.matches[0].fields)
        tables, self._places, keys = [], [], []
        for match in found.matches:
            with located(match.path):
                table = _read(match.path, spec.get("columns"))
                keyless = [_key_column(table, name).isna() for name in columns]
                if keyless and (is_blank := np.any(keyless, axis=0)).any():  # as for a log's instruction screens
                    note(f"{match.path.name}: left out {is_blank.sum()} rows with no {listing(columns)}.")
                    table = table[~is_blank]
                own = _keys(table, columns, "line")
            tables.append(table)
            self._places += [f"line {line} of {match.path.name}" for line in table.index]
            keys += [(*match.fields.values(), *key) for key in own]
        whole = pd.concat(tables, ignore_index=True)
        self._table = pd.DataFrame({name: tidy_values(values.to_numpy()) for name, values in whole.items()})
        self._rows: dict[Key, list[int]] = {}
        for row, key in enumerate(keys):
            self._rows.setdefault(key, []).append(row)
        self._wanted: Counter[Key] = Counter()

    @property
    def by_row(self) -> bool:
        return not self._on

    def join(self, attributes: pd.DataFrame) -> pd.DataFrame:
        with located("data.attributes"):
            keys = _keys(attributes, [*self.fields, *self._on], "sample")
            if TRIAL_COUNT in attributes and "epoch" in map(str.casefold, self._on):
                keys = self._as_numbered_in_the_log(keys, attributes[TRIAL_COUNT].fillna(np.inf).tolist())
            rows = self._next_rows(keys) if self.by_row else self._keyed_rows(keys)
            joined = self._table.iloc[rows].set_axis(attributes.index)
            return self._merged(attributes, joined)

    def finish(self) -> None:
        if self.by_row:
            for key, count in self._wanted.items():
                if count != len(self._rows[key]):
                    with located("data.attributes"):
                        raise self._count_error(key)
        unused = sum(len(rows) for key, rows in self._rows.items() if key not in self._wanted)
        if unused:
            note(f"{self._name}: dropped {unused} of {len(self._table)} rows, which have no sample.")

    def _as_numbered_in_the_log(self, keys: list[Key], counts: list[float]) -> list[Key]:
        """A log may count from 1. Any other trial that its recording never had may mean a lost trigger."""
        place = len(self.fields) + list(map(str.casefold, self._on)).index("epoch")

        def recording(key: Key) -> Key:
            return (*key[:place], *key[place + 1 :])

        logged, firsts = defaultdict(list), {}
        for key in self._rows:
            if key[place].isdecimal():
                logged[recording(key)].append(int(key[place]))
        recordings = list(zip(map(recording, keys), counts, strict=True))
        for (own, count), key in dict(zip(recordings, keys, strict=True)).items():
            first, last = min(logged[own], default=0), max(logged[own], default=0)
            firsts[own, count] = int((first, last) == (1, count))
            if firsts[own, count]:
                note(f"{self._name} counts trials from 1, so its trial 1 is epoch 0.")
            elif last >= count:
                raise InputError(
                    f"{self._name} has trials {first} to {last}, but the recording has {count:.0f} (the last that is "
                    f'kept is {self._describe(key)}). A trigger may be lost, or "events" may keep only some trials. '
                    "Remove the rows that have no epoch, and number the rest in order."
                )
        return [
            (*key[:place], str(int(key[place]) + firsts[own]), *key[place + 1 :])
            for key, own in zip(keys, recordings, strict=True)
        ]

    def _next_rows(self, keys: list[Key]) -> list[int]:
        places = []
        for key in keys:
            places.append(self._wanted[key])
            self._wanted[key] += 1
        for key in dict.fromkeys(keys):
            if self._wanted[key] > len(self._rows.get(key, ())):
                raise self._count_error(key)
        return [self._rows[key][place] for key, place in zip(keys, places, strict=True)]

    def _keyed_rows(self, keys: list[Key]) -> list[int]:
        self._wanted.update(keys)
        if missing := [key for key in keys if key not in self._rows]:
            raise InputError(
                f"{self._name} has no row for {len(missing)} of the samples. The first: {self._describe(missing[0])}."
            )
        for key in dict.fromkeys(keys):
            if len(self._rows[key]) > 1:
                raise InputError(
                    f"{self._describe(key)} is at both {' and '.join(self._places[r] for r in self._rows[key][:2])}. "
                    'Remove one, or add to "on" the columns that tell them apart.'
                )
        return [self._rows[key][0] for key in keys]

    def _count_error(self, key: Key) -> InputError:
        which = f" for {self._describe(key)}" if key else ""
        return InputError(
            f"{self._name} has {len(self._rows.get(key, ()))} rows{which}, but there are {self._wanted[key]} samples. "
            'Give a row per sample, or join on a shared column with "on". A file with no header needs '
            '"columns", and data with its samples on a later axis needs "sample_axis".'
        )

    def _describe(self, key: Key) -> str:
        return ", ".join(f"{name} {value}" for name, value in zip([*self.fields, *self._on], key, strict=True))

    def _merged(self, attributes: pd.DataFrame, joined: pd.DataFrame) -> pd.DataFrame:
        """A column that both have must divide the samples alike, which also catches rows out of order."""
        existing = {name.casefold(): name for name in attributes}
        shared = [name for name in joined if name.casefold() in existing]
        for name in shared:
            ours, theirs = attributes[existing[name.casefold()]].map(value_key), joined[name].map(value_key)
            alike = np.array_equal(pd.factorize(ours)[0], pd.factorize(theirs)[0])
            if not alike or (set(ours) == set(theirs) and not (ours == theirs).all()):
                sample = (ours != theirs).idxmax()
                raise InputError(
                    f'"{name}" is {ours[sample]} for sample {sample} in the data, but {theirs[sample]} in '
                    f"{self._name}. Check the order of the rows, or rename the column."
                )
        return pd.concat([attributes, joined.drop(columns=shared)], axis=1)


def _read(path: Path, columns: list[str] | None) -> pd.DataFrame:
    """A table; or a .npy of labels, which are named after the file unless `columns` says."""
    if path.suffix.lower() != ".npy":
        return read_table(path, columns)
    try:
        values = np.load(path, allow_pickle=False)
        return pd.DataFrame(values.reshape(len(values), -1), columns=columns or [path.stem])
    except (ValueError, EOFError, TypeError) as error:
        raise InputError(
            f'it must hold numbers or text (no objects), with a name in "columns" for each column: {error}'
        ) from error


def _key_column(table: pd.DataFrame, name: str) -> pd.Series:
    """BIDS's participant_id "sub-01" is subject 1."""
    if grouping_names([name], "subject"):
        people = grouping_names(table.columns, "subject")
        values = column(table, people[0] if len(people) == 1 else name)
        return values.str.removeprefix("sub-") if pd.api.types.is_string_dtype(values) else values
    return column(table, name)


def _keys(table: pd.DataFrame, names: list[str], row_word: str) -> list[Key]:
    columns = [_key_column(table, name) for name in names]
    for values in columns:
        if values.isna().any():
            raise InputError(
                f'the key "{values.name}" is empty at {row_word} {listing(values.index[values.isna()], 5)}.'
            )
    return list(zip(*(map(value_key, values) for values in columns), strict=True)) if names else [()] * len(table)
