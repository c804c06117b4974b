"""Signs that a job's times or terms are not what its author meant."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dt_core.errors import InputError
from dt_core.methods.deconvolution.structure import Structure
from dt_core.methods.deconvolution.timeline import Timeline

_OTHER_UNIT = 200  # a ratio that only another unit explains
_SLOWEST_GAP = 60  # seconds
_SAME_TERM = 0.99999  # correlation between two estimates


def require_one_clock(timeline: Timeline) -> None:
    events, responses = np.ptp(timeline.event_times), np.ptp(timeline.times)
    if (
        events
        and responses
        and min(len(timeline.times), len(timeline.event_times)) > 20
        and not 1 / _OTHER_UNIT < events / responses < _OTHER_UNIT
    ):
        raise InputError(
            f"the events span {events:.4g} s and the responses {responses:.4g} s. Give both tables' times in one unit."
        )


def require_same_pace(timeline: Timeline, usual_gap: float) -> None:
    gap = timeline.usual_gaps(np.arange(len(timeline.times)))[1]
    if gap and usual_gap and not 1 / _OTHER_UNIT < gap / usual_gap < _OTHER_UNIT:
        raise InputError(
            f"events are {gap:.3g} s apart here, and were {usual_gap:.3g} s apart for the model. Check the time unit."
        )


def about_times(timeline: Timeline, structure: Structure) -> Iterator[str]:
    rows = np.arange(len(timeline.times))
    if (gap := timeline.usual_gaps(rows)[1]) > _SLOWEST_GAP:
        yield f'Events are about {gap:.0f} s apart. If the times are in milliseconds, set "time_unit": "ms".'
    order = np.argsort(timeline.series, kind="stable")
    restarts = np.flatnonzero((np.diff(timeline.times[order]) < 0) & (np.diff(timeline.series[order]) == 0))
    for name, values in timeline.responses.items() if 0 < len(restarts) < len(rows) / 10 else ():
        changes = np.diff(pd.factorize(values)[0][order]) != 0
        if changes[restarts].all() and changes.sum() < len(rows) / 10:
            yield f'Time starts again where "{name}" changes. If each {name} has its own timeline, add it to "series".'
            break
    now = timeline.windows(rows, 0, None)
    if (
        any(curve.family in ("Gamma", "GammaShapeGT1") for curve in structure.curves)
        and np.mean(now.stops > now.firsts) > 0.9
    ):
        yield "A Gamma is zero at lag zero, so it misses an event's effect on its own response. ShiftedGamma does not."


def about_terms(structure: Structure, covariance: np.ndarray) -> Iterator[str]:
    terms = [term for term in structure.terms if covariance[term.coefficient, term.coefficient] > 0]
    block = covariance[np.ix_(*[[term.coefficient for term in terms]] * 2)] if terms else np.empty((0, 0))
    alike = np.triu(np.abs(block) > _SAME_TERM * np.outer(*[np.sqrt(np.diag(block))] * 2), 1)
    for first, second in np.argwhere(alike)[:1]:
        yield f"{terms[first].name} and {terms[second].name} cannot be told apart, so their coefficients mean nothing."
