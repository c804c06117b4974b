"""The one fold loop: balance, preprocess, fit, predict."""

import threading
import time
from dataclasses import dataclass

import numpy as np

from dt_core.errors import RunError, located
from dt_core.execution.plan import Loop, Plan
from dt_core.learner import Examples, Fitted, History, Lesson
from dt_core.preprocessing.features import FeatureSet, Fold
from dt_core.preprocessing.scaling import Scaler
from dt_core.seeds import generator
from dt_core.splits.balance import class_weights, undersampled
from dt_core.splits.schemes import NO_ROWS, hold_out
from dt_core.stats.metrics import accuracy


class Workload:
    """One loop value's data in memory, shared by its tasks."""

    def __init__(self, plan: Plan, loop: Loop, cancelled: threading.Event) -> None:
        self.plan, self.loop, self._cancelled = plan, loop, cancelled
        matrix, settings = loop.part.matrix(), plan.settings
        scaler = Scaler(matrix, settings["scaling_method"], settings.get("scaling"), loop.scaling_pools)
        self._features = FeatureSet(matrix, loop.part.layout, scaler)

    def random(self, *purpose: object) -> np.random.Generator:
        return generator(self.plan.settings["seed"], self.loop.part.name, *purpose)

    def lesson(self, train: np.ndarray, validation: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Lesson:
        fold = Fold(self._features, train)
        seed, balance = int(rng.integers(2**31)), self.plan.settings["balance"]
        if balance == "undersample":
            train = undersampled(train, labels[train], rng)
        # Early stopping on an unweighted loss would undo the balancing.
        sides = [
            Examples(rows, labels[rows], None if balance == "none" else class_weights(labels[rows]))
            for rows in (train, validation)
        ]
        return Lesson(fold, sides[0], sides[1], len(self.plan.classes), seed, self._cancelled)

    def refit(self) -> tuple[Fitted, Fold]:
        """A model of all the samples, for use on new data."""
        rng, design = self.random("refit"), self.loop.design
        rows, validation = np.arange(len(design.labels)), NO_ROWS
        if self.plan.learner.needs_validation:
            rows, validation = hold_out(design, rows, self.plan.scheme.validation_share, rng)
        lesson = self.lesson(rows, validation, design.labels, rng)
        return self.plan.learner.fit(lesson), lesson.fold


@dataclass(frozen=True, eq=False)
class FitRecord:
    """All that is kept of a fit."""

    loop: int
    iteration: int
    fold: int
    held_out: str
    n_train: int
    n_val: int
    rows: np.ndarray  # the test samples' positions within the loop
    true: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    are_probabilities: bool
    train_accuracy: float
    val_accuracy: float
    history: History
    warnings: list[str]
    started: float  # seconds since 1970
    seconds: float


@dataclass(frozen=True)
class FitTask:
    loop: int
    iteration: int
    fold: int

    @property
    def name(self) -> str:
        return f"fit-{self.loop}-{self.iteration}-{self.fold}"

    def run(self, workload: Workload) -> FitRecord:
        started, clock = time.time(), time.perf_counter()
        loop = workload.loop
        split, labels = loop.splits[self.iteration][self.fold], loop.design.labels
        lesson = workload.lesson(
            split.train, split.validation, labels, workload.random("fit", self.iteration, self.fold)
        )
        with located(f"loop {loop.part.name}, iteration {self.iteration}, fold {self.fold}"):
            fitted = workload.plan.learner.fit(lesson)
            tested = fitted.predict(lesson.fold, split.test)
            if np.isnan(tested.scores).any():
                raise RunError("the model's scores are NaN. Check that the training data varies within each class.")
            seen = np.concatenate([lesson.train.rows, split.validation])
            on_train, on_validation = np.split(fitted.predict(lesson.fold, seen).labels, [len(lesson.train.rows)])
        return FitRecord(
            loop=self.loop,
            iteration=self.iteration,
            fold=self.fold,
            held_out=split.held_out,
            n_train=len(on_train),
            n_val=len(on_validation),
            rows=split.test,
            true=labels[split.test],
            predicted=tested.labels,
            scores=tested.scores,
            are_probabilities=tested.are_probabilities,
            train_accuracy=float(accuracy(lesson.train.labels, on_train)),
            val_accuracy=float(accuracy(lesson.validation.labels, on_validation)),
            history=fitted.history or {},
            warnings=list(fitted.warnings),
            started=started,
            seconds=time.perf_counter() - clock,
        )


def tasks_of(loop: Loop) -> list[FitTask]:
    return [
        FitTask(loop.index, iteration, fold)
        for iteration, folds in enumerate(loop.splits)
        for fold in range(len(folds))
    ]
