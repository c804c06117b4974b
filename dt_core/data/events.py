"""BIDS events files, and the attributes that they give to fMRI volumes."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dt_core.data.sources import distinct_names
from dt_core.data.tables import read_table, require_numbers
from dt_core.errors import InputError, located, log
from dt_core.names import as_list, match_name

_ROUNDING = 1e-4  # of a volume


def read_events(path: str) -> pd.DataFrame:
    with located(Path(path).name):
        table = read_table(path)
        standard = ("onset", "duration", "trial_type")
        table = table.rename(
            columns={name: plain for name in table if (plain := name.lower().replace(" ", "_")) in standard}
        )
        match_name("onset", table.columns, "column")
        for name in table.columns.intersection(["onset", "duration"]):
            require_numbers(table[name])
            wrong = np.isinf(table[name]) | (table[name].isna() if name == "onset" else table[name] < 0)
            if wrong.any():
                raise InputError(f"line {wrong.idxmax()} has no valid {name}.")
    return table


def repetition_time(image: str, in_header: float | None, given: float | None) -> float | None:
    """From the job, else the image's BIDS sidecar, else its header."""
    if given is not None:
        if not isinstance(given, int | float) or not 0 < given < 100:
            raise InputError(f'"tr" must be the seconds between volumes, not {given!r}.')
        return float(given)
    sidecar = Path(re.sub(r"(\.(dtseries|ptseries|func))?\.\w+(\.gz)?$", ".json", image))
    stated = json.loads(sidecar.read_bytes()).get("RepetitionTime") if sidecar.is_file() else None
    return float(stated) if stated else in_header


def volume_attributes(
    images: Sequence[str], lengths: Sequence[int], events: str | Sequence[str] | None, tr: float | None
) -> pd.DataFrame:
    """A row per volume. Each image has its own events file, unless they are the volumes of one run."""
    table = pd.DataFrame(index=pd.RangeIndex(sum(lengths)))
    if files := as_list(events):
        if tr is None:
            raise InputError('events need the seconds between volumes, which the image does not state. Give "tr".')
        runs = [sum(lengths)] if len(files) == 1 and max(lengths) == 1 else lengths
        if len(files) != len(runs):
            raise InputError(f"there are {len(files)} events files for {len(runs)} images. Put {{run}} in both paths.")
        table = pd.concat([_labelled(*pair, tr) for pair in zip(files, runs, strict=True)], ignore_index=True)
    if len(images) > 1:
        table["source_file"] = np.repeat(distinct_names(list(images)), lengths)
    return table


def _labelled(path: str, n_volumes: int, tr: float) -> pd.DataFrame:
    """An event has the volumes that start during it; one too brief for any, the volume that it falls in."""
    events, name = read_events(path).reset_index(drop=True), Path(path).name
    starts = events["onset"].to_numpy(float) / tr
    ends = starts + np.nan_to_num(np.asarray(events.get("duration", 0), float)) / tr
    late = np.count_nonzero(starts >= n_volumes)
    if late:
        text = f"{name}: {late} of {len(events)} events start after the run's {n_volumes} volumes of {tr:g} s"
        if late > len(events) / 4:
            raise InputError(f'{text}. Onsets must be in seconds; check "tr" too.')
        log.warning("%s.", text)
    if "trial_type" not in events:
        log.info('%s has no trial_type column, so every event\'s is "event".', name)
    types = events.get("trial_type", pd.Series("event", events.index))
    codes = pd.factorize(types)[0]
    owner, contested = np.full(n_volumes, -1), np.zeros(n_volumes, bool)
    for event in np.argsort(starts, kind="stable"):
        first, stop = (int(np.ceil(time - _ROUNDING)) for time in (starts[event], ends[event]))
        if first >= stop:
            first = int(np.floor(starts[event] + _ROUNDING))
            stop = first + 1
        span = slice(max(first, 0), max(stop, 0))
        contested[span] |= (owner[span] >= 0) & (codes[owner[span]] != codes[event])
        owner[span] = event
    if contested.any():
        log.warning("%s: %d volumes belong to events of different types, and get no trial_type.", name, contested.sum())
    table = events.assign(trial_type=types.astype(object)).reindex(np.where(contested, -1, owner))
    table.iloc[owner < 0, table.columns.get_loc("trial_type")] = "rest"
    return table
