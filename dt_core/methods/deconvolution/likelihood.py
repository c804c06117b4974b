"""Fits one response: by least squares, or by Fisher scoring on each of the distribution's parameters in turn."""

from dataclasses import replace

import numpy as np

from dt_core.methods.deconvolution.distributions import Normal
from dt_core.methods.deconvolution.solver import Compression, Estimate, first_guess, solve
from dt_core.methods.deconvolution.structure import Rows, Structure

_MOST_CYCLES, _STEPS_PER_CYCLE, _MOST_HALVINGS = 80, 8, 8


def rows_for(structure: Structure, rows: Rows) -> Rows:
    """A constant needs none of the design."""
    return rows.constant if structure.size == 1 and not structure.varying and len(structure.plain) == 1 else rows


def predictors_of(
    structures: list[Structure], estimates: list[Estimate], rows: Rows, offset: np.ndarray
) -> list[np.ndarray]:
    etas = [
        structure.evaluate(estimate.values, estimate.effects, rows_for(structure, rows), slopes=False)[0]
        for structure, estimate in zip(structures, estimates, strict=True)
    ]
    return [etas[0] + offset, *etas[1:]]


class ResponseFitter:
    """For one design, whose compression serves every response and every model with fewer terms."""

    def __init__(self, distribution: Normal, rows: Rows, *, compressible: bool) -> None:
        self._distribution, self._rows, self._compressible = distribution, rows, compressible
        self._unweighted = Compression(rows, None, allowed=compressible)

    def fit(
        self, structures: list[Structure], values: np.ndarray, offset: np.ndarray, warm: Estimate | None
    ) -> list[Estimate]:
        """An estimate for each parameter. `warm` is a start for the mean's."""
        distribution, mean = self._distribution, structures[0]
        estimates: list[Estimate | None] = [None] * len(structures)
        etas = [offset + np.log(values.mean() / (1 - values.mean())) if len(structures) == 1 else offset]
        if len(structures) > 1:
            own = rows_for(mean, self._rows)
            compression = self._unweighted if own is self._rows else Compression(own, None, allowed=True)
            problem = compression.problem(distribution.target(values) - offset)
            start = warm or first_guess(mean, problem, known_dispersion=False)
            first = solve(mean, problem, start, known_dispersion=False)
            spread = np.log(first.dispersion) / 2
            if len(structures) == 2 and rows_for(structures[1], self._rows) is not self._rows:
                return [
                    first,
                    Estimate(np.array([spread]), centre=np.zeros(1), covariance=np.array([[0.5 / len(values)]])),
                ]
            estimates[0] = replace(first, dispersion=1.0)
            etas = predictors_of([mean], [first], self._rows, offset)
            etas += [np.full(len(values), level) for level in (spread, 0.5)[: len(structures) - 1]]
        return self._cycle(structures, estimates, etas, values, offset)

    def _cycle(
        self,
        structures: list[Structure],
        estimates: list[Estimate | None],
        etas: list[np.ndarray],
        values: np.ndarray,
        offset: np.ndarray,
    ) -> list[Estimate]:
        likelihood, settled = self._distribution.log_likelihood(values, etas).sum(), False
        for _ in range(_MOST_CYCLES):
            before = likelihood
            for which in (*range(1, len(structures)), 0):
                structure, old, own_offset = structures[which], estimates[which], offset * (which == 0)
                rows = rows_for(structure, self._rows)
                residuals, weights = self._distribution.working(values, etas, which)
                problem = Compression(rows, weights, allowed=self._compressible).problem(
                    etas[which] + residuals - own_offset
                )
                start = old or first_guess(structure, problem, known_dispersion=True)
                new = solve(structure, problem, start, known_dispersion=True, steps=_STEPS_PER_CYCLE)
                for _ in range(_MOST_HALVINGS):
                    etas[which] = predictors_of([structure], [new], self._rows, own_offset)[0]
                    with np.errstate(all="ignore"):
                        reached = self._distribution.log_likelihood(values, etas).sum()
                    # The priors may rightly cost a little likelihood.
                    if reached > likelihood - 2 - 0.01 * sum(own.size for own in new.effects):
                        break
                    halved = [(one + other) / 2 for one, other in zip(new.effects, start.effects, strict=True)]
                    new = replace(new, values=(new.values + start.values) / 2, effects=halved)
                estimates[which], likelihood = new, reached
            if settled := abs(likelihood - before) < 0.001 + 1e-6 * len(values):
                break
        return [replace(estimate, converged=bool(settled)) for estimate in estimates if estimate]
