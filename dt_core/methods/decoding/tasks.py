"""The tasks of a whole-pattern analysis, and the record that each returns."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import ClassVar

import numpy as np

from dt_core.errors import located
from dt_core.machine import row_blocks
from dt_core.methods.decoding.cross_validation import CrossValidation, Fit
from dt_core.methods.decoding.pipelines import Decoder
from dt_core.models.classic.closed_form import Ridge, SelfTunedRidge
from dt_core.models.classic.patterns import class_weights, haufe_patterns
from dt_core.models.estimator import History
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.planning.task import Task
from dt_core.splits.schemes import Split, draw_splits
from dt_core.stats import metrics
from dt_core.stats.scoring import Tested, view_scores
from dt_core.steps.covariances import log_power
from dt_core.steps.fitted import apply_all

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


@dataclass(frozen=True, eq=False)
class ComponentRecord:
    loop: int
    patterns: np.ndarray  # bands × components × channels


@dataclass(frozen=True)
class FitTask(Task):
    kind = "fit"
    record: ClassVar[type] = FitRecord
    iteration: int
    fold: int

    def run(self, cv: CrossValidation) -> FitRecord:
        return self.fit_and_record(cv)[1]

    def fit_and_record(self, cv: CrossValidation) -> tuple[Fit, FitRecord]:
        started, clock = time.time(), time.perf_counter()
        loop = cv.loop
        split, labels = loop.splits[self.iteration][self.fold], loop.design.labels
        with located(f"loop {loop.part.name}, iteration {self.iteration}, fold {self.fold}"):
            fit = cv.fit(split, labels, (self.iteration, self.fold))
            tested, prediction = fit.test(labels)
            train, validation = fit.data.train, fit.data.validation
            seen = fit.fitted.labels(fit.data.fold, np.concatenate([train.rows, validation.rows]))
        score = metrics.accuracy if loop.design.target.is_categorical else metrics.r2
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
            device=cv.decoder.estimator.device,
            started=started,
            seconds=time.perf_counter() - clock,
        )


@dataclass(frozen=True)
class NullTask(Task):
    """One iteration of the analysis again, for some permutations. Each is the same in all iterations and folds."""

    kind, record = "null", NullRecord
    iteration: int
    start: int
    stop: int
    exhaustive: bool

    def run(self, cv: CrossValidation) -> NullRecord:
        loop, names = cv.loop, cv.decoder.metrics
        assert loop.permuter
        label_sets, warnings = loop.permuter.label_sets(self.start, self.stop), Counter[str]()
        scores = np.full((len(loop.views), len(names), len(label_sets)), np.nan)
        with located(f"loop {loop.part.name}, permutations from {self.start}"):
            for splits, numbers in batches_by_splits(loop, self.iteration, label_sets):
                for which, tested in _test_all(cv, self.iteration, splits, label_sets[numbers], warnings):
                    scores[..., numbers[which]] = view_scores(loop.views, names, tested)
        return NullRecord(self.loop, self.iteration, scores, dict(warnings))


def batches_by_splits(
    loop: SubAnalysis, iteration: int, label_sets: np.ndarray
) -> Iterator[tuple[Sequence[Split], np.ndarray]]:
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
        for split in splits if loop.design.target.is_categorical else ():
            trained_on = label_sets[numbers][:, split.train]
            numbers = numbers[
                np.all([(trained_on == c).any(axis=1) for c in range(len(loop.design.target.classes))], axis=0)
            ]
        if len(numbers):
            yield splits, numbers


def _test_all(
    cv: CrossValidation, iteration: int, splits: Sequence[Split], label_sets: np.ndarray, warnings: Counter[str]
) -> Iterator[tuple[int | slice, list[Tested]]]:
    """Every fold's predictions, for all the label sets at once or for each in turn."""
    together = []
    for fold, split in enumerate(splits):
        if (tested := cv.test_together(split, label_sets, (iteration, fold))) is None:
            break
        together.append(tested)
    else:
        yield slice(None), together
        return
    apart: list[list[Tested]] = [[] for _ in label_sets]
    for fold, split in enumerate(splits):
        for folds, labels in zip(apart, label_sets, strict=True):
            fit = cv.fit(split, labels, (iteration, fold))
            folds.append(fit.test(labels)[0])
            warnings.update(fit.fitted.warnings)
    yield from enumerate(apart)


