"""Fits one kind of model at many places at once. Each path gives what the general loop would."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dt_core.data.parts import Layout
from dt_core.learner import Examples, Learner, Lesson, Prediction
from dt_core.linear.closed_form import Correlation, Lda, Ridge, lda_rule, ridge_stack
from dt_core.linear.logistic import logistic_stack
from dt_core.linear.rules import LinearRule, by_label_set, class_pairs, linked, unit_rows
from dt_core.linear.squared_hinge import LinearSvm
from dt_core.linear.svm import UNCONVERGED, Svm
from dt_core.maps.places import NO_FEATURE
from dt_core.preprocessing.features import FeatureSet, Fold
from dt_core.preprocessing.scaling import Scaler, feature_pools, inverse_spread
from dt_core.preprocessing.steps import Step, flat_layout

_MOST_KERNEL_SAMPLES = 256
_CHUNK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Block:
    """Some places, and the features that they use. The same Block serves every fold that it can."""

    values: np.ndarray  # samples × those features
    members: np.ndarray  # places × columns of `values`, padded with NO_FEATURE
    layouts: list[Layout] | None  # per place, if scaling needs them
    scaling: Step

    @cached_property
    def by_feature(self) -> np.ndarray:
        """Features × samples in double precision, with a last row of zeros for the padding to pick."""
        return np.vstack([self.values.T, np.zeros(len(self.values))], dtype=float)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.members != NO_FEATURE, axis=1)

    @cached_property
    def kernels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per place: dot products and sums of each sample's values, about a level that keeps their precision."""
        stack = self.by_feature[self.members]
        level = (
            np.median(self.by_feature[:, :: max(1, len(self.values) // 7)], axis=1)[self.members].sum(axis=1)
            / self.sizes
        )
        stack -= level[:, None, None] * (self.members != NO_FEATURE)[..., None]
        return stack.swapaxes(1, 2) @ stack, stack.sum(axis=1), level

    def scalings(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and gains from the training rows: one for each place, or one for each of its columns."""
        method, value, per = (self.scaling[key] for key in ("method", "value", "per"))
        if method == "none":
            return np.zeros((len(self.members), 1)), np.ones((len(self.members), 1))
        if per == "dataset" and method == "standardize":
            seen = self.by_feature[:, train]
            means, used = seen.mean(axis=1)[self.members], self.members != NO_FEATURE
            offset = means.sum(axis=1) / self.sizes
            variance = (seen.var(axis=1)[self.members] + used * (means - offset[:, None]) ** 2).sum(axis=1) / self.sizes
            return offset[:, None], inverse_spread(np.sqrt(variance), offset)[:, None]
        if per == "feature":
            fitted = Scaler(self.values, method, value, np.arange(self.values.shape[1])).fit(train)
            offset, gain = (
                np.broadcast_to(each, self.values.shape[1])[self.members] for each in (fitted.offset, fitted.gain)
            )
            return offset, gain
        offsets, gains = np.zeros((2, *self.members.shape))
        for place, (features, size) in enumerate(zip(self.members, self.sizes, strict=True)):
            pools = feature_pools(per, self.layouts[place]) if self.layouts else None
            fitted = Scaler(self.values[:, features[:size]], method, value, pools).fit(train)
            offsets[place, :size], gains[place, :size] = fitted.offset, fitted.gain
        return offsets, gains


def has_tuned_path(learner: Learner, *, generalises: bool) -> bool:
    if isinstance(learner, Svm):
        return not learner.scale_C
    if isinstance(learner, Correlation):
        return learner.method == "pearson" and not generalises
    return isinstance(learner, Ridge | Lda | LinearSvm) or learner.plain_kind in (
        "logistic",
        *(() if generalises else ("GNB",)),
    )


def predict_places(
    learner: Learner, block: Block, lesson: Lesson, test: np.ndarray, elsewhere: np.ndarray | None
) -> tuple[Prediction, tuple[str, ...]]:
    """Places × label sets × test samples, and any warnings.

    With `elsewhere`, which is features × every place × test samples, each model is tested at each.
    """
    if learner.plain_kind == "GNB":
        return _naive_bayes(block, lesson, test), ()
    if isinstance(learner, Svm | LinearSvm) and elsewhere is None and uses_kernels(learner, len(block.values)):
        return _from_kernels(learner, block, lesson, test)
    return _from_stacks(learner, block, lesson, test, elsewhere)


def uses_kernels(learner: Learner, n_samples: int) -> bool:
    return isinstance(learner, Svm | LinearSvm) and n_samples <= _MOST_KERNEL_SAMPLES


def _label_sets(train: Examples) -> Iterator[Examples]:
    """Each without the samples that its balancing left out."""
    for number, labels in enumerate(train.labels):
        weights = None if train.weights is None else train.weights[number]
        keep = slice(None) if weights is None else weights > 0
        yield Examples(train.rows[keep], labels[keep], None if weights is None else weights[keep])


def _naive_bayes(block: Block, lesson: Lesson, test: np.ndarray) -> Prediction:
    """Its log-likelihood is a sum over features, and no scaling changes it."""
    from scipy.sparse import csr_array

    used = block.members != NO_FEATURE
    table = csr_array(
        (np.ones(used.sum()), block.members[used], np.r_[0, np.cumsum(block.sizes)]), (len(used), block.values.shape[1])
    )
    values, decisions = block.by_feature[:-1], []
    for train in _label_sets(lesson.train):
        shares = (train.labels[:, None] == np.arange(lesson.n_classes)) * (
            1.0 if train.weights is None else train.weights[:, None]
        )
        seen = values[:, train.rows]
        centre = seen[:, :1].copy()
        seen -= centre
        means = seen @ (shares / shares.sum(axis=0))
        variances = np.maximum(seen**2 @ (shares / shares.sum(axis=0)) - means**2, 0)
        floor = 1e-9 * (variances + means**2).max(axis=1, keepdims=True)
        variances = np.where(floor > 0, variances + floor, 1)
        terms = (values[:, test, None] - (centre + means)[:, None]) ** 2 / variances[:, None] + np.log(variances)[
            :, None
        ]
        summed = table @ (terms[..., 1:] - terms[..., :1]).reshape(len(terms), -1)
        priors = np.log(shares.sum(axis=0))
        decisions.append(priors[1:] - priors[0] - summed.reshape(len(used), len(test), -1) / 2)
    odds = np.stack(decisions, axis=1)  # against the first class
    return (
        linked(odds, "identity") if lesson.n_classes == 2 else linked(np.pad(odds, [(0, 0)] * 3 + [(1, 0)]), "softmax")
    )


def _from_kernels(
    learner: Svm | LinearSvm, block: Block, lesson: Lesson, test: np.ndarray
) -> tuple[Prediction, tuple[str, ...]]:
    from dt_core.linear.kernel_stacks import decisions_from_kernels

    train = lesson.train
    offsets, gains = block.scalings(train.rows)
    if offsets.shape[1] == 1:
        kernels, sums, level = block.kernels
        shifts, gains = offsets[:, 0] - level, gains[:, 0]
    else:
        stack = (block.by_feature[block.members] - offsets[..., None]) * (gains * (block.members != NO_FEATURE))[
            ..., None
        ]
        kernels, sums, shifts, gains = (
            stack.swapaxes(1, 2) @ stack,
            stack.sum(axis=1),
            np.zeros(len(stack)),
            np.ones(len(stack)),
        )
    costs = learner.C * (np.ones(train.labels.shape) if train.weights is None else train.weights)
    by_pairs = isinstance(learner, Svm)
    problems = class_pairs(lesson.n_classes)
    if not by_pairs:
        problems = np.array([(label, label) for label in range(int(lesson.n_classes == 2), lesson.n_classes)])
    rows = (train.rows.astype(np.intp), test.astype(np.intp))
    sets = (np.ascontiguousarray(train.labels), np.ascontiguousarray(costs), problems)
    decision, converged = decisions_from_kernels(
        kernels,
        sums,
        block.sizes,
        shifts,
        np.ascontiguousarray(gains),
        *rows,
        *sets,
        by_pairs,
        getattr(learner, "tol", 1e-4),
    )
    return linked(decision, "pairs" if by_pairs else "identity"), () if converged else (UNCONVERGED,)


def _from_stacks(
    learner: Learner, block: Block, lesson: Lesson, test: np.ndarray, elsewhere: np.ndarray | None
) -> tuple[Prediction, tuple[str, ...]]:
    offsets, gains = (np.broadcast_to(each, block.members.shape) for each in block.scalings(lesson.train.rows))
    pieces, order, warnings, link = [], [], set[str](), ""
    for size in np.unique(block.sizes):
        alike = np.flatnonzero(block.sizes == size)
        for chosen in np.array_split(alike, -(-len(alike) * size * len(block.values) // _CHUNK_VALUES)):
            if not len(chosen):
                continue
            offset, gain = offsets[chosen, None, :size], gains[chosen, None, :size]
            stack = block.by_feature[block.members[chosen, :size]].swapaxes(1, 2)
            if block.scaling["method"] != "none":
                stack -= offset
                stack *= gain
            rule = _fewest_columns(_fit_stack(learner, stack, lesson), lesson.n_classes)
            if elsewhere is None:
                tested = unit_rows(stack[:, test], "pearson") if rule.link == "pearson" else stack[:, test]
                decision = tested @ rule.weights + rule.intercept[:, None]
            else:
                # A model keeps the scaling of the place where it was trained.
                weights = rule.weights * gain.swapaxes(1, 2)
                decision = weights.swapaxes(1, 2).reshape(-1, size) @ elsewhere.reshape(size, -1)
                decision = decision.reshape(len(chosen), -1, decision.shape[-1]).swapaxes(1, 2)
                decision += rule.intercept[:, None] - offset @ weights
            pieces.append(decision)
            order.append(chosen)
            warnings, link = warnings.union(rule.warnings), rule.link
    decision = np.concatenate(pieces)[np.argsort(np.concatenate(order))] if pieces[1:] else pieces[0]
    return linked(
        by_label_set(decision.reshape(-1, len(test), decision.shape[-1]), len(lesson.train.labels)), link
    ), tuple(warnings)


def _fewest_columns(rule: LinearRule, n_classes: int) -> LinearRule:
    """Two classes' log odds give the same answers and the same order as their probabilities."""
    if rule.link != "softmax" or n_classes > 2:
        return rule
    weights, intercept = (values[..., 1::2] - values[..., ::2] for values in (rule.weights, rule.intercept))
    return LinearRule(weights, intercept, "identity", rule.warnings)


def _fit_stack(learner: Learner, stack: np.ndarray, lesson: Lesson) -> LinearRule:
    """For places × samples × features. The rule has places first, and every label set's columns side by side."""
    if isinstance(learner, Ridge) and lesson.train.weights is None:
        return ridge_stack(stack[:, lesson.train.rows], lesson.train, lesson.n_classes, learner.alpha)
    rules = [_fit_label_set(learner, stack, replace(lesson, train=train)) for train in _label_sets(lesson.train)]
    weights, intercept = (
        np.concatenate([getattr(rule, name) for rule in rules], axis=-1) for name in ("weights", "intercept")
    )
    return LinearRule(weights, intercept, rules[0].link, tuple(warning for rule in rules for warning in rule.warnings))


def _fit_label_set(learner: Learner, stack: np.ndarray, lesson: Lesson) -> LinearRule:
    train, n_classes = lesson.train, lesson.n_classes
    if isinstance(learner, Ridge):
        return ridge_stack(stack[:, train.rows], train, n_classes, learner.alpha)
    if isinstance(learner, Lda):
        order = np.argsort(train.labels, kind="stable")
        return lda_rule(stack[:, train.rows[order]], train, learner.shrinkage)
    if isinstance(learner, Correlation):
        means = np.stack(
            [stack[:, train.rows[train.labels == label]].mean(axis=1) for label in range(n_classes)], axis=1
        )
        return LinearRule(unit_rows(means, "pearson").swapaxes(1, 2), np.zeros((len(stack), n_classes)), "pearson")
    if learner.plain_kind == "logistic":
        return logistic_stack(stack[:, train.rows], train, n_classes, learner.plain_cost)
    # The SVMs' own solvers are quick at this size; only the general loop's bookkeeping is spared.
    rules = []
    for matrix in np.ascontiguousarray(stack):
        fold = Fold(FeatureSet(matrix, flat_layout(matrix.shape[1]), Scaler(matrix, "none", None, None)), train.rows)
        rules.append(learner.fit(replace(lesson, fold=fold)).standalone(fold))
    weights, intercept = (np.stack([getattr(rule, name) for rule in rules]) for name in ("weights", "intercept"))
    return LinearRule(weights, intercept, rules[0].link, tuple(warning for rule in rules for warning in rule.warnings))
