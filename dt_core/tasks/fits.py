"""The tasks of a whole-pattern analysis, and the record that each returns."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, ClassVar, Protocol

import numpy as np

from dt_core.errors import located
from dt_core.learner import History
from dt_core.linear.closed_form import Ridge
from dt_core.linear.patterns import class_weights, haufe_patterns
from dt_core.machine import row_blocks
from dt_core.planning.plan import Loop, Plan
from dt_core.preprocessing.transforms import apply_all
from dt_core.splits.schemes import Split, draw_splits
from dt_core.stats import metrics
from dt_core.stats.scoring import Tested, view_scores
from dt_core.tasks.workload import Fit, Workload, uses_labels

_MOST_SCORES = 2**22  # held at once by a block of permutations


@dataclass(frozen=True, eq=False)
class FitRecord:
    """All that is kept of a fit to the true labels."""

    loop: int
    iteration: int
    fold: int
    held_out: str
    direction: str
    n_train: int
    n_val: int
    rows: np.ndarray  # the test samples' positions within the loop
    true: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    are_probabilities: bool
    train_score: float  # accuracy, or R² in regression
    val_score: float
    inner_scores: list[float]  # per combination of `tune` values
    history: History
    warnings: list[str]
    device: str
    started: float  # seconds since 1970
    seconds: float

    @property
    def tested(self) -> Tested:
        return Tested(self.rows, self.true, self.predicted, self.scores, self.direction)


@dataclass(frozen=True, eq=False)
class NullRecord:
    loop: int
    iteration: int
    scores: np.ndarray  # views × metrics × permutations
    warnings: dict[str, int]


@dataclass(frozen=True, eq=False)
class PatternRecord:
    loop: int
    patterns: np.ndarray  # features × classes


class Task(Protocol):
    """Small to send, free of side effects, and named by what it computes."""

    record: ClassVar[type]

    @property
    def loop(self) -> int: ...

    @property
    def name(self) -> str: ...

    def run(self, workload: Workload) -> Any: ...


@dataclass(frozen=True)
class FitTask:
    record: ClassVar[type] = FitRecord
    loop: int
    iteration: int
    fold: int

    @property
    def name(self) -> str:
        return f"fit-{self.loop}-{self.iteration}-{self.fold}"

    def run(self, workload: Workload) -> FitRecord:
        return self.fit_and_record(workload)[1]

    def fit_and_record(self, workload: Workload) -> tuple[Fit, FitRecord]:
        started, clock = time.time(), time.perf_counter()
        loop = workload.loop
        split, labels = loop.splits[self.iteration][self.fold], loop.design.labels
        with located(f"loop {loop.part.name}, iteration {self.iteration}, fold {self.fold}"):
            fit = workload.fit(split, labels, (self.iteration, self.fold))
            tested, prediction = fit.test(labels)
            train, validation = fit.lesson.train, fit.lesson.validation
            seen = fit.fitted.labels(fit.lesson.fold, np.concatenate([train.rows, validation.rows]))
        score = metrics.accuracy if loop.design.classes else metrics.r2
        return fit, FitRecord(
            loop=self.loop,
            iteration=self.iteration,
            fold=self.fold,
            held_out=split.held_out,
            direction=split.direction,
            n_train=len(train.rows),
            n_val=len(validation.rows),
            rows=tested.rows,
            true=tested.true,
            predicted=tested.predicted,
            scores=tested.scores,
            are_probabilities=prediction.are_probabilities,
            train_score=float(score(train.labels, seen[: len(train.rows)])),
            val_score=float(score(validation.labels, seen[len(train.rows) :])),
            inner_scores=fit.inner_scores,
            history=fit.fitted.history or {},
            warnings=list(fit.fitted.warnings),
            device=workload.plan.learner.device,
            started=started,
            seconds=time.perf_counter() - clock,
        )


@dataclass(frozen=True)
class NullTask:
    """One iteration of the analysis again, for some permutations. Each is the same in all iterations and folds."""

    record: ClassVar[type] = NullRecord
    loop: int
    iteration: int
    start: int
    stop: int
    exhaustive: bool

    @property
    def name(self) -> str:
        return f"{'every' if self.exhaustive else 'null'}-{self.loop}-{self.iteration}-{self.start}-{self.stop}"

    def run(self, workload: Workload) -> NullRecord:
        loop, names = workload.loop, workload.plan.metrics
        assert loop.permuter
        label_sets, warnings = loop.permuter.label_sets(self.start, self.stop), Counter[str]()
        scores = np.full((len(loop.views), len(names), len(label_sets)), np.nan)
        with located(f"loop {loop.part.name}, permutations from {self.start}"):
            for splits, numbers in batches_by_splits(loop, self.iteration, label_sets):
                for which, tested in _test_all(workload, self.iteration, splits, label_sets[numbers], warnings):
                    scores[..., numbers[which]] = view_scores(loop.views, names, tested)
        return NullRecord(self.loop, self.iteration, scores, dict(warnings))


def batches_by_splits(loop: Loop, iteration: int, label_sets: np.ndarray) -> Iterator[tuple[list[Split], np.ndarray]]:
    """Label sets that get the same splits. One that leaves a class out of training gets no score."""
    batches = {b"": (loop.splits[iteration], list(range(len(label_sets))))}
    if loop.scheme.depends_on_labels:
        batches = {}
        for number, labels in enumerate(label_sets):
            splits = draw_splits(loop.scheme, replace(loop.design, labels=labels), loop.random("splits", iteration))
            key = b"|".join(rows.tobytes() for split in splits for rows in (split.validation, split.test))
            batches.setdefault(key, (splits, []))[1].append(number)
    for splits, members in batches.values():
        numbers = np.array(members)
        for split in splits if loop.design.classes else ():
            trained_on = label_sets[numbers][:, split.train]
            numbers = numbers[np.all([(trained_on == c).any(axis=1) for c in range(len(loop.design.classes))], axis=0)]
        if len(numbers):
            yield splits, numbers


def _test_all(
    workload: Workload, iteration: int, splits: list[Split], label_sets: np.ndarray, warnings: Counter[str]
) -> Iterator[tuple[int | slice, list[Tested]]]:
    """Every fold's predictions, for all the label sets at once or for each in turn."""
    together = []
    for fold, split in enumerate(splits):
        if (tested := workload.test_together(split, label_sets, (iteration, fold))) is None:
            break
        together.append(tested)
    else:
        yield slice(None), together
        return
    apart: list[list[Tested]] = [[] for _ in label_sets]
    for fold, split in enumerate(splits):
        for folds, labels in zip(apart, label_sets, strict=True):
            fit = workload.fit(split, labels, (iteration, fold))
            folds.append(fit.test(labels)[0])
            warnings.update(fit.fitted.warnings)
    yield from enumerate(apart)


