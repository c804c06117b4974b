"""Penalised, weighted least squares for one linear predictor, by Levenberg-Marquardt.

Minimise sum(weight × residual²) / dispersion + sum(effect² / variance) + the shapes' priors and roughness.
Between steps, the dispersion, variances and smoothing move toward their REML estimates (Wood & Fasiolo 2017).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dt_core.methods.deconvolution.equations import Equations, Grouping, level_sums
from dt_core.methods.deconvolution.families import FreeShape
from dt_core.methods.deconvolution.structure import Rows, Structure

MOST_STEPS = 300
_STRETCHES = 2.0 ** np.arange(-6, 5, 2)
_SETTLED = 0.01  # of the deviance: far below what the data can tell apart


@dataclass(frozen=True, eq=False)
class Estimate:
    values: np.ndarray
    effects: list[np.ndarray] = field(default_factory=list)  # per grouping: levels × its parameters
    variances: list[np.ndarray] = field(default_factory=list)
    smoothing: np.ndarray = field(default_factory=lambda: np.empty(0))  # per curve
    centre: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the shapes' prior
    dispersion: float = 1.0
    covariance: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # of all the values
    converged: bool = True


@dataclass(frozen=True, eq=False)
class Problem:
    """`rows` may stand in for many more; `leftover` is then the part of the squared error that they cannot change."""

    rows: Rows
    target: np.ndarray
    roots: np.ndarray | float  # of the weights
    leftover: float
    n_rows: int


class Compression:
    """Replaces each run of rows with the same levels by the Cholesky factor of its Gram matrix.

    Least squares cannot tell the difference, and a step then costs nothing in the number of responses.
    """

    def __init__(self, rows: Rows, weights: np.ndarray | None, *, allowed: bool) -> None:
        self._rows, self._roots = rows, None if weights is None else np.sqrt(weights)
        self._runs, width = rows.runs(list(range(rows.levels.shape[1]))), rows.matrix.shape[1]
        self._pays = allowed and 2 * sum(min(run.stop - run.start, width) for run in self._runs) < len(rows.matrix)

    def _weighted(self, values: np.ndarray, run: slice) -> np.ndarray:
        return values[run] if self._roots is None else (values[run].T * self._roots[run]).T

    @cached_property
    def _small(self) -> tuple[Rows, list[np.ndarray]]:
        pieces = []
        for run in self._runs:
            piece = self._weighted(self._rows.matrix, run)
            if len(piece) > piece.shape[1]:
                gram = piece.T @ piece
                gram[np.diag_indices_from(gram)] += 1e-11 * np.diag(gram) + 1e-300
                piece = np.linalg.cholesky(gram, upper=True)
            pieces.append(piece)
        levels = self._rows.levels[[run.start for run in self._runs]].repeat(list(map(len, pieces)), axis=0)
        return Rows(np.asfortranarray(np.vstack(pieces)), levels, self._rows.basis), pieces

    def problem(self, target: np.ndarray) -> Problem:
        if not self._pays:
            return Problem(self._rows, target, 1.0 if self._roots is None else self._roots, 0.0, len(target))
        from scipy.linalg import solve_triangular

        (rows, pieces), parts, total = self._small, [], 0.0
        for run, piece in zip(self._runs, pieces, strict=True):
            own = self._weighted(target, run)
            total += own @ own
            if len(piece) < len(own):
                products = (own if self._roots is None else own * self._roots[run]) @ self._rows.matrix[run]
                own = solve_triangular(piece, products, trans="T", check_finite=False)
            parts.append(own)
        small = np.concatenate(parts)
        return Problem(rows, small, 1.0, max(total - small @ small, 1e-13 * total), len(target))


def first_guess(structure: Structure, problem: Problem, *, known_dispersion: bool) -> Estimate:
    """The families' starts, at whichever time scale fits best, with least-squares coefficients."""
    n_levels = problem.rows.levels.max(axis=0) + 1
    effects = [np.zeros((count, len(own))) for count, own in zip(n_levels, structure.random, strict=True)]
    bent = [n for curve in structure.curves if not isinstance(curve.shape, FreeShape) for n in curve.span]
    linear, best = np.setdiff1d([term.coefficient for term in structure.terms], structure.pinned).astype(np.intp), None
    for values in {(own := structure.start(stretch)).tobytes(): own for stretch in _STRETCHES}.values():
        prediction, slopes = structure.evaluate(values, effects, problem.rows, slopes=True)
        slopes, residuals = slopes * problem.roots, (problem.target - prediction) * problem.roots
        step = Equations(slopes[linear], np.zeros((1, 1)), []).solve(slopes[linear] @ residuals, [], 1e-8)[0]
        error = np.sum((residuals - step @ slopes[linear]) ** 2) + problem.leftover
        if best is None or error < best[0]:
            values[linear] += step
            best = error, values, np.vecdot(slopes, slopes)
    assert best is not None
    error, values, information = best
    dispersion = 1.0 if known_dispersion else error / problem.n_rows or 1.0
    scales = np.where(information > 0, information, problem.n_rows) / dispersion
    spreads = 0.1 * problem.n_rows / scales
    spreads[bent + structure.pinned] = 0.05
    smoothing = np.array([1e-3 * scales[curve.span].sum() / max(1, len(curve.span)) for curve in structure.curves])
    return Estimate(values, effects, [spreads[own] for own in structure.random], smoothing, values.copy(), dispersion)


