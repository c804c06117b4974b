"""BIDS events files, and the attributes that they give to fMRI volumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.bids import metadata
from dt_core.data.confounds import read_confounds
from dt_core.data.dataset import RunTables
from dt_core.data.sources import distinct_names
from dt_core.data.tables import read_table, require_numbers
from dt_core.errors import InputError, Notes, counted, listing, located, note
from dt_core.names import RUN_TR, as_list, match_name

_ROUNDING = 1e-4  # of a volume
FIRST_ROW, STOP_ROW, RUN_ROW = "_first_row", "_stop_row", "_run_row"  # as loaded: of an event's volumes, and its run's


def read_events(path: str) -> pd.DataFrame:
    """Rows with no onset are still there, so that the others keep their numbers."""
    with located(Path(path).name):
        table = read_table(path)
        standard = ("onset", "duration", "trial_type")
        table = table.rename(
            columns={name: plain for name in table if (plain := name.lower().replace(" ", "_")) in standard}
        )
        match_name("onset", table.columns, "column")
        for name in table.columns.intersection(["onset", "duration"]):
            require_numbers(table[name])
            if (wrong := np.isinf(table[name]) | ((table[name] < 0) & (name == "duration"))).any():
                raise InputError(f"line {wrong.idxmax()} has no valid {name}.")
        if table["onset"].isna().all():
            raise InputError("no row has an onset.")
    if n_timeless := table["onset"].isna().sum():
        note(f"{Path(path).name}: left out {counted(n_timeless, 'row')} with no onset.")
    return table


@dataclass(frozen=True)
class Run:
    image: str
    n_volumes: int
    header_tr: float | None


def volume_attributes(
    runs: Sequence[Run], events: str | Sequence[str] | None, given_tr: float | None, confounds: Any = None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row per volume. And for the axes: `tr`, if all runs agree on it, and the `runs` that have events or confounds.

    Each image has its own events file, unless they are the volumes of one run.
    """
    if given_tr is not None and not (isinstance(given_tr, int | float) and 0 < given_tr < 100):
        raise InputError(f'"tr" must be the seconds between volumes, not {given_tr!r}.')
    lengths, files = [run.n_volumes for run in runs], as_list(events)
    timed = [replace(runs[0], n_volumes=len(runs))] if max(lengths) == 1 and len(files) <= 1 else runs
    timings = [_timing(run, given_tr) for run in timed]
    table = pd.DataFrame(index=pd.RangeIndex(sum(lengths)))
    tables: list[RunTables] = []
    if files and len(files) != len(timed):
        raise InputError(f"there are {len(files)} events files for {len(timed)} images. Put {{run}} in both paths.")
    if files or confounds is not None:
        edges, each = [times for times, _ in timings], _each_run(confounds, len(timed))
        read = list(map(_read_run, timed, files or [""] * len(timed), edges, each, strict=True))
        table, tables = pd.concat([labels for labels, _ in read], ignore_index=True), [own for _, own in read]
    if len(runs) > 1:
        table["source_file"] = np.repeat(distinct_names([run.image for run in runs]), lengths)
    trs = {tr for _, tr in timings}
    if len(trs) > 1:
        table[RUN_TR] = np.repeat([tr or np.nan for _, tr in timings], lengths)
    return table, {"tr": trs.pop() if len(trs) == 1 else None, "runs": tables}


def _each_run(confounds: Any, count: int) -> list[Any]:
    """A path with * has become a list, in the images' order."""
    paths = confounds.get("path") if isinstance(confounds, Mapping) else confounds
    if paths is None:
        return [confounds] * count
    if len(paths := as_list(paths)) != count:
        raise InputError(f"there are {len(paths)} files of confounds for {count} images.")
    return [{**confounds, "path": path} for path in paths] if isinstance(confounds, Mapping) else paths


def _read_run(run: Run, path: str, edges: np.ndarray | None, confounds: Any) -> tuple[pd.DataFrame, RunTables]:
    if edges is None:
        what = "events" if path else "confounds"
        raise InputError(f'{what} need the seconds between volumes, which the image does not state. Give "tr".')
    nuisance = pd.DataFrame(index=range(run.n_volumes)), np.ones(run.n_volumes, bool)
    if confounds is not None:
        nuisance = read_confounds(confounds, run.image, run.n_volumes)
    if not path:
        return pd.DataFrame(index=range(run.n_volumes)), RunTables(
            Path(run.image).name, edges[:-1], pd.DataFrame(), *nuisance
        )
    events = _typed_events(path)
    labels, notes = _labelled(events, Path(path).name, edges)
    for text, is_warning in notes.items():
        note(text, is_warning=is_warning)
    return labels, RunTables(Path(path).name, edges[:-1], events, *nuisance, frozenset(notes))


