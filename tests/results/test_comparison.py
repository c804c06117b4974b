from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import blobs, classic, score, write_job

from dt_job import DTJob

MODELS = {"lda": classic("LDA"), "gnb": classic("GNB"), "ridge": classic("ridge")}


def test_one_data_set_gets_the_corrected_t_test_and_holm():
    settings = {"xval_type": "kfold", "group_by": None, "folds": 4, "nits": 3}
    job = DTJob(write_job(data=blobs(n=120, effect=0.25), model=None, models=MODELS, analysis=settings))
    lda, gnb, _ = job.run()
    table = pd.read_csv("results/job_comparison.tsv", sep="\t")
    differences = lda.acc_summary.balanced_accuracy - gnb.acc_summary.balanced_accuracy
    t = differences.mean() / np.sqrt(differences.var() * (1 / 12 + 30 / 90))
    assert table.iloc[0][["model_a", "model_b", "n"]].tolist() == ["job_lda", "job_gnb", 12]
    assert table.iloc[0][["difference", "t", "p"]].tolist() == pytest.approx(
        [score(lda) - score(gnb), t, 2 * stats.t.sf(abs(t), 11)]
    )
    assert table.p_holm.min() == pytest.approx(min(1, 3 * table.p.min()))
    pd.testing.assert_frame_equal(job.comparisons["job"], table)


def test_subjects_get_a_paired_t_test():
    samples, attributes = blobs(n=216, runs=12, effect=0.3)
    data = (samples, {**attributes, "subject": (attributes["run"] + 1) // 2})
    job = DTJob(write_job(data=data, model=None, models=MODELS, analysis={"loop_over": "subject"}))
    values = [[score(result, loop=str(subject)) for subject in range(1, 7)] for result in job.run()]
    assert job.comparisons["job"].p[0] == pytest.approx(stats.ttest_rel(values[0], values[1]).pvalue)


def test_repeating_fixed_splits_adds_no_evidence():
    tables = []
    for nits in (1, 5):
        job = DTJob(write_job(data=blobs(effect=0.3), model=None, models=MODELS, analysis={"nits": nits}))
        job.run()
        tables.append(job.comparisons["job"])
    pd.testing.assert_frame_equal(*tables)


def test_compare_takes_files_and_stems_and_refuses_other_test_sets(command):
    settings = {"xval_type": "kfold", "group_by": None}
    for name, model, seed in (("a", "LDA", 0), ("b", "SVM", 0), ("c", "LDA", 1)):
        command(write_job(f"{name}.json", model=classic(model), analysis=settings | {"seed": seed}))
    status, text = command("compare", "results/a_summary.tsv", "results/b")
    assert status == 0 and "corrected t over splits" in text
    status, text = command("compare", "results")
    assert status == 2 and all(f"{name} and c were not tested on the same samples" in text for name in "ab")
    assert command("compare", "results/a", "results/x")[0] == 2


def test_a_sweep_names_each_result_and_applies_to_the_model_it_names(command):
    sweep = {"models.ridge.classifier.params.alpha": [0.1, 100], "analysis.scaling_method": ["none"]}
    assert command(write_job(model=None, models={"lda": MODELS["lda"], "ridge": MODELS["ridge"]}, sweep=sweep))[0] == 0
    table = pd.read_csv("results/job_comparison.tsv", sep="\t")
    assert table.model_b.tolist()[:2] == [f"job_ridge_alpha-{alpha}_scaling_method-none" for alpha in (0.1, 100)]
    assert '"alpha": 100' in Path(f"results/{table.model_b[1]}_job_resolved.json").read_text()
    both = {"model.classifier.params.shrinkage": [0.1, 0.5]}
    assert "is also tuned" in command(write_job(sweep=both, analysis={"tune": both}))[1]
    status, text = command(write_job(sweep={"analysis.nit": [1, 2]}))
    assert status == 2 and 'Did you mean "nits"' in text


def test_results_of_different_people_are_not_compared_in_pairs(command):
    for subject in (1, 2):
        samples, attributes = blobs(seed=subject)
        np.savez(f"sub-{subject}.npz", samples=samples, **attributes)
        command(write_job(f"s{subject}.json", data_section={"loader_params": {"path": f"sub-{subject}.npz"}}))
    status, text = command("compare", "results")
    assert status == 2 and "s1 and s2 are of different subjects" in text
