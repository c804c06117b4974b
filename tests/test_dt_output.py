import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, analysis, blobs, classic, result_files, write_job

from dt_core.errors import InputError, RunError
from dt_core.execution.task_data import TaskData
from dt_core.models.classic.closed_form import Lda
from dt_job import DTJob
from dt_output import DTOutput


def contents(folder="results"):
    files = [path for path in Path(folder).iterdir() if path.is_file()]
    return {path.name: path.read_bytes() for path in files}


def test_the_same_job_is_done_already(command, monkeypatch):
    command(write_job())
    before = contents()
    monkeypatch.setattr(Lda, "fit", None)
    status, text = command("job.json")
    assert status == 0 and "already done" in text
    assert contents() == before


@pytest.mark.parametrize("what", ["analysis", "data", "model"])
def test_a_changed_job_moves_the_earlier_files_aside(command, what):
    command(write_job())
    before = contents()
    if what == "data":
        Path("data.npz").unlink()
    changes = {"analysis": {"seed": 1}, "data": blobs(seed=1), "model": classic("GNB")}
    _, text = command(write_job(**{what: changes[what]}, output={"output_file_types": ["summary"]}))
    (aside,) = Path("results/superseded").iterdir()
    assert {"analysis": "the analysis's seed changed"}.get(what, f"the {what} changed") in text
    assert contents(aside) == before
    assert list(contents()) == ["job_summary.tsv"]


def test_files_of_unknown_origin_are_kept(command):
    Path("results").mkdir()
    Path("results/job_scores.tsv").write_text("from another program")
    Path("results/job_notes.tsv").write_text("mine")
    command(write_job())
    assert next(Path("results/superseded").glob("*/job_scores.tsv")).read_text() == "from another program"
    assert Path("results/job_notes.tsv").read_text() == "mine"


def test_a_resumed_run_gives_the_same_bytes(command):
    command(write_job(analysis={"xval_type": "kfold", "group_by": None, "nits": 2}))
    before = result_files()
    for path in [*Path("results").glob("*.tsv"), *Path("results/.delineate/job").glob("fit-0-1-*")]:
        path.unlink()
    Path("results/.delineate/job/fit-0-0-2.npz").write_bytes(b"PK\x03\x04 cut short")
    assert "damaged" in command("job.json")[1]
    assert result_files() == before


def test_the_resolved_job_reruns_to_the_same_result_from_anywhere(monkeypatch):
    (first,) = DTJob(write_job(model=classic("svm"), analysis={"xval_type": "single", "nits": 3})).run()
    resolved = Path("results/job_job_resolved.json").resolve()
    assert json.loads(resolved.read_text())["analysis"]["balance"] == "undersample"
    assert json.loads(Path("results/job_job_config.json").read_text()) == json.loads(Path("job.json").read_text())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    (second,) = DTJob(resolved).run()
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    assert first.job == second.job


def test_a_failed_write_leaves_no_part_of_a_file(monkeypatch):
    def fill_the_disk(file, *_):
        file.write("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("dt_core.outputs.tsv._write", fill_the_disk)
    with pytest.raises(RunError, match="No space left"):
        DTJob(write_job()).run()
    assert not list(Path("results").glob("*.tsv"))


def test_a_stem_in_use_is_refused():
    with DTOutput().store.lock("run"), pytest.raises(InputError, match="another run"):
        DTJob(write_job()).run()


def test_scores_and_labels_are_numeric_in_delineate_s_layout():
    (result,) = DTJob(write_job(data=blobs(n=70))).run()
    scores, labels = (np.loadtxt(f"results/job_{kind}.tsv", skiprows=1) for kind in ("scores", "labels"))
    assert scores[:4, :3].tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 2], [1, 0, 0]]
    fold = result.predictions.query("fold == 1")
    assert len(fold) == 17 and np.isnan(scores[3:6, -1]).all()
    np.testing.assert_array_equal(scores[3:6, 3:-1].T, fold.filter(like="score_"))
    np.testing.assert_array_equal(labels[3:6, 3:-1].T, pd.get_dummies(fold.true))


def test_class_names_cannot_become_formulas():
    samples, attributes = blobs()
    attributes["category"] = np.tile(["=1+1", "-1", "a\tb"], 24)
    analysis((samples, attributes), output=DTOutput(), **BY_RUN).run()
    assert set(pd.read_csv("results/job_confusion.tsv", sep="\t").true) == {"'=1+1", "-1", "a\tb"}


@pytest.mark.parametrize("kind", ["LDA", "ridge"])
def test_raising_nits_and_permutations_computes_only_what_is_new(command, monkeypatch, kind):
    settings = {"xval_type": "kfold", "group_by": None, "folds": 2}
    command(write_job(model=classic(kind), analysis=settings | {"nits": 2, "permutations": 60}))
    expected = result_files()
    Path("results").rename("clean")
    command(write_job(model=classic(kind), analysis=settings | {"permutations": 19}))
    first, computed, run = DTOutput().store.stored() - {"outline"}, [], TaskData.run
    monkeypatch.setattr(TaskData, "run", lambda self, task: computed.append(task.name) or run(self, task))
    _, text = command(write_job(model=classic(kind), analysis=settings | {"nits": 2, "permutations": 60}))
    assert "only nits and permutations changed" in text
    assert first.isdisjoint(computed) and first | set(computed) == set(DTOutput().store.manifest().tasks)
    assert result_files() == expected
    assert len(pd.read_csv(next(Path("results/superseded").glob("*/job_null.tsv")), sep="\t")) == 3 * 19


def test_an_edited_loader_redoes_the_work_and_says_why(command):
    source = "import numpy as np\ndef load(path):\n    d = dict(np.load(path))\n    return d.pop('samples'), d\n"
    Path("mine.py").write_text(source)
    command(write_job(data_section={"loader": "mine.py:load"}))
    assert "already done" in command("job.json", "--workers", "1", "--set", "analysis.comment=hello")[1]
    Path("mine.py").write_text(source + "# edited\n")
    assert "the loader changed" in command("job.json")[1]


def test_a_failure_is_listed_until_the_job_is_mended(command):
    command(write_job(analysis={"classify_over": "colour"}))
    assert 'job failed analysis.classify_over: there is no attribute "colour"' in " ".join(command("status")[1].split())
    command(write_job())
    assert "done" in command("status")[1]


@pytest.mark.parametrize("pattern", ["*_summary.tsv", "*_report.html", "*_figures/*.svg"])
def test_a_file_that_was_cut_short_or_deleted_is_written_again(command, monkeypatch, pattern):
    command(write_job())
    monkeypatch.setattr(Lda, "fit", None)
    path = next(Path("results").glob(pattern))
    whole = path.read_bytes()
    path.write_bytes(whole[:50])
    assert command("job.json")[0] == 0 and path.read_bytes() == whole
    assert next(Path("results/superseded").rglob(path.name)).read_bytes() == whole[:50]
    path.unlink()
    assert command("job.json")[0] == 0 and path.read_bytes() == whole


def test_no_report_is_made_from_a_table_that_was_cut_short(command):
    command(write_job())
    path = Path("results/job_summary.tsv")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    status, text = command("report", "results")
    assert status == 2 and "job_summary.tsv was cut short or edited" in text
