"""scikit-learn's LogisticRegression.

Minimise |W|² / 2 + C sum(weight × log-loss), with a free intercept: one weight vector for two classes, else one each.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dt_core.models.classic.newton import LocalLoss, Objective, minimise
from dt_core.models.classic.rules import CentredKernel, KernelRule, LinearRule, StackEstimator, label_set_predictions
from dt_core.models.estimator import Examples, Prediction, TrainingData
from dt_core.splits.targets import Target

_MOST_KERNEL_SAMPLES = 5000
_LAST_GAIN = 1e-5  # scikit-learn stops sooner


@dataclass(frozen=True)
class Logistic(StackEstimator):
    C: float = 1.0
    max_iter: int = 10_000

    shares_work = True

    def fit(self, data: TrainingData) -> LinearRule | KernelRule:
        train, fold = data.train, data.fold
        if not len(train.rows) < min(fold.n_features / 2, _MOST_KERNEL_SAMPLES):
            return self.fit_stack(fold.matrix(train.rows), train, data.target)
        # The weights lie in the span of the samples, where the kernel's factor gives their coordinates.
        kernel = CentredKernel(fold, train.rows, np.ones(len(train.rows)))
        factor = np.linalg.cholesky(kernel.plus_diagonal(1e-10 * kernel.products.diagonal().mean() or 1.0))
        rule = self.fit_stack(factor.copy(), train, data.target)
        return kernel.rule(np.linalg.solve(factor.T, rule.weights), rule.intercept, rule.link, rule.warnings)

    def predict_label_sets(self, data: TrainingData, rows: np.ndarray) -> Prediction | None:
        return label_set_predictions(self.fit(data), data, rows)

    def fit_stack(self, stack: np.ndarray, train: Examples, target: Target) -> LinearRule:
        centre = stack.mean(axis=-2)
        stack -= centre[..., None, :]
        targets = train.labels[..., None, :] == np.arange(int(target.n_outputs == 2), target.n_outputs)[:, None]
        objective = Objective(
            stack, partial(_log_loss, targets), train.costs(self.C)[..., None, :], targets.shape[-2], 0
        )
        weights, intercept, converged = minimise(objective, _LAST_GAIN, self.max_iter)
        intercept = intercept - np.vecmat(centre, weights)
        if target.n_outputs == 2:  # the first class's logit is 0
            weights, intercept = (np.kron(values, [0, 1]) for values in (weights, intercept))
        warnings = () if converged else ("Logistic regression did not converge. Scale the data, or raise max_iter.",)
        return LinearRule(weights, intercept, "softmax", warnings)


def _log_loss(targets: np.ndarray, logits: np.ndarray) -> LocalLoss:
    """A lone column is the second of two classes."""
    is_binary = logits.shape[-2] == 1
    top = logits.max(axis=-2, keepdims=True, initial=0 if is_binary else -np.inf)
    odds = np.exp(logits - top)
    total = odds.sum(axis=-2, keepdims=True) + (np.exp(-top) if is_binary else 0)
    probabilities = odds / total

    def bend(change: np.ndarray) -> np.ndarray:
        change = probabilities * change
        return change - probabilities * change.sum(axis=-2, keepdims=True)

    losses = np.log(total) + (top - (logits * targets).sum(axis=-2, keepdims=True))
    return LocalLoss(losses, probabilities - targets, probabilities * (1 - probabilities), bend)