@np.errstate(over="ignore", invalid="ignore")  # a trial step that overflows is rejected
def solve(
    structure: Structure, problem: Problem, estimate: Estimate, *, known_dispersion: bool, steps: int = MOST_STEPS
) -> Estimate:
    free, damping, freedoms = structure.free, 1e-4, np.empty(0)
    evaluated = structure.evaluate(estimate.values, estimate.effects, problem.rows, slopes=True)
    for _ in range(steps):
        prior = _prior(structure, estimate)
        equations, pulls, before, _ = _linearised(structure, problem, estimate, prior, *evaluated)
        inverse, uncertainties, _ = equations.inverse()
        for _ in range(20):
            step, moves = equations.solve(*pulls, damping)
            values = estimate.values.copy()
            values[free] += step
            _shorten_leaps(structure, estimate.values, values)
            step = (values - estimate.values)[free]
            trial = replace(estimate, values=values, effects=list(map(np.add, estimate.effects, moves, strict=True)))
            evaluated = structure.evaluate(values, trial.effects, problem.rows, slopes=True)
            error = np.sum(((problem.target - evaluated[0]) * problem.roots) ** 2)
            if (gain := before - error / estimate.dispersion - _penalty(trial, prior)) > -1e-3 * _SETTLED:
                expected = step @ pulls[0] + sum(
                    np.vdot(move, pull) for move, pull in zip(moves, pulls[1], strict=True)
                )
                damping = max(damping * (0.2 if gain > 0.6 * expected else 1 if gain > 0.25 * expected else 3), 1e-9)
                break
            damping *= 6
        else:
            return replace(estimate, converged=False)
        covariance = np.zeros((structure.size,) * 2)
        covariance[np.ix_(free, free)] = inverse
        earlier = freedoms
        estimate, freedoms = _respread(structure, replace(trial, covariance=covariance), uncertainties)
        change = 0.0
        if not known_dispersion:
            used = len(free) - np.vdot(prior, covariance) + sum(freedoms[len(structure.curves) :])
            dispersion = (error + problem.leftover) / max(problem.n_rows - used, 1) or 1e-300
            estimate, change = replace(estimate, dispersion=dispersion), abs(np.log(dispersion / estimate.dispersion))
        steady = len(earlier) == len(freedoms) and np.allclose(earlier, freedoms, rtol=3e-3, atol=0.05)
        if gain < _SETTLED * (1 + sum(freedoms[len(structure.curves) :]) / 20) and change < 1e-3 and steady:
            return replace(estimate, converged=True)
    return replace(estimate, converged=False)


def robust_covariance(structure: Structure, problem: Problem, estimate: Estimate, units: np.ndarray) -> np.ndarray:
    """The sandwich estimate, which allows any dependence within a unit. `problem` has the responses themselves."""
    prior, free, count = _prior(structure, estimate), structure.free, units.max() + 1
    evaluated = structure.evaluate(estimate.values, estimate.effects, problem.rows, slopes=True)
    equations, _, _, residuals = _linearised(structure, problem, estimate, prior, *evaluated)
    (inverse, _, crossed), slopes = equations.inverse(), evaluated[1]
    pulls = inverse @ slopes[free]  # how each row's residual moves the fixed effects
    between = inverse @ prior[np.ix_(free, free)] @ inverse
    for codes, varying, own, variances in zip(
        problem.rows.levels.T, structure.random, crossed, estimate.variances, strict=True
    ):
        for number, parameter in enumerate(varying):
            pulls += own[codes, number].T * slopes[parameter]
            between += own[:, number].T @ own[:, number] / variances[number]
    # A unit draws the fit toward itself. Its residuals are put back to about what they would be had it been left out.
    drawn = np.linalg.solve(inverse, level_sums(units, count, pulls * residuals).T)
    influence = level_sums(units, count, pulls * (residuals + np.einsum("pi,pi->i", pulls, drawn[:, units])))
    covariance = np.zeros_like(prior)
    covariance[np.ix_(free, free)] = between + influence.T @ influence
    return covariance


