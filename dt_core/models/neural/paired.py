"""Paired-trial classification, after Williams et al. 2020: learn whether two trials are of one class.

Both trials go through the same layers, so a batch of n trials gives all its n² pairs for the cost of n.
A batch holds one side of a split only, and so do its pairs.
"""

from typing import Any

import numpy as np
from keras import ops

from dt_core.errors import InputError, shape_text
from dt_core.models.neural.own_layers import ClassSimilarity, pair_logits

EMBEDDING_WIDTH = 16


class PairObjective:
    """Cross-entropy over a batch's pairs, with same and different pairs weighing half each."""

    def __init__(self, model: Any) -> None:
        if len(shape := model.outputs[0].shape[1:]) != 1:
            raise InputError(f"model: paired trials need a flat output, not {shape_text(shape)}. End with Dense.")

    def loss(self, labels: Any, outputs: Any, weights: Any) -> Any:
        return _balanced_mean(labels, weights, ops.softplus(-_margins(labels, outputs)))

    def totals(self, labels: Any, outputs: Any, loss: Any) -> Any:
        right = _balanced_mean(labels, ops.ones_like(labels), ops.cast(_margins(labels, outputs) > 0, "float32"))
        return ops.stack([loss, right]) * ops.cast(ops.shape(labels)[0], "float32")


def _same(labels: Any) -> Any:
    return ops.cast(labels[:, None] == labels[None], "float32")


def _margins(labels: Any, outputs: Any) -> Any:
    return pair_logits(outputs, outputs) * (2 * _same(labels) - 1)


def _balanced_mean(labels: Any, weights: Any, values: Any) -> Any:
    rows = ops.arange(ops.shape(labels)[0])
    counted = weights[:, None] * weights[None] * (1 - _same(rows))
    kinds = (counted * _same(labels), counted * (1 - _same(labels)))
    return sum(ops.sum(kind * values) / ops.maximum(ops.sum(kind), 1e-12) for kind in kinds) / 2


def similarity_head(embeddings: np.ndarray, labels: np.ndarray, n_classes: int) -> Any:
    """Each class's sum is divided by its size, or the largest class would always win."""
    head, members = ClassSimilarity(len(embeddings), embeddings.shape[1], n_classes), np.eye(n_classes)[labels]
    head.set_weights([embeddings, members / members.sum(axis=0)])
    return head
