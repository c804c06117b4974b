"""Fits one kind of model at many places at once. Each path gives what the general loop would."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from dt_core.learner import Examples, Learner, Lesson, Prediction
from dt_core.linear.closed_form import Correlation, Ridge, ridge_targets
from dt_core.linear.naive_bayes import NaiveBayes, class_moments
from dt_core.linear.rules import LinearRule, StackLearner, by_label_set, class_pairs, linked, unit_rows
from dt_core.linear.squared_hinge import LinearSvm
from dt_core.linear.svm import MOST_IN_A_SMALL_PAIR, UNCONVERGED, Svm
from dt_core.maps.block import Block
from dt_core.preprocessing.features import Fold
from dt_core.preprocessing.steps import flat_layout

Predicted = tuple[Prediction, tuple[str, ...]]  # and any warnings

_MOST_KERNEL_SAMPLES, _MOST_PAIRED_SAMPLES = 256, 1200
_UNSMOOTHED = 1e-4  # of a place's largest variance; naive Bayes adds a hundred-thousandth of that
_LINEAR_SVM_TOL = 1e-4  # LinearSVC's


def has_tuned_path(learner: Learner, *, generalises: bool) -> bool:
    if isinstance(learner, Svm):
        return not learner.scale_C
    if isinstance(learner, Correlation):
        return learner.method == "pearson" and not generalises
    if isinstance(learner, NaiveBayes):
        return not generalises
    return isinstance(learner, StackLearner)


def uses_kernels(learner: Learner, n_samples: int, n_classes: int) -> bool:
    if isinstance(learner, Svm):
        return n_samples <= min(_MOST_PAIRED_SAMPLES, MOST_IN_A_SMALL_PAIR * n_classes / 2)
    return isinstance(learner, LinearSvm | Ridge) and n_samples <= _MOST_KERNEL_SAMPLES


def predict_places(
    learner: Learner, block: Block, lesson: Lesson, test: np.ndarray, elsewhere: np.ndarray | None
) -> Predicted:
    """Places × label sets × test samples.

    With `elsewhere`, which is features × every place × test samples, each model is tested at each.
    """
    if isinstance(learner, NaiveBayes):
        return _naive_bayes(learner, block, lesson, test), ()
    if isinstance(learner, LinearSvm) and not block.is_near_unit_scale(lesson.train.rows):
        return _from_stacks(learner, block, lesson, test, elsewhere, one_by_one=True)
    if elsewhere is None and uses_kernels(learner, len(block.values), lesson.n_classes):
        if isinstance(learner, Svm | LinearSvm):
            return _svm_from_kernels(learner, block, lesson, test)
        if isinstance(learner, Ridge) and 2 * block.members.shape[1] > len(lesson.train.rows):
            return _ridge_from_kernels(learner, block, lesson, test), ()
    return _from_stacks(learner, block, lesson, test, elsewhere, one_by_one=False)


def _label_sets(train: Examples) -> Iterator[Examples]:
    """Each without the samples that its balancing left out."""
    for number, labels in enumerate(train.labels):
        own = Examples(train.rows, labels, None if train.weights is None else train.weights[number])
        yield own if own.weights is None else own.take(own.weights > 0)


def _naive_bayes(learner: NaiveBayes, block: Block, lesson: Lesson, test: np.ndarray) -> Prediction:
    """Its log-likelihood is a sum over features that no scaling changes, except where its smoothing matters."""
    from scipy.sparse import csr_array

    n_places, values = len(block.members), block.by_feature[:-1]
    starts = np.r_[0, np.cumsum(block.sizes)]
    summing = csr_array((np.ones(starts[-1]), block.members[block.used], starts), (n_places, len(values)))
    values = values - values[:, lesson.train.rows[:1]]
    tested = values[:, test, None]
    odds = np.zeros((n_places, len(lesson.train.labels), len(test), lesson.n_classes))  # against the first class
    for number, train in enumerate(_label_sets(lesson.train)):
        priors, means, variances = class_moments(values[:, train.rows], train, lesson.n_classes)
        smoothed = _smoothed_places(block, means, variances)
        variances = np.where(variances > 0, variances, 1)[:, None]
        misfits = (tested - means[:, None]) ** 2 / variances + np.log(variances)
        summed = summing @ (misfits[..., 1:] - misfits[..., :1]).reshape(len(values), -1)
        odds[:, number, :, 1:] = np.log(priors[1:] / priors[0]) - summed.reshape(n_places, len(test), -1) / 2
        for place, fold in block.folds(smoothed, lesson.train.rows):
            decisions = learner.fit(replace(lesson, fold=fold, train=train)).decision(fold, test)
            odds[place, number] = decisions - decisions[:, :1]
    return linked(odds[..., 1:], "identity") if lesson.n_classes == 2 else linked(odds, "softmax")


def _smoothed_places(block: Block, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Those with a feature that hardly varies within some class, beside their others. A constant one has no say."""
    overall = np.append(reduce(np.maximum, (variances + means**2).T), 0)
    least = np.where(overall > 0, np.append(reduce(np.minimum, variances.T), 0), np.inf)
    if least.min() >= _UNSMOOTHED * overall.max():
        return np.empty(0, np.intp)
    return np.flatnonzero(least[block.members].min(axis=1) < _UNSMOOTHED * overall[block.members].max(axis=1))


