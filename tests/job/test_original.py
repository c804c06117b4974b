"""Jobs written for the original DeLINEATE."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from sklearn.svm import SVC
from support import blobs, class_scores, score

from dt_core.errors import InputError
from dt_core.job.original import translate
from dt_core.models.input_spec import InputSpec
from dt_job import DTJob

LAB_LOADER = """
import scipy.io

def lab_timeline_loader(path):
    content = scipy.io.loadmat(path)
    return content["timelines"], {"task": content["task"]}
"""


@pytest.fixture
def published(real_data):
    folder = real_data.parent / "original_jobs"
    if not folder.is_dir():
        pytest.skip("the published jobs are absent")
    return folder


@pytest.mark.parametrize(
    ("name", "trainable", "total"), [("gaze_images", 18_525, 18_827), ("gaze_timelines", 16_946, 29_998)]
)
def test_published_networks_run_unchanged_with_their_parameter_counts(published, name, trainable, total):
    rng, task = np.random.default_rng(0), (np.arange(12.0) % 3)[:, None]
    scipy.io.savemat("gaze.mat", {"images": rng.integers(256, size=(12, 180, 240), dtype=np.uint8), "task": task})
    scipy.io.savemat("timelines.mat", {"timelines": rng.random((12, 3, 6000)), "task": task})
    Path("loaders").mkdir()
    Path("loaders/lab.py").write_text(LAB_LOADER)
    job = DTJob(published / f"{name}.json")
    plan = job.analyses[0].plan()
    model = plan.decoder.estimator.build((InputSpec.of(plan.loops[0].part.layout), plan.target.unnamed()), seed=0)
    assert (sum(np.prod(weight.shape) for weight in model.trainable_weights), model.count_params()) == (
        trainable,
        total,
    )
    job.run()
    assert json.loads(Path(f"results/{name}_job_resolved.json").read_text())["model"]["data_format"] == "channels_first"
    assert json.loads(Path(f"results/{name}_job_config.json").read_text()) == json.loads(
        (published / f"{name}.json").read_text()
    )


def test_the_published_smlr_job(published):
    (result,) = DTJob(published / "smlr.json").run()
    assert result.job["analysis"]["scaling_method"] == "percentile" and result.job["analysis"]["group_by"] == "auto"
    assert "contiguous" in result.report.methods()[0]  # its volumes come in blocks
    assert result.predictions.query("iteration == 0").true.nunique() == 8 and score(result) > 0.4


def pymvpa_job(**analysis):
    samples, attributes = blobs(features=90, classes=2)
    scipy.io.savemat(
        "d.mat", {"x": samples, "category": attributes["category"].astype(object), "run": attributes["run"]}
    )
    return {
        "data": {"loader": "matfile_loader_convert_to_float", "files": ["d.mat", "x", "category", "run"]},
        "model": {"backend": "pymvpa", "classifier": {"classifier_type": "SVM", "implementation": "libsvm"}},
        "analysis": {"classify_over": "category", "xval_type": "single", "output_location": "old", **analysis},
    }


def test_pymvpa_s_default_c_is_scaled_by_the_samples_length(caplog):
    job = DTJob(pymvpa_job(scaling_method="none"))
    (result,), split = job.run(), job.analyses[0].plan().loops[0].splits[0][0]
    samples, attributes = blobs(features=90, classes=2)
    cost = 1 / np.linalg.norm(samples[split.train], axis=1).mean() ** 2
    svc = SVC(kernel="linear", C=cost).fit(samples[split.train], attributes["category"][split.train])
    np.testing.assert_allclose(class_scores(result)[:, 1], svc.decision_function(samples[split.test]), atol=2e-3)
    assert Path("old/job_summary.tsv").exists()
    assert "split at random" in caplog.text


def test_only_a_job_that_the_original_could_run_loses_its_groups():
    with pytest.raises(InputError, match='Add "group_by"'):
        DTJob(pymvpa_job(xval_type="kfold")).run()
    modern = {"model": {"layers": [{"layer_type": "Dense", "input_shape": [3]}]}, "analysis": {"xval_type": "single"}}
    assert translate(modern) == (modern, False)


def test_decay_is_inverse_time_per_step():
    job = pymvpa_job()
    options = {"optimizer": "SGD", "optimizer_options": {"lr": 0.5, "decay": 0.1}}
    job["model"] = {"layers": [{"layer_type": "Dense"}], "compile_options": options}
    optimizer = DTJob(job).analyses[0].plan().decoder.estimator._new_optimizer()
    optimizer.iterations.assign(30)
    assert float(optimizer.learning_rate) == pytest.approx(0.5 / (1 + 0.1 * 30))
