"""Permutations of a step that uses the labels, such as CSP, and of the linear model after it, as one stack."""

import numpy as np

from dt_core.data.parts import Layout
from dt_core.machine import row_blocks
from dt_core.methods.decoding.pipelines import Pipeline
from dt_core.models.classic.closed_form import Lda, Ridge
from dt_core.models.classic.logistic import Logistic
from dt_core.models.classic.rules import StackEstimator, linked
from dt_core.models.estimator import Examples, Prediction
from dt_core.splits.balance import balancing_weights
from dt_core.splits.schemes import Split
from dt_core.splits.targets import Target
from dt_core.steps.scale import inverse_spread


def stacks_label_sets(pipeline: Pipeline) -> bool:
    steps, scale = pipeline.steps, pipeline.scale
    return (
        len(steps) == 3
        and steps[0].is_per_sample
        and steps[1].shares_work
        and (scale["method"] == "none" or (scale["method"], scale["per"]) == ("standardize", "dataset"))
        and isinstance(pipeline.estimator, Lda | Logistic | Ridge)
        and pipeline.balance != "undersample"
    )


def predict_stacked(
    pipeline: Pipeline, values: np.ndarray, layout: Layout, split: Split, label_sets: np.ndarray, target: Target
) -> Prediction | None:
    """`values` are what the first step gave. None if a fit did not converge: one at a time, those are counted.

    Sorted by class, label sets with the same counts have the same labels, and differ only in their features.
    """
    estimator, trained = pipeline.estimator, label_sets[:, split.train]
    assert isinstance(estimator, StackEstimator)
    blocks = row_blocks(len(trained), values.shape[1] * target.n_outputs)
    features = np.concatenate(
        [pipeline.steps[1].for_label_sets(values, split.train, trained[own], layout) for own in blocks]
    )
    if pipeline.scale["method"] == "standardize":
        level, spread = (moment(features[:, split.train], axis=(1, 2), keepdims=True) for moment in (np.mean, np.std))
        features = (features - level) * inverse_spread(spread, level)
    in_order, numbers = np.unique(np.sort(trained, axis=1), axis=0, return_inverse=True)
    rows, decisions = split.train[np.argsort(trained, axis=1, kind="stable")], []
    for number, labels in enumerate(in_order):
        sets = np.flatnonzero(numbers == number)
        train = Examples(split.train, labels, balancing_weights(labels, pipeline.balance, np.random.default_rng(0)))
        rule = estimator.fit_stack(features[sets[:, None], rows[sets]], train, target)
        if rule.warnings:
            return None
        decisions.append(features[sets[:, None], split.test] @ rule.weights + rule.intercept[:, None])
    return linked(np.concatenate(decisions)[np.argsort(np.argsort(numbers, kind="stable"))], rule.link)