def _shorten_leaps(structure: Structure, old: np.ndarray, new: np.ndarray) -> None:
    """One long step can lower the error and yet land on a spike, from which there is no way back."""
    for curve in structure.curves:
        change = (new - old)[curve.span]
        new[curve.span] = old[curve.span] + change / np.max(
            3 * np.abs(change) * np.sqrt(curve.shape.precision()), initial=1
        )


def _prior(structure: Structure, estimate: Estimate) -> np.ndarray:
    prior = np.zeros((structure.size,) * 2)
    for curve, smoothing in zip(structure.curves, estimate.smoothing, strict=True):
        own = np.diag(curve.shape.precision()) if curve.shape.penalty is None else smoothing * curve.shape.penalty
        prior[np.ix_(curve.span, curve.span)] = own
    return prior


def _penalty(estimate: Estimate, prior: np.ndarray) -> float:
    away = estimate.values - estimate.centre
    spread = sum(
        np.sum(own**2 / variances) for own, variances in zip(estimate.effects, estimate.variances, strict=True)
    )
    return float(away @ prior @ away + spread)


def _linearised(
    structure: Structure,
    problem: Problem,
    estimate: Estimate,
    prior: np.ndarray,
    prediction: np.ndarray,
    slopes: np.ndarray,
) -> tuple[Equations, tuple[np.ndarray, list[np.ndarray]], float, np.ndarray]:
    """The equations, their right-hand side, the objective, and the residuals. Those and `slopes` get scaled."""
    scale, free = problem.roots / np.sqrt(estimate.dispersion), structure.free
    slopes *= scale
    residuals = (problem.target - prediction) * scale
    parts = list(zip(problem.rows.levels.T, structure.random, estimate.effects, estimate.variances, strict=True))
    groupings = [Grouping(codes, len(own), slopes[varying], 1 / variances) for codes, varying, own, variances in parts]
    equations = Equations(slopes[free], prior[np.ix_(free, free)], groupings)
    fixed = (slopes @ residuals - prior @ (estimate.values - estimate.centre))[free]
    random = [
        level_sums(codes, len(own), slopes[varying] * residuals) - own / variances
        for codes, varying, own, variances in parts
    ]
    return equations, (fixed, random), residuals @ residuals + _penalty(estimate, prior), residuals


def _respread(structure: Structure, estimate: Estimate, uncertainties: list[np.ndarray]) -> tuple[Estimate, np.ndarray]:
    """New smoothing and variances, and the degrees of freedom that each has used: the curves' first."""
    smoothing, variances, freedoms = estimate.smoothing.copy(), [], [0.0] * len(structure.curves)
    for number, curve in enumerate(structure.curves):
        if isinstance(shape := curve.shape, FreeShape):
            values, old = estimate.values[curve.span], smoothing[number]
            freedoms[number] = shape.rank - old * np.vdot(
                shape.penalty, estimate.covariance[np.ix_(curve.span, curve.span)]
            )
            smoothing[number] = 1 / _moved(1 / old, values @ shape.penalty @ values, np.array(freedoms[number]))
    for own, old, uncertainty in zip(estimate.effects, estimate.variances, uncertainties, strict=True):
        used = len(own) - uncertainty.sum(axis=0) / old
        variances.append(_moved(old, (own**2).sum(axis=0), used))
        freedoms += list(used)
    return replace(estimate, smoothing=smoothing, variances=variances), np.array(freedoms)


def _moved(variance: np.ndarray, squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """One that has all but vanished may grow again, but shrinks no further."""
    proposed = np.clip(squares / np.maximum(freedom, 1e-6), variance / 10, variance * 10)
    return np.where(freedom < 0.05, np.where(freedom > 1e-4, np.maximum(variance, proposed), variance), proposed)
