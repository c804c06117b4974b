"""The tasks of a CDR job: a fit for each split, and one to all the responses."""

import time
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dt_core.cdr.columns import Encoder
from dt_core.cdr.doubts import about_times
from dt_core.cdr.model import Inputs, Training
from dt_core.cdr.recipe import Cdr
from dt_core.cdr.tables import Tables
from dt_core.errors import located
from dt_core.planning.plan import Loop
from dt_core.saved.cdr import cdr_archive
from dt_core.tasks.workload import Workload


@dataclass(frozen=True, eq=False)
class CdrFit:
    """Its models are the whole one, a constant, and each ablation."""

    loop: int
    iteration: int
    fold: int
    held_out: str
    n_train: int
    rows: np.ndarray
    true: np.ndarray  # responses × rows
    predicted: np.ndarray  # the first two models × responses × rows
    log_likelihood: np.ndarray  # models × responses × rows
    warnings: list[str]
    started: float
    seconds: float


@dataclass(frozen=True, eq=False)
class CdrWhole:
    """Its tables are record arrays."""

    loop: int
    irf: np.ndarray
    irf_surface: np.ndarray
    coefficients: np.ndarray
    convolved: np.ndarray
    archive: np.ndarray
    max_lag: float
    warnings: list[str]


@dataclass(frozen=True)
class CdrFitTask:
    record: ClassVar[type] = CdrFit
    loop: int
    iteration: int
    fold: int

    @property
    def name(self) -> str:
        return f"cdr-{self.loop}-{self.iteration}-{self.fold}"

    def run(self, workload: Workload) -> CdrFit:
        started, clock = time.time(), time.perf_counter()
        split = workload.loop.splits[self.iteration][self.fold]
        with located(f"loop {workload.loop.part.name}, iteration {self.iteration}, fold {self.fold}"):
            training = _training(workload, split.train, self.iteration, self.fold)
            models = [
                training.whole,
                training.constant(),
                *map(training.without, workload.plan.settings.get("ablate", ())),
            ]
        design = training.inputs.design(split.test, training.design.rows.basis)
        back, true = np.argsort(design.order), training.responses[:, design.order]
        predicted, likelihood = np.empty((2, len(models), *true.shape))
        for number, response in np.ndindex(len(models), len(true)):
            etas, extra = models[number].predictors(response, training.inputs, design)
            predicted[number, response] = models[number].distribution.expectation(etas, extra)
            likelihood[number, response] = models[number].distribution.log_likelihood(true[response], etas, extra)
        names = (self.loop, self.iteration, self.fold, split.held_out, len(split.train))
        arrays = (design.order[back], true[:, back], predicted[:2, :, back], likelihood[..., back])
        return CdrFit(*names, *arrays, list(dict.fromkeys(training.warnings)), started, time.perf_counter() - clock)


@dataclass(frozen=True)
class CdrWholeTask:
    record: ClassVar[type] = CdrWhole
    loop: int
    convolves: bool

    @property
    def name(self) -> str:
        return f"cdr-{self.loop}-whole{'-convolved' * self.convolves}"

    def run(self, workload: Workload) -> CdrWhole:
        with located(f"loop {workload.loop.part.name}, the fit to all responses"):
            training = _training(workload, workload.loop.design.trainable, "whole")
        tables = Tables(training, np.asarray(workload.loop.units))
        convolved = tables.convolved() if self.convolves else pd.DataFrame({"sample": []})
        irf, surface, coefficients, convolved = map(
            _records, (tables.irf(), tables.irf_surface(), tables.coefficients(), convolved)
        )
        archive = np.frombuffer(cdr_archive(training, workload.plan.job), np.uint8)
        window, warnings = training.design.rows.basis.window, list(dict.fromkeys(training.warnings))
        warnings += about_times(training.inputs.timeline, training.inputs.structure)
        return CdrWhole(self.loop, irf, surface, coefficients, convolved, archive, window, warnings)


def cdr_tasks_of(loop: Loop, *, convolves: bool) -> list[Any]:
    folds = [
        CdrFitTask(loop.index, iteration, fold) for iteration, own in enumerate(loop.splits) for fold in range(len(own))
    ]
    return [CdrWholeTask(loop.index, convolves), *folds]


def _training(workload: Workload, rows: np.ndarray, *purpose: object) -> Training:
    recipe, loop = workload.plan.learner, workload.loop
    assert isinstance(recipe, Cdr) and loop.timeline
    seed = int(loop.random("fit", *purpose).integers(2**31))
    return Training(Inputs(recipe, loop.timeline, rows, Encoder()), seed, workload.cancelled)


def _records(table: pd.DataFrame) -> np.ndarray:
    """With text as fixed-width strings, since the store holds no pickle."""
    columns = [
        values.to_numpy() if values.dtype.kind in "biuf" else np.array(values.tolist(), str)
        for _, values in table.items()
    ]
    return np.asarray(
        np.rec.fromarrays(columns, dtype=[(name, own.dtype) for name, own in zip(table, columns, strict=True)])
    )
