"""The one fold loop's body: choose a recipe, preprocess, balance, fit, predict."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dt_core.errors import InputError, RunError
from dt_core.learner import Examples, Fitted, Lesson, Prediction
from dt_core.planning.plan import Loop, Plan, Recipe
from dt_core.preprocessing.features import FeatureSet, Fold
from dt_core.preprocessing.scaling import Scaler, feature_pools
from dt_core.preprocessing.steps import USES_LABELS, Side, run_steps
from dt_core.preprocessing.transforms import Transform
from dt_core.saved.fingerprints import NONE_SEEN, fingerprints
from dt_core.splits.balance import balancing_weights
from dt_core.splits.schemes import NO_ROWS, Split, hold_out, inner_splits
from dt_core.stats.scoring import Tested, goodness, iteration_score

Purpose = tuple[object, ...]  # names a fit, and so seeds it; the same under every label set


@dataclass(frozen=True, eq=False)
class Prepared:
    """A split after preprocessing. `rows` index the fold; `samples` say which of the loop's they stand for."""

    fold: Fold
    rows: Split
    samples: Split
    steps: list[Transform]  # none when scaling is all there is, which the fold does itself

    @property
    def transforms(self) -> list[Transform]:
        return self.steps or [self.fold.scaling]


@dataclass(frozen=True, eq=False)
class Fit:
    fitted: Fitted
    lesson: Lesson
    split: Split
    prepared: Prepared
    inner_scores: list[float]  # per recipe, when there is a choice

    def test(self, labels: np.ndarray) -> tuple[Tested, Prediction]:
        prediction = self.fitted.predict(self.lesson.fold, self.prepared.rows.test)
        if np.isnan(prediction.scores).any() or np.isnan(prediction.labels).any():
            raise RunError("the model's scores are NaN. Check that the training data varies within each class.")
        return _tested(self.prepared.samples, labels, prediction), prediction


def _tested(split: Split, labels: np.ndarray, prediction: Prediction) -> Tested:
    return Tested(split.test, labels[..., split.test], prediction.labels, prediction.scores, split.direction)


