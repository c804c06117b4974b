"""A timeline's columns as a formula wants them, and the design that they make."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dt_core.errors import InputError, located
from dt_core.machine import require_memory
from dt_core.methods.deconvolution.basis import Basis
from dt_core.methods.deconvolution.columns import Encoder
from dt_core.methods.deconvolution.families import FreeShape
from dt_core.methods.deconvolution.spec import DeconvolutionSpec
from dt_core.methods.deconvolution.structure import Rows, lay_out
from dt_core.methods.deconvolution.timeline import Timeline, Windows
from dt_core.methods.deconvolution.warnings import require_one_clock

MAX_JOINT_EFFECTS = 5000
_MOST_PRODUCTS = 3e10


@dataclass(frozen=True, eq=False)
class Design:
    """Some responses, ready for the solver. `order` says which each row is."""

    rows: Rows
    order: np.ndarray
    windows: Windows


class Inputs:
    """A timeline's columns as the formula wants them. What the encoder lacks, it learns from `train`."""

    def __init__(
        self,
        spec: DeconvolutionSpec,
        timeline: Timeline,
        train: np.ndarray,
        encoder: Encoder,
        zero_lags: bool | None = None,
    ) -> None:
        self.spec, self.timeline, self.train, self.encoder = spec, timeline, train, encoder
        self.zero_lags = (
            timeline.windows(np.arange(len(timeline.times)), 0, None).n_pairs > 0 if zero_lags is None else zero_lags
        )
        with located("model.formula"):
            self.structure = lay_out(spec.formula, encoder, timeline, train, zero_lags=self.zero_lags)
            self.plain = encoder.of_responses(self.structure.plain, timeline, train)
            self.seen_events = timeline.windows(train, self.first_window, spec.history_length).covered()
            self.predictors = encoder.of_events(self.structure.predictors, timeline, self.seen_events)
            self.levels = encoder.group_codes(list(self.structure.varying), timeline, train)

    @cached_property
    def first_window(self) -> float:
        """Long enough for a few events and many responses, and for the families' starting shapes."""
        if self.spec.max_lag or not len(self.train):
            return self.spec.max_lag or 1.0
        response_gap, event_gap = self.timeline.usual_gaps(self.train)
        families = {curve.family for curve in self.structure.curves if not isinstance(curve.shape, FreeShape)}
        wanted = max(
            16 * response_gap,
            min(8, 64 * response_gap),
            4 * event_gap,
            32 if any(family.startswith("HRF") for family in families) else 0,
            min(16, 256 * response_gap) if families else 0,
        )
        return min(wanted or np.inf, self.timeline.longest_lag(self.train, self.spec.history_length)) or 1.0

    def responses(self) -> np.ndarray:
        with located("model.formula"):
            return np.array(
                [self.encoder.response(each, self.timeline, self.train) for each in self.spec.formula.responses]
            )

    def check(self) -> None:
        """Refuse what cannot be fitted."""
        with located("data"):
            require_one_clock(self.timeline)
        for response, values in zip(self.spec.formula.responses, self.responses(), strict=True):
            with located(f"model.formula: {response}"):
                self.spec.distribution.check(values[self.train])
        if self.structure.curves and not self.seen_events.any():
            raise InputError("no response has an event before it, within max_lag. Are both tables' times on one clock?")
        sizes = sorted(len(self.encoder.groups[name]) * len(own) for name, own in self.structure.varying.items())
        if sum(sizes[:-1]) > MAX_JOINT_EFFECTS:
            raise InputError(
                f"model.formula: beside the largest grouping, the others may have {MAX_JOINT_EFFECTS:,} effects."
            )
        if not self.affords(self.first_window):
            raise InputError('model: there are too many events in each window. Lower "max_lag" or "history_length".')

    def affords(self, window: float) -> bool:
        n_pairs = self.timeline.windows(self.train, window, self.spec.history_length).n_pairs
        return n_pairs * len(self.structure.predictors) < _MOST_PRODUCTS

    def design(self, chosen: np.ndarray, basis: Basis) -> Design:
        require_memory(12 * len(chosen) * len(self.structure.predictors) * basis.width, "the convolved predictors")
        widest_first = np.argsort([-len(own) for own in self.structure.random], kind="stable").astype(np.intp)
        keys = (self.timeline.times[chosen], self.timeline.series[chosen], *self.levels[chosen].T[widest_first[::-1]])
        order = chosen[np.lexsort(keys)]
        windows = self.timeline.windows(order, basis.window, self.spec.history_length)
        basis = basis if basis.mass else basis.weighed(windows)
        return Design(
            Rows(basis.design(windows, self.plain[order], self.predictors), self.levels[order], basis), order, windows
        )
