"""Which events each response can depend on. History never crosses a series."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dt_core.data.dataset import Axes, complete_column
from dt_core.data.selection import value_key
from dt_core.errors import InputError, listing
from dt_core.names import natural_key

SAME_TIME = 1e-6  # seconds; above the rounding of a date in double precision


class Windows(NamedTuple):
    times: np.ndarray  # of the responses
    firsts: np.ndarray  # each one's events are firsts to stops
    stops: np.ndarray
    event_times: np.ndarray

    @property
    def n_pairs(self) -> int:
        return int((self.stops - self.firsts).sum())

    def covered(self) -> np.ndarray:
        """A mask of the events in any window."""
        opened, closed = (np.bincount(ends, minlength=len(self.event_times) + 1) for ends in (self.firsts, self.stops))
        return np.cumsum(opened - closed)[:-1] > 0


def text_of(values: pd.Series) -> pd.Categorical:
    """Values as text that is the same in both tables: 1, 1.0 and 01 are one. Levels are in natural order."""
    codes, distinct = pd.factorize(values)
    keys = [value_key(value) for value in distinct]
    return pd.Categorical(keys, sorted(set(keys), key=natural_key))[codes]


class Timeline:
    """`times` are the responses', in seconds. Events are sorted here; responses stay as they are."""

    def __init__(self, responses: pd.DataFrame, times: np.ndarray, axes: Axes) -> None:
        assert axes.events is not None
        self.responses, self.times, events = responses, times.ravel().astype(float), axes.events
        series = np.zeros(len(events) + len(responses), np.int64)
        for name in axes.series or ():
            both = text_of(pd.concat([complete_column(table, name).astype(object) for table in (events, responses)]))
            series = np.unique(series * len(both.categories) + both.codes, return_inverse=True)[1]
        self.series, of_events = series[len(events) :], series[: len(events)]
        if len(alone := np.flatnonzero(~np.isin(self.series, of_events))):
            first = listing(f"{name} {complete_column(responses, name).iloc[alone[0]]}" for name in axes.series or ())
            raise InputError(
                f'the series {first} has responses but no events. Add them, or leave it out with "select".'
            )
        order = np.lexsort((events["time"].to_numpy(float), of_events))
        self.events, of_events = events.iloc[order], of_events[order]
        self.event_times = self.events["time"].to_numpy(float, copy=True)
        self._series_firsts = np.searchsorted(of_events, self.series)
        self.event_clock = self.event_times - self.event_times[np.searchsorted(of_events, of_events)]
        # One sorted axis for all series, with each in a stretch of its own.
        self._clock = self.times - self.event_times[self._series_firsts]
        span = max(self.event_clock.max(), self._clock.max()) + 1
        self._event_keys, self._keys = of_events * span + self.event_clock, self.series * span + self._clock
        self._stops = np.maximum(
            np.searchsorted(self._event_keys, self._keys + SAME_TIME, "right"), self._series_firsts
        )

    def windows(self, rows: np.ndarray, max_lag: float, history_length: int | None) -> Windows:
        stops = self._stops[rows]
        firsts = np.maximum(
            np.searchsorted(self._event_keys, self._keys[rows] - max_lag - SAME_TIME), self._series_firsts[rows]
        )
        return Windows(self.times[rows], np.maximum(firsts, stops - (history_length or stops)), stops, self.event_times)

    def longest_lag(self, rows: np.ndarray, history_length: int | None) -> float:
        times, firsts, stops, event_times = self.windows(rows, np.inf, history_length)
        return float((times - event_times[firsts])[stops > firsts].max(initial=0))

    def usual_gaps(self, rows: np.ndarray) -> tuple[float, float]:
        """The median time from one response to the next, and from one event to the next."""
        order = rows[np.argsort(self._keys[rows])]
        gaps = (np.diff(self._clock[order])[np.diff(self.series[order]) == 0], np.diff(self.event_clock))
        responses, events = (float(np.median(own[own > SAME_TIME])) if (own > SAME_TIME).any() else 0.0 for own in gaps)
        return responses, events

    def units(self, fewest: int = 20, stretches: int = 24) -> np.ndarray:
        """Each response's series; or if there are under `fewest`, its one of about that many stretches."""
        series = np.unique(self.series, return_inverse=True)[1]
        if series.max() + 1 >= fewest:
            return series
        each = -(-stretches // (series.max() + 1))
        ranks = pd.Series(self.times).groupby(series).rank(method="min", pct=True).to_numpy()
        return np.unique(series * each + np.ceil(ranks * each - 1e-9), return_inverse=True)[1]