class Workload:
    """One loop value's data in memory, shared by its tasks."""

    def __init__(self, plan: Plan, loop: Loop, matrix: np.ndarray, cancelled: threading.Event) -> None:
        self.plan, self.loop, self.cancelled = plan, loop, cancelled
        self.matrix = matrix
        self._feature_sets: dict[str, FeatureSet] = {}
        self._latest = threading.local()

    def fit(self, split: Split, labels: np.ndarray, purpose: Purpose) -> Fit:
        recipes, inner_scores = self.plan.recipes, []
        if len(recipes) > 1:
            inner_scores = self._inner_scores(split, labels, purpose)
        fit = self._fit(recipes[best_of(self.plan, inner_scores)], split, labels, purpose)
        return replace(fit, inner_scores=inner_scores)

    def refit(self) -> Fit:
        """A model of all the samples that are ever trained on."""
        design, share = self.loop.design, self.loop.scheme.validation_share * self.plan.learner.needs_validation
        split = Split(*hold_out(design, design.trainable, share, self.loop.random("refit split")), NO_ROWS)
        return self.fit(split, design.labels, ("refit",))

    def seen(self, split: Split) -> np.ndarray:
        """Fingerprints of what a model of this split has learnt from, before fine-tuning too."""
        own = self._fingerprints[np.concatenate([split.train, split.validation])]
        return np.union1d(own, self.loop.start.seen if self.loop.start else NONE_SEEN)

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return fingerprints(self.matrix, self.loop.part.attributes, self.plan.origin)

    def test_together(self, split: Split, label_sets: np.ndarray, purpose: Purpose) -> Tested | None:
        """All label sets at once, if nothing but the model uses them and it has a way to."""
        recipe = self.plan.recipes[0]
        if len(self.plan.recipes) > 1 or uses_labels(recipe) or not recipe.learner.shares_work:
            return None
        prepared = self._prepare(recipe, split, label_sets[0], purpose)
        lesson = self._lesson(recipe, prepared, label_sets, purpose)
        prediction = recipe.learner.predict_label_sets(lesson, prepared.rows.test)
        return None if prediction is None else _tested(split, label_sets, prediction)

    def bare_lesson(self, recipe: Recipe, split: Split, label_sets: np.ndarray, purpose: Purpose) -> Lesson:
        """The rows, labels and weights of a fit, for a path that prepares the features itself."""
        fold = Fold.unscaled(self.matrix, self.loop.part.layout, split.train)
        return self._lesson(recipe, Prepared(fold, split, split, []), label_sets, purpose)

    def _fit(self, recipe: Recipe, split: Split, labels: np.ndarray, purpose: Purpose) -> Fit:
        if self.cancelled.is_set():
            raise RunError("the run was cancelled.")
        prepared = self._prepare(recipe, split, labels, purpose)
        lesson = self._lesson(recipe, prepared, labels, purpose)
        train = lesson.train
        if train.weights is not None and recipe.balance == "undersample":
            lesson = replace(lesson, train=Examples(train.rows[train.weights > 0], train.labels[train.weights > 0]))
        return Fit(recipe.learner.fit(lesson), lesson, split, prepared, [])

    def _lesson(self, recipe: Recipe, prepared: Prepared, labels: np.ndarray, purpose: Purpose) -> Lesson:
        rng = self.loop.random("fit", *purpose)
        seed = int(rng.integers(2**31))
        train, validation = labels[..., prepared.samples.train], labels[..., prepared.samples.validation]
        # Early stopping on an unweighted loss would undo the balancing.
        weighting = "none" if recipe.balance == "none" else "weights"
        return Lesson(
            prepared.fold,
            Examples(prepared.rows.train, train, balancing_weights(train, recipe.balance, rng)),
            Examples(prepared.rows.validation, validation, balancing_weights(validation, weighting, rng)),
            len(self.loop.design.classes),
            seed,
            self.cancelled,
            self.loop.start,
        )

    def _prepare(self, recipe: Recipe, split: Split, labels: np.ndarray, purpose: Purpose) -> Prepared:
        """The last result is kept, for the next label set or recipe that preprocesses the same split alike."""
        key = (split, recipe.steps, labels.tobytes() if uses_labels(recipe) else None, purpose)
        if getattr(self._latest, "key", None) != key:
            self._latest.key = self._latest.prepared = None
            if len(recipe.steps) == 1:
                self._latest.prepared = Prepared(Fold(self._feature_set(recipe), split.train), split, split, [])
            else:
                self._latest.prepared = self._run_steps(recipe, split, labels, purpose)
            self._latest.key = key
        return self._latest.prepared

    def _feature_set(self, recipe: Recipe) -> FeatureSet:
        (scaling,), layout = recipe.steps, self.loop.part.layout
        if repr(scaling) not in self._feature_sets:
            scaler = Scaler(self.matrix, scaling["method"], scaling["value"], feature_pools(scaling["per"], layout))
            self._feature_sets.setdefault(repr(scaling), FeatureSet(self.matrix, layout, scaler))
        return self._feature_sets[repr(scaling)]

    def _run_steps(self, recipe: Recipe, split: Split, labels: np.ndarray, purpose: Purpose) -> Prepared:
        inputs, dtype = self.loop.step_inputs, np.result_type(self.matrix.dtype, np.float32)
        sides = [
            Side(self.matrix[rows].astype(dtype, copy=False), labels[rows], rows, inputs.confounds[rows])
            for rows in (split.train, split.validation, split.test)
        ]
        rng = self.loop.random("steps", *purpose)
        sides, layout, transforms = run_steps(recipe.steps, sides, self.loop.part.layout, inputs, rng)
        if len(np.unique(sides[0].labels)) < len(self.loop.design.classes):
            raise InputError("analysis.steps: a training set has too few trials of a class for one pseudo-trial.")
        matrix = np.concatenate([side.values for side in sides])
        train, validation, test = np.split(np.arange(len(matrix)), np.cumsum([len(side.rows) for side in sides[:2]]))
        fold = Fold.unscaled(matrix, layout, train)
        samples = replace(split, train=sides[0].rows, validation=sides[1].rows, test=sides[2].rows)
        return Prepared(fold, Split(train, validation, test), samples, transforms)

    def _inner_scores(self, split: Split, labels: np.ndarray, purpose: Purpose) -> list[float]:
        """Cross-validation within the training side. The split's test samples take no part."""
        share = self.loop.scheme.validation_share * self.plan.learner.needs_validation
        splits = inner_splits(
            replace(self.loop.design, labels=labels), split, share, self.loop.random("inner", *purpose)
        )
        tested: list[list[Tested]] = [[] for _ in self.plan.recipes]
        for number, inner in enumerate(splits):
            for folds, recipe in zip(tested, self.plan.recipes, strict=True):
                fit = self._fit(recipe, inner, labels, (*purpose, "inner", number))
                if len(fit.prepared.rows.test):
                    folds.append(fit.test(labels)[0])
        return [float(iteration_score(self.plan.metrics[0], folds)) if folds else np.nan for folds in tested]


def best_of(plan: Plan, inner_scores: list[float]) -> int:
    """The first of the recipes with the best inner score."""
    scores = goodness(plan.metrics[0], np.array(inner_scores or [0.0]))
    return int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))


def uses_labels(recipe: Recipe) -> bool:
    return any(step["step"] in USES_LABELS for step in recipe.steps)
