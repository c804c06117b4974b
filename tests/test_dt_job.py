import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import BY_RUN, analysis, blobs, classic, score, write_job

from dt_core.errors import InputError
from dt_job import DTJob
from dt_output import DTOutput


def test_path_dict_and_list_give_the_same_result():
    job = json.loads(Path(write_job()).read_text())
    results = [*DTJob("job.json").run(), *DTJob(job, output="a").run(), *DTJob([job, job], output="b").run()]
    assert [result.name for result in results] == ["job", "job", "job_1", "job_2"]
    for result in results:
        pd.testing.assert_frame_equal(result.predictions, analysis(blobs(), **BY_RUN).run().predictions)


def test_a_job_is_a_template():
    job = DTJob(write_job())
    job.analyses[0].nits = 2
    job.analyses[0].model.classifier["classifier_type"] = "ridge"
    job.analyses[0].data.select = {"category": ["a", "b"]}
    (result,) = job.run()
    assert result.classes == ("a", "b") and len(result.acc_summary) == 8
    recorded = json.loads(Path("results/job_job_config.json").read_text())
    assert recorded["analysis"]["nits"] == 2
    assert recorded["model"]["classifier"]["classifier_type"] == "ridge"
    with pytest.raises(InputError, match='Did you mean "nits"'):
        job.analyses[0].nit = 3


def test_models_share_test_sets():
    models = {"svm": classic("SVM"), "gnb": classic("GNB")}
    settings = {"xval_type": "kfold", "group_by": None, "nits": 2}
    first, second = DTJob(write_job(model=None, models=models, analysis=settings)).run()
    assert first.predictions["sample"].tolist() == second.predictions["sample"].tolist()


def test_inputs_beside_the_job_and_in_the_working_directory():
    Path("jobs").mkdir()
    write_job("jobs/job.json")
    Path("jobs/data.npz").write_bytes(Path("data.npz").read_bytes())
    assert score(DTJob("jobs/job.json").run()[0]) > 0.6
    Path("jobs/data.npz").write_bytes(b"other")
    with pytest.raises(InputError, match="which differ"):
        DTJob("jobs/job.json").run()


def test_a_script_s_estimator_is_never_taken_as_done():
    def run(strength):
        pipeline = make_pipeline(StandardScaler(), LogisticRegression(alpha=1 / strength))
        return analysis(blobs(), pipeline, DTOutput(), **BY_RUN).run().acc_summary.loss.mean()

    assert run(1e-6) == pytest.approx(1.0986, abs=1e-3)
    assert run(1) < 0.8
