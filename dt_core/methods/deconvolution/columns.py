"""From the two tables' columns to numbers: transforms, indicators and products."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dt_core.data.dataset import column, complete_column
from dt_core.data.tables import require_numbers, word_columns
from dt_core.errors import InputError, listing, located, unknown
from dt_core.methods.deconvolution.formula import RATE, Variable
from dt_core.methods.deconvolution.timeline import Timeline, text_of

MAX_LEVELS = 200
Column = tuple[tuple[Variable, str | None], ...]  # a product; a level stands for its indicator


def name_of(product: Column) -> str:
    return ":".join(str(variable) if level is None else f"{variable.column}[{level}]" for variable, level in product)


def has_column(table: pd.DataFrame, name: str) -> bool:
    return name.casefold() in table.columns.str.casefold()


@dataclass
class Encoder:
    """Learns what it does not know yet from the rows that it is told are training rows, and keeps it."""

    levels: dict[str, list[str] | None] = field(default_factory=dict)  # None is a number
    groups: dict[str, list[str]] = field(default_factory=dict)  # of random effects
    moments: dict[str, list[float]] = field(default_factory=dict)

    def levels_of(
        self, variable: Variable, timeline: Timeline, train: np.ndarray, *, convolved: bool
    ) -> list[str] | None:
        """Those that training has come first, since the first may be the reference."""
        if str(variable) not in self.levels:
            values = _raw(variable, timeline, in_events := _in_events(variable, timeline, convolved=convolved))
            is_number = values.dtype.kind in "biuf" or set(values) <= {True, False}
            if not is_number and "factor" not in variable.transforms and not word_columns(values.to_frame()):
                require_numbers(
                    values, f"If they are categories, write factor({variable.column}).", "line" if in_events else "row"
                )
            found = None if is_number and "factor" not in variable.transforms else list(text_of(values).categories)
            if found and (len(found) > MAX_LEVELS or variable.transforms not in ((), ("factor",))):
                raise InputError(
                    f'"{variable.column}" is text with {len(found)} values ({listing(found, 4)}). Text takes no '
                    f"transform, and may have {MAX_LEVELS} values; for more, write (1 | {variable.column})."
                )
            if found:
                seen = set(
                    text_of(values)[timeline.windows(train, np.inf, None).covered() if in_events else train].unique()
                )
                found.sort(key=lambda level: level not in seen)
            self.levels[str(variable)] = found
        return self.levels[str(variable)]

    def of_events(self, products: list[Column], timeline: Timeline, train: np.ndarray) -> np.ndarray:
        matrix = np.ones((len(timeline.events), len(products)))
        for values, product in zip(matrix.T, products, strict=True):
            for variable, level in product:
                values *= self._values(variable, level, _raw(variable, timeline, in_events=True), train, "event")
        return matrix

    def of_responses(self, products: list[Column], timeline: Timeline, train: np.ndarray) -> np.ndarray:
        """A column that only the events have is summed over those at the response's own time."""
        matrix = np.ones((len(timeline.times), len(products)))
        for values, product in zip(matrix.T, products, strict=True):
            for variable, level in product:
                if not _in_events(variable, timeline, convolved=False):
                    values *= self._values(
                        variable, level, _raw(variable, timeline, in_events=False), train, "response"
                    )
                    continue
                now = timeline.windows(np.arange(len(matrix)), 0, None)
                if not now.n_pairs:
                    raise InputError(
                        f'"{variable.column}" is a lag-zero term, but no event has the same time as a response. '
                        f"Convolve it, as in C({variable.column}, Gamma()), or put it in the responses' table."
                    )
                own = self.of_events([((variable, level),)], timeline, timeline.windows(train, 0, None).covered())
                sums = np.r_[0, np.cumsum(own[:, 0])]
                values *= sums[now.stops] - sums[now.firsts]
        return matrix

    def response(self, variable: Variable, timeline: Timeline, train: np.ndarray) -> np.ndarray:
        with located("the responses"):
            values = complete_column(timeline.responses, variable.column)
            require_numbers(values, "Rows count from 0.", "row")
        return self._values(variable, None, values, train, "response")

    def group_codes(self, names: list[str], timeline: Timeline, train: np.ndarray) -> np.ndarray:
        """Responses × groupings. A level that training did not have is -1."""
        codes = np.empty((len(timeline.times), len(names)), np.intp)
        for own, name in zip(codes.T, names, strict=True):
            if name in self.groups and not has_column(timeline.responses, name):
                own[:] = -1
                continue
            with located("the responses"):
                text = text_of(complete_column(timeline.responses, name))
            known = self.groups.setdefault(name, list(text[train].remove_unused_categories().categories))
            own[:] = pd.Index(known).get_indexer(text.categories)[text.codes]
        return codes

    def _values(
        self, variable: Variable, level: str | None, raw: pd.Series, train: np.ndarray, side: str
    ) -> np.ndarray:
        if level is not None:
            text = text_of(raw)
            if new := [name for name in text.categories if name not in (self.levels[str(variable)] or ())]:
                raise InputError(f'"{variable.column}" has the value {listing(new, 5)}, which the model does not know.')
            return np.asarray(text == level, float) if level in text.categories else np.zeros(len(raw))
        require_numbers(raw.infer_objects())
        values = raw.to_numpy(float)
        for depth, transform in enumerate(("", *variable.transforms)):
            so_far = Variable(variable.column, variable.transforms[:depth])
            if transform in ("z", "c", "s"):
                if f"{side} {so_far}" not in self.moments:
                    seen = values[train] if len(values[train]) else values
                    self.moments[f"{side} {so_far}"] = [float(seen.mean()), float(seen.std()) or 1.0]
                mean, spread = self.moments[f"{side} {so_far}"]
                values = (values - mean * (transform != "s")) / (1.0 if transform == "c" else spread)
            elif transform:
                with np.errstate(all="ignore"):
                    values = getattr(np, transform)(values)
            if len(wrong := np.flatnonzero(~np.isfinite(values))):
                hint = " For counts with zeros, use log1p." if transform == "log" else ""
                raise InputError(
                    f'{so_far} is not a finite number for {len(wrong)} {side}s, as where "{variable.column}" is '
                    f"{raw.iloc[wrong[0]]}.{hint}"
                )
        return values


def _in_events(variable: Variable, timeline: Timeline, *, convolved: bool) -> bool:
    if not convolved and has_column(timeline.responses, variable.column) and variable.column != RATE:
        return False
    if variable.column != RATE and not has_column(timeline.events, variable.column):
        known = dict.fromkeys([RATE, *timeline.events, *(() if convolved else timeline.responses)])
        raise unknown("events column" if convolved else "column", variable.column, known)
    return True


def _raw(variable: Variable, timeline: Timeline, in_events: bool) -> pd.Series:
    if not in_events:
        return complete_column(timeline.responses, variable.column)
    if variable.column == RATE:
        if RATE in timeline.events and (timeline.events[RATE] != 1).any():
            raise InputError('in a formula, "rate" is 1 for every event. Rename the events\' column of that name.')
        return pd.Series(np.ones(len(timeline.events)))
    values = column(timeline.events, variable.column)
    if len(missing := values.index[values.isna()]):
        raise InputError(
            f'the predictor "{variable.column}" has no value for {len(missing)} events, first on line {missing.min()}. '
            "A missing value is not a zero: fill it in."
        )
    return values
