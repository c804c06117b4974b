"""The tables of a model fitted to all the responses: its curves and coefficients, with 95% intervals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dt_core.cdr.curves import response_curve, standard_errors
from dt_core.cdr.families import ParametricShape
from dt_core.cdr.likelihood import rows_for
from dt_core.cdr.model import Training
from dt_core.cdr.solver import Estimate, Problem, robust_covariance
from dt_core.cdr.structure import Structure, Term

POPULATION = "population"
_N_LAGS, _N_VALUES, _MOST_CROSSED = 121, 9, 6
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

        self._training, self._window = training, training.design.rows.basis.window
        self._lags = np.array([float(f"{lag:.4g}") for lag in self._window * np.linspace(0, 1, _N_LAGS) ** 2])
        units = np.unique(units[training.design.order], return_inverse=True)[1]
        self._quantile = float(stdtrit(max(units.max(), 1), 0.975))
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
                        values[:, own.span], self._lags, self._window
                    )
                    each = {"level": np.repeat(levels, _N_LAGS), "lag": np.tile(self._lags, len(levels))}
                    tables.append(pd.DataFrame(names | each | {"estimate": (curves + added).ravel()}))
        return _joined(tables, [*_FIELDS, "lag", *_INTERVAL])

    def irf_surface(self) -> pd.DataFrame:
        """An event's effect by a predictor's value, less that at its mean; also with each other one high or low."""
        tables, inputs = [], self._training.inputs
        for part in (part for part in self._parts if part.network):
            seen, usual = (
                inputs.predictors[inputs.seen_events][:, part.network.columns],
                np.array(part.network.centres[:-1]),
            )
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
                    members, steps = (
                        part.network.at_lags(events, self._lags, self._window),
                        (values - usual[place])[:, None],
                    )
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
            columns = {f"convolved_{name}": slopes[term.coefficient] for name, term in _curved_terms(part.structure)}
            samples = self._training.inputs.timeline.responses.index[design.order]
            tables.append(
                pd.DataFrame({"response": part.names["response"], "sample": samples} | columns).sort_values("sample")
            )
        return pd.concat(tables, ignore_index=True)

    def _all_parts(self, units: np.ndarray) -> Iterator[_Part]:
        training, fitted = self._training, self._training.whole
        for number, response in enumerate(training.inputs.recipe.formula.responses):
            values, etas = (
                training.responses[number, training.design.order],
                fitted.predictors(number, training.inputs, training.design)[0],
            )
            for which, (structure, estimate) in enumerate(
                zip(fitted.structures, fitted.estimates[number], strict=True)
            ):
                (residuals, weights), rows = (
                    fitted.distribution.working(values, etas, which),
                    rows_for(structure, training.design.rows),
                )
                own = structure.evaluate(estimate.values, estimate.effects, rows, slopes=False)[0]
                problem = Problem(rows, own + residuals, np.sqrt(weights * estimate.dispersion), 0.0, len(values))
                covariances = (estimate.covariance, robust_covariance(structure, problem, estimate, units))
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
        curve, slopes = response_curve(term, part.estimate.values, self._lags, self._window)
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
        members = np.linalg.pinv(design)[place] @ part.network.at_lags(events, self._lags, self._window)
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
        values, curve = part.estimate.values, term.convolved[0][1] if len(term.convolved) == 1 else None
        names = {
            "term": term.name,
            "family": curve.family if curve else "product" if term.convolved else "lag zero",
            "fixed": 0,
        }
        entries: list[tuple[str, int, Any]] = [("coefficient", term.coefficient, np.positive)]
        if curve and isinstance(shape := curve.shape, ParametricShape):
            entries += [
                (name, n, shape.parameters[name].natural) for name, n in zip(shape.trained, curve.span, strict=True)
            ]
            for name in (name for name in shape.given if name not in shape.trained):
                yield names | {"level": POPULATION, "name": name, "estimate": shape.given[name], "fixed": 1}
        elif curve:
            heights, slopes = response_curve(term, values, self._lags, self._window)
            area = np.trapezoid(heights + self._network_slope(part, term)[0], self._lags)
            interval = self._interval(area, self._errors(part, np.trapezoid(slopes, self._lags)[:, None]))
            yield names | {"level": POPULATION, "name": "area"} | {key: own[0] for key, own in interval.items()}
            entries = [("gain", term.coefficient, np.positive)]
        elif part.names["parameter"] == "spread" and part.structure.size == 1:
            entries = [("sd", 0, np.exp)]
        for name, number, natural in entries:
            ends = self._interval(values[[number]], self._errors(part, np.eye(len(values))[:, [number]]))
            estimate, *limits = (float(natural(end[0])) for end in ends.values())
            if name != "gain":
                yield (
                    names
                    | {"level": POPULATION, "name": name}
                    | dict(zip(_INTERVAL, (estimate, *sorted(limits)), strict=True))
                )
            for grouping, varying, variances in zip(
                part.structure.varying, part.structure.random, part.estimate.variances, strict=True
            ):
                for spread in np.sqrt(variances[varying == number]):
                    width = abs(natural(values[number] + spread) - natural(values[number] - spread)) / 2
                    yield names | {"level": f"SD over {grouping}", "name": name, "estimate": width}
            for levels, own in self._by_level(part, [number]):
                for level, value in zip(levels, natural(own[:, number]), strict=True):
                    yield names | {"level": level, "name": name, "estimate": value}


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
