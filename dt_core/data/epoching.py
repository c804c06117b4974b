"""Cuts a continuous MNE recording into epochs around its events."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dt_core.data.events import read_events
from dt_core.data.selection import ordered_values, value_key
from dt_core.data.sources import names_a_table
from dt_core.errors import InputError, listing, log, unknown
from dt_core.machine import require_memory

_DEFAULT_TMIN, _DEFAULT_TMAX = -0.2, 0.8
_NOT_EVENTS = r"(?i)bad|edge|boundary|new segment|comment/"


def cut_epochs(
    raw: Any,
    channels: list[str],
    events: Any,
    tmin: float | None,
    tmax: float | None,
    band: Sequence[float | None] | None,
) -> Any:
    """The epochs' metadata has `event`, and the columns of an events file."""
    import mne

    table = _from_file(raw, events) if names_a_table(events) else _chosen(_markers(raw), events)
    table = table.sort_values("_sample", kind="stable").drop_duplicates(["_sample", "event"], ignore_index=True)
    if len(together := table[table.duplicated("_sample", keep=False)]):
        raise InputError(
            f"the events {listing(together['event'].iloc[:2])} happen at the same moment, so their epochs would be "
            'copies. List the events that you want in "events".'
        )
    tmin, tmax = _DEFAULT_TMIN if tmin is None else tmin, _DEFAULT_TMAX if tmax is None else tmax
    n_values = len(channels) * (raw.n_times + 1.5 * len(table) * (tmax - tmin) * raw.info["sfreq"])
    require_memory(int(8 * n_values), f"{len(channels)} channels of {raw.times[-1]:.0f} s and their epochs")
    raw.pick(channels).load_data()
    if band:
        raw.filter(*band, picks="all")
    markers = np.column_stack([table.pop("_sample"), np.zeros(len(table), int), np.ones(len(table), int)])
    epochs = mne.Epochs(raw, markers, tmin=tmin, tmax=tmax, baseline=None, picks="all", metadata=table, preload=True)
    if not len(epochs):
        raise InputError(
            f"it holds {raw.times[-1]:.1f} s, and none of its {len(table)} events has good data at {tmin} to {tmax} s."
        )
    if lost := len(table) - len(epochs):
        name = Path(raw.filenames[0] or "recording").name
        log.info(
            "%s: left out %d of %d epochs, at the recording's ends or in spans marked bad.", name, lost, len(table)
        )
    return epochs


def _from_file(raw: Any, path: str) -> pd.DataFrame:
    table = read_events(path)
    names = next((table[name] for name in ("event", "trial_type", "value") if name in table), "event")
    return table.assign(event=names, _sample=raw.first_samp + raw.time_as_index(table["onset"], use_rounding=True))


def _markers(raw: Any) -> pd.DataFrame:
    """The recording's annotations; failing those, the codes on its trigger channel."""
    import mne

    markers, codes = mne.events_from_annotations(raw, event_id=None, regexp=None)
    names = {code: str(name) for name, code in codes.items()}
    table = pd.DataFrame({"_sample": markers[:, 0], "event": pd.Series([names[c] for c in markers[:, 2]], dtype="str")})
    table = table[~table["event"].str.match(_NOT_EVENTS)]
    if table.empty and "stim" in raw:
        # BioSemi keeps the amplifier's status above the 16 trigger bits.
        is_biosemi = str(raw.filenames[0]).lower().endswith(".bdf")
        markers = mne.find_events(raw, shortest_event=1, mask=2**16 - 1 if is_biosemi else None)
        table = pd.DataFrame({"_sample": markers[:, 0], "event": markers[:, 2]})
    if table.empty:
        raise InputError(
            f"it holds a continuous recording ({raw.info['nchan']} channels, {raw.times[-1]:.1f} s) with no events. "
            'Give "events" the path of a table of onsets.'
        )
    return table


def _chosen(table: pd.DataFrame, events: Any) -> pd.DataFrame:
    """`events` lists the markers to keep, or names them: {"face": [1, 2]}."""
    if events is None:
        return table
    if not isinstance(events, Mapping):
        events = {marker: marker for marker in (events if isinstance(events, list) else [events])}
    present, new_names = {value_key(marker) for marker in table["event"]}, {}
    for name, markers in events.items():
        for marker in markers if isinstance(markers, list) else [markers]:
            if value_key(marker) not in present:
                raise unknown("event", marker, ordered_values(table["event"]))
            new_names[value_key(marker)] = name
    return table.assign(event=table["event"].map(value_key).map(new_names)).dropna()
