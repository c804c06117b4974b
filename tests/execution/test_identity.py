"""A stored task is reused only if all that can change its answer is the same."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from pathlib import Path
from threading import Barrier

import nibabel
import numpy as np
import pandas as pd
from support import BY_RUN, analysis, blobs, write_job

from dt_core.files import whole_file
from dt_core.methods.decoding.maps import tasks as map_tasks
from dt_core.methods.decoding.method import Decoding
from dt_data import DTData
from dt_output import DTOutput

SAMPLES, ATTRIBUTES = blobs(features=24, effect=0.1)


def table(name):
    return pd.read_csv(f"results/job_{name}.tsv", sep="\t")


def run(data, **settings):
    return analysis(data, "ridge", DTOutput(output_file_types=["patterns", "map", "null"]), **BY_RUN, **settings).run()


def epochs(start=0.0):
    axes = {"names": ["channel", "time"], "times": start + np.arange(12)}
    return DTData(SAMPLES.reshape(-1, 2, 12), ATTRIBUTES, axes)


def test_a_corrected_header_gives_the_new_names():
    for prefix in ("old", "new"):
        pd.DataFrame(SAMPLES).add_prefix(prefix).assign(**ATTRIBUTES).to_csv("data.csv", index=False)
        run(DTData(loader_params="data.csv"))
        assert table("patterns")["feature"][0] == f"{prefix}0"


def test_a_corrected_time_axis_gives_the_new_times():
    for start in (0.0, -2.0):
        run(epochs(start))
        assert table("patterns")["time"].min() == start


def test_a_corrected_affine_gives_the_new_places():
    pd.DataFrame(ATTRIBUTES).to_csv("trials.csv", index=False)
    for size in (2.0, 3.0):
        nibabel.save(nibabel.Nifti1Image(SAMPLES.T.reshape(2, 3, 4, -1), np.diag([size, size, size, 1])), "bold.nii")
        run(DTData(loader_params="bold.nii", attributes="trials.csv"))
        assert nibabel.load("results/job_patterns.nii.gz").affine[0, 0] == size


def test_another_block_size_gives_what_a_clean_run_does(monkeypatch):
    settings = {"map": {"type": "time"}, "permutations": 20}
    monkeypatch.setattr(map_tasks, "_places_per_task", lambda *_: 4)
    expected = run(epochs(), **settings).map
    monkeypatch.setattr(map_tasks, "_places_per_task", lambda *_: 8)
    pd.testing.assert_frame_equal(run(epochs(), **settings).map, expected)


def test_every_field_of_a_task_is_in_its_name():
    job = analysis(epochs(), **BY_RUN, permutations=20)
    tasks = job.plan().tasks(["patterns", "trained_model", "fold_models"])
    job.map = {"type": "time"}
    for task in {type(task): task for task in [*tasks, *job.plan().tasks([])]}.values():
        for field in fields(task):
            value = getattr(task, field.name)
            other = not value if isinstance(value, bool) else value + type(value)(1)
            assert replace(task, **{field.name: other}).name != task.name


def test_a_new_algorithm_version_redoes_the_work(command, monkeypatch):
    command(write_job(output={"output_file_types": []}))
    monkeypatch.setattr(Decoding, "version", Decoding.version + 1)
    assert "the algorithm changed" in command("job.json")[1]


def test_a_holdout_is_the_same_samples_under_any_select():
    for subject in (1, 2, 3):
        np.savez(f"sub-{subject}.npz", samples=SAMPLES + subject, category=ATTRIBUTES["category"])

    def tested(select, confirm):
        data = DTData(loader_params="sub-{subject}.npz", select=select)
        result = analysis(data, group_by=None, holdout={"percent": 25}, confirm=confirm).run()
        return set(result.predictions[["file", "row"]].itertuples(index=False))

    held, explored = tested({}, True), tested({"subject": 2}, False)
    assert len(explored) > 40 and len(held) > 30 and not held & explored


def test_two_writers_of_one_file_do_not_meet():
    both = Barrier(2, timeout=20)

    def write(letter):
        with whole_file(Path("task.npz")) as partial:
            partial.write_text(letter * 100)
            both.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, "ab"))
    assert Path("task.npz").read_text() in ("a" * 100, "b" * 100) and len(list(Path().iterdir())) == 1


def test_what_a_killed_run_left_is_cleared(command):
    command(write_job(output={"output_file_types": []}))
    own, others = (Path(f"results/.partial-{'0' * 12}-{stem}_summary.tsv") for stem in ("job", "other"))
    own.touch()
    others.touch()
    command("job.json")
    assert not own.exists() and others.exists()
