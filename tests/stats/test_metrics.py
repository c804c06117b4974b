import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference
from support import analysis, blobs, score

from dt_core.stats import metrics


@given(st.integers(2, 5), st.integers(0, 2**32))
def test_many_label_sets_equal_scikit_learn_with_ties(n_classes, seed):
    rng = np.random.default_rng(seed)
    true = rng.permuted(np.tile(np.minimum(np.arange(30) // 4, n_classes - 1), (3, 1)), axis=1)
    scores = rng.integers(rng.integers(1, 6), size=(3, 30, n_classes)).astype(float)
    if n_classes == 2:
        scores[..., 0] = -scores[..., 1]
    predicted = scores.argmax(axis=-1)
    balanced = [reference.balanced_accuracy_score(*pair) for pair in zip(true, predicted, strict=True)]
    areas = [reference.roc_auc_score(np.eye(n_classes)[y], s) for y, s in zip(true, scores, strict=True)]
    np.testing.assert_allclose(metrics.balanced_accuracy(true, predicted, n_classes), balanced)
    np.testing.assert_allclose(metrics.auc(true, scores), areas)


def test_counts_are_pooled_and_auc_is_averaged_over_folds():
    result = analysis(blobs(n=71, classes=2, runs=0, effect=0.2), nits=3).run()
    predictions = result.predictions
    pooled = [reference.balanced_accuracy_score(t.true, t.predicted) for _, t in predictions.groupby("iteration")]
    folds = [table for _, table in predictions.groupby(["iteration", "fold"])]
    assert score(result) == pytest.approx(np.mean(pooled))
    assert score(result, "auc") == pytest.approx(np.mean([reference.roc_auc_score(t.true, t.score_b) for t in folds]))
    losses = [reference.log_loss(table.true, table.score_b) for table in folds]
    np.testing.assert_allclose(result.acc_summary.loss, losses)
    counts = reference.confusion_matrix(predictions.true, predictions.predicted)
    assert result.confusion["count"].tolist() == counts.ravel().tolist()


def test_what_is_undefined_is_missing():
    samples, attributes = blobs(n=40, classes=2, runs=0)
    attributes["subject"] = np.arange(40) % 8  # one class each
    result = analysis((samples, attributes), "SVM", xval_type="leave_one_group_out", group_by="subject").run()
    assert np.isnan(score(result, "auc")) and score(result) > 0.5
    assert result.acc_summary[["balanced_accuracy", "loss", "val_accuracy"]].isna().all(axis=None)