def _svm_from_kernels(learner: Svm | LinearSvm, block: Block, lesson: Lesson, test: np.ndarray) -> Predicted:
    from dt_core.linear.kernel_stacks import svm_decisions

    train, by_pairs = lesson.train, isinstance(learner, Svm)
    if isinstance(learner, Svm):
        problems, tol = class_pairs(lesson.n_classes), learner.tol
    else:
        against_rest = range(int(lesson.n_classes == 2), lesson.n_classes)
        problems, tol = np.array([(label, label) for label in against_rest]), _LINEAR_SVM_TOL
    label_sets, costs = np.ascontiguousarray(train.labels), np.ascontiguousarray(train.costs(learner.C))
    decisions, converged = svm_decisions(
        block.kernels(train.rows), block.sizes, train.rows, test, label_sets, costs, problems, by_pairs, tol
    )
    return linked(decisions, "pairs" if by_pairs else "identity"), () if converged else (UNCONVERGED,)


def _ridge_from_kernels(learner: Ridge, block: Block, lesson: Lesson, test: np.ndarray) -> Prediction:
    """Label sets that weigh the samples alike share one solve, and then cost a product each."""
    products, _, _, gains = block.kernels(lesson.train.rows)  # a shift does not change a model with a free intercept
    n_places, n_samples, decisions = len(products), len(block.values), []
    # A last row and column of ones stand for the intercept.
    bordered = np.ones((n_places, n_samples + 1, n_samples + 1))
    np.multiply(products, gains[:, None, None] ** 2, out=bordered[:, :-1, :-1])
    bordered[:, -1, -1] = 0
    for train in [lesson.train] if lesson.train.weights is None else _label_sets(lesson.train):
        targets, weights, link = ridge_targets(train, lesson.n_classes)
        rows, targets = np.append(train.rows, n_samples), np.pad(targets, [(0, 1), (0, 0)])
        seen, unseen = (
            bordered.reshape(n_places, -1).take(side[:, None] * (n_samples + 1) + rows, axis=1) for side in (rows, test)
        )
        seen[:, *np.diag_indices(len(weights))] += learner.alpha / weights
        if targets.shape[1] < len(test):
            decisions.append(unseen @ np.linalg.solve(seen, targets))
        else:
            influence = np.linalg.solve(seen, unseen.mT).mT.reshape(-1, len(rows))
            decisions.append((influence @ targets).reshape(n_places, len(test), -1))
    return linked(by_label_set(np.concatenate(decisions, axis=-1), len(lesson.train.labels)), link)


