"""The linear support vector machine of scikit-learn's SVC: hinge loss, a free intercept, one against one."""

from dataclasses import dataclass

import numpy as np

from dt_core.learner import Fitted, Learner, Lesson
from dt_core.linear.interior_point import solve_primal
from dt_core.linear.rules import MAX_KERNEL_BYTES, KernelRule, LinearRule, class_pairs
from dt_core.machine import row_blocks

UNCONVERGED = "The SVM did not converge. Scale the data, or lower C."
_MOST_PRIMAL_FEATURES = 2000


@dataclass(frozen=True)
class Svm(Learner):
    C: float = 1.0
    tol: float = 1e-3
    scale_C: bool = False  # divides C by the square of the training samples' mean length

    auto_balance = "undersample"

    def fit(self, lesson: Lesson) -> Fitted:
        train, n_features = lesson.train, lesson.fold.n_features
        costs = self.C * (np.ones(len(train.rows)) if train.weights is None else train.weights)
        if self.scale_C:
            blocks = (lesson.fold.matrix(train.rows[block]) for block in row_blocks(len(train.rows), n_features))
            costs = costs / np.concatenate([np.linalg.norm(block, axis=1) for block in blocks]).mean() ** 2
        pairs = class_pairs(lesson.n_classes)
        # Past two samples per feature, classes overlap and the dual solver crawls.
        tall = 2 * len(train.rows) / lesson.n_classes > 2 * n_features
        no_room = 4 * len(train.rows) ** 2 > MAX_KERNEL_BYTES and len(train.rows) > n_features
        if no_room or (tall and n_features <= _MOST_PRIMAL_FEATURES):
            return self._fit_primal(lesson, pairs, costs)
        from dt_core.linear.smo import solve_pairs  # Numba takes half a second to import

        kernel = lesson.fold.kernel(train.rows, train.rows, np.float32)
        dual, intercept, converged = solve_pairs(kernel, train.labels, pairs, costs, self.tol)
        return KernelRule(train.rows, dual, intercept, "pairs", np.float32, () if converged else (UNCONVERGED,))

    def _fit_primal(self, lesson: Lesson, pairs: np.ndarray, costs: np.ndarray) -> LinearRule:
        solutions = []
        for first, second in pairs:
            members = np.isin(lesson.train.labels, (first, second))
            signs = np.where(lesson.train.labels[members] == second, 1.0, -1.0)
            solutions.append(solve_primal(lesson.fold.matrix(lesson.train.rows[members]), signs, costs[members]))
        weights, intercepts, converged = zip(*solutions, strict=True)
        warnings = () if all(converged) else (UNCONVERGED,)
        return LinearRule(np.column_stack(weights), np.array(intercepts), "pairs", warnings)