@dataclass(frozen=True)
class PatternTask:
    record: ClassVar[type] = PatternRecord
    loop: int

    @property
    def name(self) -> str:
        return f"patterns-{self.loop}"

    def run(self, workload: Workload) -> PatternRecord:
        return PatternRecord(self.loop, self.patterns_and_fit(workload)[0])

    def patterns_and_fit(self, workload: Workload) -> tuple[np.ndarray, np.ndarray]:
        """The second is how well each class's score correlates with that class, in the training samples."""
        fit = workload.refit()
        rows, confounds = fit.split.train, workload.loop.step_inputs.confounds
        weights = class_weights(fit.fitted.standalone(fit.lesson.fold), fit.lesson.n_classes)
        blocks = (rows[block] for block in row_blocks(len(rows), workload.matrix.shape[1]))
        scores = [apply_all(fit.prepared.transforms, workload.matrix[own], confounds[own]) @ weights for own in blocks]
        joined, labels = np.concatenate(scores), workload.loop.design.labels[rows]
        targets = np.eye(fit.lesson.n_classes)[labels].T if fit.lesson.n_classes else labels[None]
        return haufe_patterns(workload.matrix, rows, joined), metrics.pearson_r(targets, joined.T)


def tasks_of(plan: Plan, loop: Loop) -> list[Task]:
    """Cut by the job alone, so that the work and its digits are the same on any number of cores."""
    tasks: list[Task] = [
        FitTask(loop.index, iteration, fold)
        for iteration, folds in enumerate(loop.splits)
        for fold in range(len(folds))
    ]
    if permuter := loop.permuter:
        spans = permuter.spans(_block_edges(plan, loop))
        tasks += [
            NullTask(loop.index, iteration, *span, permuter.is_exhaustive)
            for iteration in range(len(loop.splits))
            for span in spans
        ]
    return tasks


def permutations_share_fits(plan: Plan, loop: Loop) -> bool:
    """Whether label sets can be expected to meet the same splits, features and weights."""
    if len(plan.recipes) > 1 or (loop.scheme.depends_on_labels and loop.design.classes):
        return False
    if uses_labels(plan.recipes[0]):
        return False
    sizes = (np.bincount(loop.design.codes[split.train]) for split in loop.splits[0])
    return plan.recipes[0].balance == "none" or not any(map(np.ptp, sizes))


def _block_edges(plan: Plan, loop: Loop) -> Iterator[int]:
    """The same however many permutations are asked for, so that asking for more reuses every block."""
    if plan.learner.needs_validation:
        return count()
    only_scales = len(plan.recipes) == len(plan.recipes[0].steps) == 1
    is_small = len(loop.design.labels) <= 500 and len(loop.design.classes) <= 3
    if isinstance(plan.learner, Ridge) and permutations_share_fits(plan, loop):
        n_scores = len(loop.design.labels) * max(1, len(loop.design.classes))
        return count(0, next((size for size in (500, 250, 100, 50) if size * n_scores <= _MOST_SCORES), 10))
    if plan.learner.shares_work and only_scales and is_small:
        return chain((0, 50, 100, 200), count(500, 250))
    return count(0, 10)
