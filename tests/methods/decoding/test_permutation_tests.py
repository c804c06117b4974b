from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, SMALL_NETWORK, analysis, blobs, classic, score, write_job

from dt_core.methods.decoding.cross_validation import CrossValidation

REGRESSION = {"regress_over": "age"}


def uneven(features=60, classes=3, **options):
    samples, attributes = blobs(features=features, classes=classes, **options)
    attributes["category"][::7] = "a"
    return samples, {**attributes, "age": samples[:, 0] + np.random.default_rng(1).standard_normal(len(samples))}


def null_of(result, metric="balanced_accuracy"):
    return result.null[result.null.metric == metric].value.to_numpy()


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("SVM", BY_RUN),
        ("SVM", {"group_by": None, "nits": 2}),
        ("LDA", {"xval_type": "single", "group_by": "run", "steps": [{"step": "select_features", "k": 5}]}),
        ("GNB", {"group_by": None, "steps": [{"step": "pseudo_trials", "size": 2}], "folds": 2}),
        ("ridge", {**BY_RUN, "tune": {"model.classifier.params.alpha": [1, 1000]}}),
        ({"layers": SMALL_NETWORK}, {"xval_type": "single", "group_by": None, "backend_options": {"epochs": 2}}),
    ],
)
def test_a_permutation_is_the_whole_analysis_on_relabelled_data(model, settings):
    samples, attributes = uneven()
    job = analysis((samples, attributes), model, permutations=3, **settings)
    result, labels = job.run(), job.plan().loops[0].permuter.label_sets(2, 3)[0]
    relabelled = analysis((samples, {**attributes, "category": labels}), model, **settings).run()
    assert null_of(result)[2] == pytest.approx(score(relabelled))
    assert null_of(result, "auc")[2] == pytest.approx(score(relabelled, "auc"), abs=0.005)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (classic("SVM", tol=1e-7), {}),
        (classic("SVM", tol=1e-7, scale_C=True), {"scaling_per": "feature"}),
        (classic("SVM", tol=1e-7), {"balance": "weights", "steps": [{"step": "pca", "components": 30}]}),
        (classic("ridge"), {"balance": "none"}),
        (classic("ridge"), {"balance": "none", "steps": [{"step": "pca", "components": 5}]}),
        ({"regressor": {"regressor_type": "ridge"}}, REGRESSION),
        (classic("logistic"), {}),
        (classic("logistic"), {"steps": [{"step": "pca", "components": 5}]}),
    ],
)
def test_shared_work_equals_the_general_loop(model, settings, monkeypatch):
    job = analysis(uneven(), model, permutations=12, score_by="run", **BY_RUN, **settings)
    with monkeypatch.context() as patch:
        fits, fit = [], CrossValidation.fit
        patch.setattr(CrossValidation, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
        shared = job.run().null
    assert len(fits) == 4
    monkeypatch.setattr(CrossValidation, "test_together", lambda *_: None)
    np.testing.assert_allclose(shared.value, job.run().null.value, atol=0.01 if "logistic" in str(model) else 1e-9)


def test_p_counts_ties_and_the_observed_score():
    result = analysis(blobs(effect=0.05), "ridge", permutations=199, **BY_RUN).run()
    null = null_of(result).round(10)
    assert (null == round(score(result), 10)).any()
    assert score(result, column="p") == (1 + np.sum(null >= round(score(result), 10))) / 200
    assert null.mean() == pytest.approx(1 / 3, abs=0.02)


def test_a_small_error_is_significant_in_regression():
    result = analysis(
        uneven(features=3), {"regressor": {"regressor_type": "ridge"}}, permutations=99, **BY_RUN, **REGRESSION
    ).run()
    assert result.summary.p.tolist() == [0.01] * 3


def test_too_many_permutations_are_enumerated_and_the_smallest_p_is_said(command):
    samples, attributes = blobs(n=24, classes=2, runs=0, effect=2)
    job = write_job(
        data=(samples, {**attributes, "subject": np.arange(24) % 6}),
        analysis={"group_by": "subject", "permutations": 1000},
    )
    status, text = command(job)
    assert status == 0 and "only 20 distinct labellings" in text and "smallest possible p is 0.1." in text
    assert "whole values of subject" in text and "0.100" in text  # the mirror image ties


def test_one_subject_that_cannot_be_analysed_is_named_and_the_others_finish(command):
    samples, attributes = blobs(n=90, runs=0)
    attributes["subject"] = np.arange(90) // 30 + 1
    attributes["category"][36:60][attributes["category"][36:60] == "c"] = "a"
    status, text = command(
        write_job(data=(samples, attributes), analysis={"xval_type": "kfold", "group_by": None, "loop_over": "subject"})
    )
    assert status == 1 and 'subject 2: class "c" has 2 samples' in text
    assert set(pd.read_csv("results/job_summary.tsv", sep="\t")["loop"]) == {"1", "3", "group"}
    assert "Left out subject 2" in Path("results/job_report.html").read_text("utf-8")