def _timing(run: Run, given_tr: float | None) -> tuple[np.ndarray | None, float | None]:
    """When each volume starts and the last one ends, and the TR. The job overrules sidecars, and they the header."""
    stated, name = metadata(run.image), Path(run.image).name
    start = float(stated.get("StartTime", 0))
    if "VolumeTiming" in stated and given_tr is None:
        times = np.asarray(stated["VolumeTiming"], float)
        if len(times) != run.n_volumes or len(times) < 2 or (np.diff(times) <= 0).any():
            raise InputError(f"VolumeTiming must have a rising time for each of the {run.n_volumes} volumes of {name}.")
        return start + np.append(times, times[-1] + np.diff(times).min()), None
    tr = given_tr or stated.get("RepetitionTime") or run.header_tr
    if tr is None:
        return None, None
    if not isinstance(tr, int | float) or not 0 < tr < 100:
        raise InputError(f"the RepetitionTime of {name} must be in seconds, not {tr!r}.")
    return start + tr * np.arange(run.n_volumes + 1), float(tr)


def onsets_and_durations(events: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    onsets = events["onset"].to_numpy(float)
    return onsets, np.nan_to_num(np.broadcast_to(np.asarray(events.get("duration", 0), float), len(onsets)))


def volumes_of(events: pd.DataFrame, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range of the volumes that start during each event; for one too brief for any, the volume that it falls in."""
    (starts, durations), slack = onsets_and_durations(events), _ROUNDING * np.diff(edges).min()
    firsts, stops = (np.searchsorted(edges[:-1], times - slack) for times in (starts, starts + durations))
    falls_in = np.searchsorted(edges, starts + slack, "right") - 1
    falls_in[(falls_in < 0) & (starts >= 0)] = 0  # before a StartTime
    has_none = firsts >= stops
    return np.where(has_none, falls_in.clip(0), firsts), np.where(has_none, falls_in + 1, stops).clip(
        max=len(edges) - 1
    )


def _labelled(events: pd.DataFrame, name: str, edges: np.ndarray) -> tuple[pd.DataFrame, Notes]:
    n_volumes, step = len(edges) - 1, np.diff(edges).min()
    starts, durations = onsets_and_durations(events)
    if late := np.count_nonzero(starts >= edges[-1]):
        text = f"{name}: {late} of {len(events)} events start after the run's {n_volumes} volumes of {step:g} s"
        if late > len(events) / 4:
            raise InputError(f'{text}. Onsets must be in seconds; check "tr" too.')
        note(f"{text}.", is_warning=True)
    firsts, stops = volumes_of(events, edges)
    codes, is_brief = pd.factorize(events["trial_type"])[0], durations < step / 2
    # A button press takes no volume from its trial, and a row with no type takes none from any other.
    ranks = np.where(codes < 0, 2, is_brief)
    owner, contested = np.full(n_volumes, -1), np.zeros(n_volumes, bool)
    for event in np.lexsort((starts, ranks)):
        span = np.arange(firsts[event], stops[event])
        span = span[(owner[span] < 0) | (ranks[owner[span]] == ranks[event])]
        contested[span] |= (owner[span] >= 0) & (codes[owner[span]] != codes[event])
        owner[span] = event
    notes: Notes = {}
    if contested.any():
        notes[f"{name}: {contested.sum()} volumes belong to events of different types, and get no trial_type."] = True
    if len(unused := events["trial_type"][~np.isin(events.index, owner) & (starts < edges[-1])]):
        types = listing(unused.fillna("n/a").unique(), 5)
        notes[f"{name}: {counted(len(unused), 'event')} ({types}) got no volume of their own."] = False
    table = events.reindex(np.where(contested, -1, owner))
    table.iloc[owner < 0, table.columns.get_loc("trial_type")] = "rest"
    return table, notes


def _typed_events(path: str) -> pd.DataFrame:
    events, name = read_events(path).dropna(subset="onset"), Path(path).name
    if "trial_type" not in events or events["trial_type"].isna().all():
        note(f'{name} has no trial_type, so every event\'s is "event".')
        events = events.assign(trial_type="event")
    return events.astype({"trial_type": object}).reset_index(drop=True)
