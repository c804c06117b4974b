"""Cuts a long recording, or each of its annotated spans, into windows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dt_core.errors import InputError, note, require_known
from dt_core.names import SPAN, TRIAL_COUNT, WHOLE_RECORDING, WINDOW_END, WINDOW_START

MOST_WINDOWS = 5_000_000


@dataclass(frozen=True)
class Windows:
    seconds: float
    step: float
    spans: bool | None  # whether to cut within the events' spans, if the job says

    @classmethod
    def of(cls, given: Any) -> Windows:
        given = {"seconds": given} if not isinstance(given, Mapping) else given
        require_known("windows key", given, ("seconds", "step", "spans"))
        lengths = given.get("seconds"), given.get("step", given.get("seconds"))
        if not all(type(length) in (int, float) and 0 < length < np.inf for length in lengths):
            raise InputError('"windows" needs "seconds", and may have a "step", as in {"seconds": 30, "step": 30}.')
        return cls(lengths[0], lengths[1], given.get("spans"))

    def length(self, rate: float) -> int:
        if min(self.seconds / 2, self.step) * rate < 1:
            raise InputError(f'"windows" is in seconds, and the data has a value every {1 / rate:.3g} s.')
        return round(self.seconds * rate)

    def over(self, events: pd.DataFrame, raw: Any, name: str, *, were_chosen: bool) -> pd.DataFrame:
        """A row for each, with its span's columns. `events` may be empty."""
        rate, total = raw.info["sfreq"], raw.n_times / raw.info["sfreq"]
        durations = pd.to_numeric(events.get("duration", pd.Series(0, events.index)), errors="coerce").fillna(0)
        in_spans = self.spans
        if in_spans is None:
            in_spans = were_chosen or durations.sum() > total / 2
        if not in_spans:
            if len(events):
                note('The windows cover the whole recording. To cut only some annotated spans, list them in "events".')
            events, durations = (
                pd.DataFrame({"_sample": [raw.first_samp], "event": WHOLE_RECORDING}),
                pd.Series([total]),
            )
        elif len(events) and (durations * rate < 1.5).all():
            note("The events have no duration, so each one's span lasts until the next.")
            durations = (events["_next"] - events["_sample"]) / rate
        firsts = events["_sample"].to_numpy()
        room = np.minimum(np.rint(durations.to_numpy() * rate), raw.first_samp + raw.n_times - firsts) - self.length(
            rate
        )
        counts = np.floor(room / (self.step * rate) + 1 + 1e-9).clip(0).astype(int)
        if not counts.any():
            longest = f"the longest span lasts {durations.max():g} s" if len(events) else "it has no span"
            raise InputError(f"no window of {self.seconds:g} s fits: {longest}.")
        if counts.sum() > MOST_WINDOWS:
            raise InputError(f'that is {counts.sum():,} windows, and the limit is {MOST_WINDOWS:,}. Raise "step".')
        if not counts.all():
            note(f"{name}: left out {np.sum(counts == 0)} of {len(counts)} spans, which are shorter than a window.")
        spans = np.arange(len(counts)).repeat(counts)
        numbers = np.arange(len(spans)) - (counts.cumsum() - counts)[spans]
        starts = firsts[spans] + np.rint(numbers * self.step * rate).astype(int)
        table = events.drop(columns=["onset", "duration", "_next", "epoch", TRIAL_COUNT], errors="ignore").iloc[spans]
        times = {WINDOW_START: starts - raw.first_samp, WINDOW_END: starts - raw.first_samp + self.length(rate)}
        table = table.assign(_sample=starts, **{SPAN: spans}, **{key: own / rate for key, own in times.items()})
        table = table.sort_values("_sample", kind="stable", ignore_index=True)
        return table.assign(epoch=np.arange(len(table)), **{TRIAL_COUNT: len(table)})