def _from_stacks(
    learner: Learner, block: Block, lesson: Lesson, test: np.ndarray, elsewhere: np.ndarray | None, *, one_by_one: bool
) -> Predicted:
    offsets, gains = (np.broadcast_to(each, block.members.shape) for each in block.scalings(lesson.train.rows))
    pieces, warnings = [], set[str]()
    for chosen, stack in block.stacks:
        size = stack.shape[-1]
        offset, gain = offsets[chosen, None, :size], gains[chosen, None, :size]
        scaled = partial(_scaled_rows, stack, None if block.scaling["method"] == "none" else (offset, gain))
        rule = _fewest_columns(_fit_label_sets(learner, scaled, lesson, one_by_one), lesson.n_classes)
        warnings.update(rule.warnings)
        if elsewhere is None:
            tested = unit_rows(scaled(test), "pearson") if rule.link == "pearson" else scaled(test)
            pieces.append(tested @ rule.weights + rule.intercept[:, None])
        else:
            weights = rule.weights * gain.mT  # a model keeps the scaling of the place where it was trained
            pieces.append(np.concatenate([weights, rule.intercept[:, None] - offset @ weights], axis=1))
    order = np.concatenate([chosen for chosen, _ in block.stacks])
    decisions = np.concatenate(pieces)[np.argsort(order)]
    if elsewhere is not None:
        decisions = _at_every_place(decisions, elsewhere)
    by_place = decisions.reshape(-1, len(test), decisions.shape[-1])
    return linked(by_label_set(by_place, len(lesson.train.labels)), rule.link), tuple(warnings)


def _at_every_place(coefficients: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """Places × (every place × test samples) × columns, in one product. The last coefficient is the intercept."""
    by_column = coefficients.mT.reshape(-1, coefficients.shape[1])
    products = by_column[:, :-1] @ elsewhere.reshape(len(elsewhere), -1)
    products += by_column[:, -1:]
    return products.reshape(len(coefficients), -1, products.shape[-1]).mT


def _scaled_rows(stack: np.ndarray, scaling: tuple[np.ndarray, np.ndarray] | None, rows: np.ndarray) -> np.ndarray:
    taken = stack.take(rows, axis=1)
    if scaling:
        taken -= scaling[0]
        taken *= scaling[1]
    return taken


def _fewest_columns(rule: LinearRule, n_classes: int) -> LinearRule:
    """Two classes' log odds give the same answers and the same order as their probabilities."""
    if rule.link != "softmax" or n_classes > 2:
        return rule
    weights, intercept = (values[..., 1::2] - values[..., ::2] for values in (rule.weights, rule.intercept))
    return LinearRule(weights, intercept, "identity", rule.warnings)


def _fit_label_sets(
    learner: Learner, scaled: Callable[[np.ndarray], np.ndarray], lesson: Lesson, one_by_one: bool
) -> LinearRule:
    """`scaled` gives places × some rows × features. The rule has places first, and label sets side by side."""
    if isinstance(learner, Ridge) and lesson.train.weights is None:
        return learner.fit_stack(scaled(lesson.train.rows), lesson.train, lesson.n_classes)
    rules = []
    for train in map(Examples.by_class, _label_sets(lesson.train)):
        if isinstance(learner, StackLearner) and not one_by_one:
            rules.append(learner.fit_stack(scaled(train.rows), train, lesson.n_classes))
        else:
            rules.append(_place_by_place(learner, scaled(train.rows), replace(lesson, train=train)))
    return _joined(rules, lambda arrays: np.concatenate(arrays, axis=-1))


def _place_by_place(learner: Learner, stack: np.ndarray, lesson: Lesson) -> LinearRule:
    """With the SVMs' exact solvers. Only the general loop's bookkeeping is spared."""
    train = replace(lesson.train, rows=np.arange(stack.shape[1]))
    folds = (Fold.unscaled(matrix, flat_layout(matrix.shape[1]), train.rows) for matrix in stack)
    return _joined([learner.fit(replace(lesson, fold=fold, train=train)).standalone(fold) for fold in folds], np.stack)


def _joined(rules: list[LinearRule], join: Callable[[list[np.ndarray]], np.ndarray]) -> LinearRule:
    weights, intercept = join([rule.weights for rule in rules]), join([rule.intercept for rule in rules])
    return LinearRule(weights, intercept, rules[0].link, tuple(warning for rule in rules for warning in rule.warnings))
