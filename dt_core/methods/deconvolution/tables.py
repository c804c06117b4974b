"""The tables of a model fitted to all the responses: its curves and coefficients, with 95% intervals."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dt_core.methods.deconvolution.curves import integral, response_curve, standard_errors
from dt_core.methods.deconvolution.families import PARAMETRIC, ParametricShape
from dt_core.methods.deconvolution.model import Training
from dt_core.methods.deconvolution.solver import Estimate
from dt_core.methods.deconvolution.structure import Structure, Term

POPULATION = "population"
_N_LAGS, _N_VALUES, _MOST_CROSSED = 121, 9, 6
_NUDGE = 1e-6
_FIELDS = ["response", "parameter", "level", "term"]
_INTERVAL = ["estimate", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class _Part:
    """One response's model of one of the distribution's parameters."""

    names: dict[str, str]
    structure: Structure
    estimate: Estimate
    covariances: tuple[np.ndarray, np.ndarray]  # from the curvature, and robust
    network: Any


class Tables:
    """`units` are the groups, series or stretches that are taken to be independent."""

    def __init__(self, training: Training, units: np.ndarray) -> None:
        from scipy.special import stdtrit

        self._training, self._basis = training, training.design.rows.basis
        self._lags = np.array([float(f"{lag:.4g}") for lag in self._basis.window * np.linspace(0, 1, _N_LAGS) ** 2])
        self._quantile = float(stdtrit(max(len(np.unique(units[training.design.order])) - 1, 1), 0.975))
        self._parts = list(self._all_parts(units))

    def irf(self) -> pd.DataFrame:
        tables = []
        for part in self._parts:
            for name, term in _curved_terms(part.structure):
                curve, error = self._curve(part, term)
                added, scatter = self._network_slope(part, term)
                names = part.names | {"level": POPULATION, "term": name, "lag": self._lags}
                tables.append(pd.DataFrame(names | self._interval(curve + added, np.hypot(error, scatter))))
                own = term.convolved[0][1]
                for levels, values in self._by_level(part, [term.coefficient, *own.span]):
                    curves = values[:, [term.coefficient]] * own.shape.curves(
                        values[:, own.span], self._lags, self._basis
                    )
                    each = {"level": np.repeat(levels, _N_LAGS), "lag": np.tile(self._lags, len(levels))}
                    tables.append(pd.DataFrame(names | each | {"estimate": (curves + added).ravel()}))
        return _joined(tables, [*_FIELDS, "lag", *_INTERVAL])

    def irf_surface(self) -> pd.DataFrame:
        """An event's effect by a predictor's value, less that at its mean; also with each other one high or low."""
        tables, inputs = [], self._training.inputs
        for part in (part for part in self._parts if part.network):
            seen = inputs.predictors[inputs.seen_events][:, part.network.columns]
            usual = np.array(part.network.centres[:-1])
            terms = [term for term in part.structure.terms if term.convolved and term.convolved[0][1].family == "NN"]
            varying = np.flatnonzero(np.ptp(seen, axis=0))
            for place in varying:
                values = np.unique(np.quantile(seen[:, place], np.linspace(0.025, 0.975, _N_VALUES), method="nearest"))
                (curve, error), settings = self._curve(part, terms[place]), [(place, np.nan)]
                for other in varying[varying != place] if len(varying) <= _MOST_CROSSED else ():
                    settings += [
                        (other, value)
                        for value in np.unique(np.quantile(seen[:, other], [0.16, 0.84], method="nearest"))
                    ]
                for other, other_value in settings:
                    events = np.tile(usual, (len(values) + 1, 1))
                    events[:, other] = usual[other] if other == place else other_value
                    events[1:, place] = values
                    members = part.network.at_lags(events, self._lags, self._basis)
                    steps = (values - usual[place])[:, None]
                    members = members[:, 1:] - members[:, :1]
                    interval = self._interval(
                        steps * curve + members.mean(axis=0), np.hypot(steps * error, members.std(axis=0, ddof=1))
                    )
                    names = {
                        "term": terms[place].name,
                        "other": "" if other == place else terms[other].name,
                        "other_value": other_value,
                    }
                    grid = {"value": values.repeat(_N_LAGS), "lag": np.tile(self._lags, len(values))}
                    tables.append(pd.DataFrame(part.names | names | grid | interval))
        return _joined(tables, ["response", "term", "other", "other_value", "value", "lag", *_INTERVAL])

    def coefficients(self) -> pd.DataFrame:
        rows = [
            part.names | row for part in self._parts for term in part.structure.terms for row in self._rows(part, term)
        ]
        return _joined([pd.DataFrame(rows)], [*_FIELDS, "family", "name", *_INTERVAL, "fixed"])

    def convolved(self) -> pd.DataFrame:
        """Each predictor under its fitted shape, before its coefficient; for a free shape, its whole effect."""
        design, tables = self._training.design, []
        for part in (part for part in self._parts if part.names["parameter"] == "mean"):
            slopes = part.structure.evaluate(part.estimate.values, part.estimate.effects, design.rows, slopes=True)[1]
            columns = {}
            for name, term in _curved_terms(part.structure):
                ((_, curve),) = term.convolved
                area = (
                    curve.shape.area(part.estimate.values[curve.span], self._basis) if curve.family in PARAMETRIC else 1
                )
                columns[f"convolved_{name}"] = slopes[term.coefficient] / area
            samples = self._training.inputs.timeline.responses.index[design.order]
            tables.append(
                pd.DataFrame({"response": part.names["response"], "sample": samples} | columns).sort_values("sample")
            )
        return pd.concat(tables, ignore_index=True)

    def _all_parts(self, units: np.ndarray) -> Iterator[_Part]:
        training, fitted = self._training, self._training.whole
        for number, response in enumerate(training.inputs.spec.formula.responses):
            for which, (structure, estimate) in enumerate(
                zip(fitted.structures, fitted.estimates[number], strict=True)
            ):
                covariances = (estimate.covariance, training.robust_covariance(fitted, number, which, units))
                names = {"response": str(response), "parameter": fitted.distribution.parameters[which]}
                yield _Part(
                    names,
                    structure,
                    estimate,
                    covariances,
                    fitted.networks[number] if fitted.networks and not which else None,
                )

    def _errors(self, part: _Part, slopes: np.ndarray) -> np.ndarray:
        """The larger of the two. The robust one alone is too small where random effects absorb a unit's residuals."""
        return np.maximum(*(standard_errors(slopes, covariance) for covariance in part.covariances))

    def _curve(self, part: _Part, term: Term) -> tuple[np.ndarray, np.ndarray]:
        curve, slopes = response_curve(term, part.estimate.values, self._lags, self._basis)
        return curve, self._errors(part, slopes)

    def _interval(self, estimate: np.ndarray, error: np.ndarray) -> dict[str, np.ndarray]:
        margin = self._quantile * error
        return {name: (estimate + sign * margin).ravel() for name, sign in zip(_INTERVAL, (0, -1, 1), strict=True)}

    def _network_slope(self, part: _Part, term: Term) -> tuple[np.ndarray, np.ndarray]:
        """The straight line through what the networks add, over events: its slope's mean and SD over members."""
        ((number, curve),) = term.convolved
        if not part.network or curve.family != "NN":
            return np.zeros(_N_LAGS), np.zeros(_N_LAGS)
        inputs, place = self._training.inputs, part.network.columns.index(number)
        seen = inputs.predictors[inputs.seen_events][:, part.network.columns]
        events = seen[:: max(1, len(seen) // 1000)]
        design = events if not np.ptp(events, axis=0).all() else np.column_stack([events, np.ones(len(events))])
        members = np.linalg.pinv(design)[place] @ part.network.at_lags(events, self._lags, self._basis)
        return members.mean(axis=0), members.std(axis=0, ddof=1)

    def _by_level(self, part: _Part, wanted: list[int]) -> Iterator[tuple[list[str], np.ndarray]]:
        """For each grouping in which any of these parameters varies: its levels, and levels × all the values."""
        for name, varying, effects in zip(
            part.structure.varying, part.structure.random, part.estimate.effects, strict=True
        ):
            if np.isin(wanted, varying).any():
                values = np.tile(part.estimate.values, (len(effects), 1))
                values[:, varying] += effects
                yield [f"{name}={level}" for level in self._training.inputs.encoder.groups[name]], values

    def _rows(self, part: _Part, term: Term) -> Iterator[dict[str, Any]]:
        curve = term.convolved[0][1] if len(term.convolved) == 1 else None
        names = {"term": term.name, "family": curve.family if curve else "product" if term.convolved else "lag zero"}
        if part.names["parameter"] == "spread" and part.structure.size == 1:
            rows = list(self._parameter_rows(part, "sd", 0, np.exp))
        else:
            rows = list(self._coefficient_rows(part, term))
        if curve and isinstance(shape := curve.shape, ParametricShape):
            for name, number in zip(shape.trained, curve.span, strict=True):
                rows += self._parameter_rows(part, name, number, shape.parameters[name].natural)
            for name in (name for name in shape.given if name not in shape.trained):
                rows.append({"level": POPULATION, "name": name, "estimate": shape.given[name], "fixed": 1})
        return (names | {"fixed": 0} | row for row in rows)

    def _coefficient_rows(self, part: _Part, term: Term) -> Iterator[dict[str, Any]]:
        values, of = part.estimate.values, partial(integral, term, basis=self._basis)
        slopes = (of(values + _NUDGE * np.eye(len(values))) - of(values)) / _NUDGE
        added = np.trapezoid(self._network_slope(part, term)[0], self._lags) if len(term.convolved) == 1 else 0.0
        interval = self._interval(of(values) + added, self._errors(part, slopes[:, None]))
        yield {"level": POPULATION, "name": "coefficient"} | {key: own[0] for key, own in interval.items()}
        yield from self._random_rows(part, "coefficient", term.coefficient, lambda own: of(own) + added)

    def _parameter_rows(
        self, part: _Part, name: str, number: int, natural: Callable[..., Any]
    ) -> Iterator[dict[str, Any]]:
        """Its interval is symmetric on the unbounded scale."""
        values = part.estimate.values
        ends = self._interval(values[[number]], self._errors(part, np.eye(len(values))[:, [number]]))
        estimate, *limits = (float(natural(end[0])) for end in ends.values())
        yield {"level": POPULATION, "name": name} | dict(zip(_INTERVAL, (estimate, *sorted(limits)), strict=True))
        yield from self._random_rows(part, name, number, lambda own: natural(own[..., number]))

    def _random_rows(self, part: _Part, name: str, number: int, of: Callable[..., Any]) -> Iterator[dict[str, Any]]:
        structure, estimate = part.structure, part.estimate
        for grouping, varying, variances in zip(structure.varying, structure.random, estimate.variances, strict=True):
            for step in np.sqrt(variances[varying == number, None]) * (np.arange(structure.size) == number):
                spread = abs(of(estimate.values + step) - of(estimate.values - step)) / 2
                yield {"level": f"SD over {grouping}", "name": name, "estimate": float(spread)}
        for levels, own in self._by_level(part, [number]):
            yield from (
                {"level": level, "name": name, "estimate": value} for level, value in zip(levels, of(own), strict=True)
            )


def _curved_terms(structure: Structure) -> list[tuple[str, Term]]:
    """A predictor that is under two families is told apart by them."""
    terms = [term for term in structure.terms if len(term.convolved) == 1]
    counts = Counter(term.name for term in terms)
    return [
        (term.name if counts[term.name] == 1 else f"{term.name} ({term.convolved[0][1].family})", term)
        for term in terms
    ]


def _joined(tables: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return (pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()).reindex(columns=columns)