@dataclass(frozen=True)
class PatternTask(Task):
    kind, record = "patterns", PatternRecord

    def run(self, cv: CrossValidation) -> PatternRecord:
        return PatternRecord(self.loop, self.patterns_and_fit(cv)[0])

    def patterns_and_fit(self, cv: CrossValidation) -> tuple[np.ndarray, np.ndarray]:
        """The second is how well each class's score correlates with that class, in the training samples."""
        fit = cv.refit()
        rows, confounds = fit.split.train, cv.loop.step_inputs.confounds
        weights = class_weights(fit.fitted.standalone(fit.data.fold), fit.data.target)
        is_whole = any(transform.needs_all_samples for transform in fit.prepared.transforms)
        blocks = [rows] if is_whole else [rows[block] for block in row_blocks(len(rows), cv.matrix.shape[1])]
        scores = [apply_all(fit.prepared.transforms, cv.matrix[own], confounds[own]) @ weights for own in blocks]
        joined, labels = np.concatenate(scores), cv.loop.design.labels[rows]
        targets = fit.data.target.as_columns(labels).T
        values = log_power(cv.matrix, cv.loop.part.layout)[0] if cv.decoder.pipelines[0].reads_power else cv.matrix
        return haufe_patterns(values, rows, joined), metrics.pearson_r(targets, joined.T)


@dataclass(frozen=True)
class ComponentTask(Task):
    kind, record = "components", ComponentRecord

    def run(self, cv: CrossValidation) -> ComponentRecord:
        transforms = cv.refit().prepared.transforms
        return ComponentRecord(self.loop, next(vars(own)["patterns"] for own in transforms if "patterns" in vars(own)))


def null_tasks_of(decoder: Decoder, loop: SubAnalysis) -> list[NullTask]:
    if not (permuter := loop.permuter):
        return []
    spans, iterations = permuter.spans(_block_edges(decoder, loop)), range(len(loop.splits))
    return [NullTask(loop.index, number, *span, permuter.is_exhaustive) for number in iterations for span in spans]


def permutations_share_fits(decoder: Decoder, loop: SubAnalysis) -> bool:
    """Whether label sets can be expected to meet the same splits, features and weights."""
    if decoder.is_tuned or (loop.scheme.depends_on_labels and loop.design.target.is_categorical):
        return False
    if decoder.pipelines[0].uses_labels:
        return False
    sizes = (np.bincount(loop.design.strata[split.train]) for split in loop.splits[0])
    return decoder.pipelines[0].balance == "none" or not any(map(np.ptp, sizes))


def _block_edges(decoder: Decoder, loop: SubAnalysis) -> Iterator[int]:
    """The same however many permutations are asked for, so that asking for more reuses every block."""
    if decoder.estimator.needs_validation:
        return count()
    if not decoder.is_tuned and (decoder.pipelines[0].steps[0].is_per_sample or decoder.pipelines[0].is_kept_by_split):
        return count(0, 50)
    only_scales = not decoder.is_tuned and decoder.pipelines[0].only_scales
    is_small = len(loop.design.labels) <= 500 and len(loop.design.target.classes) <= 3
    if isinstance(decoder.estimator, Ridge | SelfTunedRidge) and permutations_share_fits(decoder, loop):
        n_scores = len(loop.design.labels) * loop.design.target.n_outputs
        return count(0, next((size for size in (500, 250, 100, 50) if size * n_scores <= _MOST_SCORES), 10))
    if decoder.estimator.shares_work and only_scales and is_small:
        return chain((0, 50, 100, 200), count(500, 250))
    return count(0, 10)
