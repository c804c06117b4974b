import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, blobs, classic, write_job

from dt_core.models.classic.closed_form import Ridge


def read(path):
    return pd.read_csv(path, sep="\t")


def test_a_job_writes_its_tables_and_shows_the_score(command):
    status, text = command(write_job())
    assert status == 0
    summary = read("results/job_summary.tsv")
    assert list(summary) == ["loop", "metric", "value", "chance", "p", "n"]
    assert f"{summary.value[0]:.3f}" in text
    kinds = [
        "summary",
        "acc_summary",
        "predictions",
        "scores",
        "labels",
        "confusion",
        "timestamps",
        "metadata",
        "patterns",
    ]
    expected = {f"job_{kind}.tsv" for kind in kinds} | {"job_job_config.json", "job_job_resolved.json", ".delineate"}
    expected |= {"job_report.html", "job_figures"}
    assert {path.name for path in Path("results").iterdir()} == expected


def test_files_folders_lists_and_models(command):
    Path("jobs").mkdir()
    write_job("jobs/two.json", model=None, models={"lda": classic("LDA"), "ridge": classic("ridge")})
    job = json.loads(Path(write_job("one.json")).read_text())
    Path("jobs/list.json").write_text(json.dumps([job, job]))
    assert command("one.json", "jobs", "--output", "out", "--set", "analysis.nits=2")[0] == 0
    stems = {path.name.removesuffix("_acc_summary.tsv") for path in Path("out").glob("*_acc_summary.tsv")}
    assert stems == {"one", "two_lda", "two_ridge", "list_1", "list_2"}
    assert read("out/one_acc_summary.tsv").iteration.max() == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"analysis": {"nit": 2}}, ["job.json", "analysis", 'Did you mean "nits"']),
        ({"analysis": {"nits": "2"}}, ["analysis.nits", "whole number", '"2"']),
        ({"analysis": {"xval_type": "k_fold"}}, ["analysis.xval_type", 'Did you mean "kfold"']),
        ({"seed": 1}, ['"seed" belongs directly in the "analysis" section']),
        ({"analysis": {"xval_type": "single", "train_val_test": [70, 20, 20]}}, ["adds up to 110"]),
        ({"analysis": {"train_val_test": [50, 25, 25]}}, ["no effect"]),
        ({"analysis": {"classify_over": "categry"}}, ["analysis.classify_over", 'Did you mean "category"']),
        ({"analysis": {"group_by": None}}, ['needs "group_by"']),
        ({"analysis": {"scaling_method": "percentile"}}, ["analysis.scaling", "number"]),
        ({"data_section": {"loader_params": {"path": "dta.npz"}}}, ["cannot find", 'Did you mean "data.npz"']),
        ({"data_section": {"loader_params": ["data.npz", "sample"]}}, ['no variable "sample"', "samples"]),
        ({"data_section": {"loader_params": {"path": "data.npz", "atributes": []}}}, ['mean "attributes"']),
        ({"data_section": {"loader": "npz"}}, ["data.loader", 'Did you mean "npy"']),
        ({"data_section": {"select": {"category": "a"}}}, ["only one class (a)"]),
        ({"data_section": {"select": {"category": ["a", "z"]}}}, ["data.select", 'no value "z"']),
        ({"model": classic("SVN")}, ["model.classifier", 'Did you mean "SVM"']),
        ({"model": classic("SVM", c=1)}, ['Did you mean "C"']),
        ({"model": classic("SVM", C=-1)}, ["'C' parameter", "-1"]),
        ({"model": classic("SMLR", lm=0)}, ["lm must be a number above 0"]),
        ({"model": {}}, ['exactly one of "classifier"']),
        ({"model": None}, ['either "model"']),
        ({"output": {"output_filename_stem": "../x"}}, ["output.output_filename_stem", "file name"]),
        ({"output": {"output_location": "data.npz"}}, ["cannot write in"]),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(command, changes, words):
    status, text = command(write_job(**changes))
    assert status == 2
    assert all(word in text for word in words), text
    assert not list(Path().glob("results/*.tsv"))


def test_no_job_runs_while_any_is_invalid(command):
    status, text = command(write_job("good.json"), write_job("a.json", seed=1), write_job("b.json", model=None))
    assert status == 2
    assert "a.json" in text and "b.json" in text
    assert not Path("results").exists()


def test_a_failing_job_does_not_stop_the_rest(command, monkeypatch):
    monkeypatch.setattr(Ridge, "fit", lambda *_: 1 / 0)
    status, text = command(write_job("a.json", model=classic("ridge")), write_job("b.json"))
    assert status == 1
    assert "a.json failed with ZeroDivisionError" in text
    assert Path("results/b_summary.tsv").exists()
    assert not list(Path("results").glob("a_*"))
    lines = [line.split() for line in command("status", "results")[1].splitlines()]
    assert lines[1][:4] == ["a", "failed", "0/5", "ZeroDivisionError('division"] and lines[2] == ["b", "done", "5/5"]


def test_an_interrupt_exits_with_130(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ridge, "fit", interrupt)
    assert command(write_job(model=classic("ridge")))[0] == 130


def test_two_jobs_may_not_share_a_stem(command):
    status, text = command(write_job("a.json"), write_job("b.json", output={"output_filename_stem": "A"}))
    assert status == 2
    assert "Give each its own" in text


def test_check_describes_and_writes_nothing(command):
    status, text = command("check", write_job(analysis={"nits": 3}))
    assert status == 0
    assert "72 samples of 20" in text and "Fits: 12" in text
    assert ["all", "a", "18", "0", "6"] in [line.split() for line in text.splitlines()]
    assert not Path("results").exists()


def test_summarize_ranks_by_accuracy_over_iterations(command):
    data = blobs(runs=0, effect=0.3)
    settings = {"xval_type": "single", "group_by": None, "nits": 6}
    models = {"weak": classic("DummyClassifier"), "good": classic("LDA")}
    command(write_job(data=data, model=None, models=models, analysis=settings))
    status, text = command("summarize", "results")
    accuracy = read("results/job_good_acc_summary.tsv").accuracy
    expected = [f"{value:.3f}" for value in (accuracy.mean(), accuracy.std(), accuracy.std() / np.sqrt(6))]
    assert status == 0
    assert text.splitlines()[1].split() == ["job_good", "accuracy", "6", *expected]
    assert command("summarize", "results/job_good_confusion.tsv")[0] == 2


def test_init_copies_samples_and_keeps_edits(command):
    assert command("init")[0] == 0
    Path("sample_jobs/quickstart.json").write_text("mine")
    assert command("init")[0] == 0
    assert Path("sample_jobs/quickstart.json").read_text() == "mine"
    assert Path("sample_data/eeg.npz").read_bytes() == (ROOT / "sample_data/eeg.npz").read_bytes()


def test_class_names_stay_text_on_the_terminal(command):
    samples, attributes = blobs(classes=2)
    attributes["category"] = np.where(attributes["category"] == "a", "[/red]", "\x1b[2Jx")
    status, text = command("check", write_job(data=(samples, attributes)))
    assert status == 0
    assert "[/red]" in text and "\x1b" not in text
