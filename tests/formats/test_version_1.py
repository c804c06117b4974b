"""Files that version 0.1.0 wrote from simulated data. They stand for users' own, so they are never written again."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, SMALL_NETWORK, analysis, classic, deconvolution, series_data

from dt_core.execution.shipment import Shipment
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput

FILES = Path(__file__).with_name("version_1")
STEPS = [{"step": "impute"}, {"step": "select_features", "k": 8}, {"step": "pca", "components": 4}]
CLASSIFIERS = {
    "svm": (classic("SVM"), {"steps": STEPS, "permutations": 5}),
    "gnb": (classic("GNB"), {}),
    "network": ({"layers": [{"layer_type": "Flatten"}, *SMALL_NETWORK]}, {"backend_options": {"epochs": 2}}),
}
STEMS = [*CLASSIFIERS, "map", "cdr"]


def epochs():
    content = dict(np.load(FILES / "epochs.npz"))
    return DTData(content.pop("samples"), content, {"names": ["channel", "time"], "times": [0, 0.1, 0.2]})


def series():
    return series_data(*(pd.read_csv(FILES / f"{name}.csv") for name in ("events", "responses")))


def job(stem):
    tables = ["acc_summary", "predictions", "trained_model"] if stem != "map" else ["map"]
    output = DTOutput(output_filename_stem=stem, output_file_types=tables)
    if stem == "cdr":
        return deconvolution(series(), "y ~ C(x1, Exp())", output=output)
    model, settings = CLASSIFIERS.get(stem, (classic("LDA"), {"map": {"type": "time"}, "permutations": 5}))
    return analysis(epochs(), model, output, **BY_RUN, **settings)


@pytest.fixture(autouse=True)
def _results():
    shutil.copytree(FILES / "results", "results")


@pytest.mark.parametrize("stem", STEMS)
def test_a_store_gives_its_tables_again_with_no_fit(stem, monkeypatch, caplog):
    summary = Path(f"results/{stem}_summary.tsv")
    expected = pd.read_csv(summary, sep="\t")
    summary.unlink()
    monkeypatch.setattr(Shipment, "run", lambda *_: pytest.fail("a stored task was computed again"))
    with caplog.at_level(logging.INFO, "delineate"):
        job(stem).run()
    pd.testing.assert_frame_equal(pd.read_csv(summary, sep="\t"), expected)
    assert "superseded" not in caplog.text


@pytest.mark.parametrize("stem", [*CLASSIFIERS, "cdr"])
def test_a_saved_model_gives_the_same_answers(stem):
    (path,) = Path("results").glob(f"{stem}_trained_model.*")
    answers = DTModel.load(path).predictions(series() if stem == "cdr" else epochs())
    pd.testing.assert_frame_equal(answers, pd.read_csv(FILES / f"{stem}_answers.csv"), check_dtype=False, atol=1e-5)


def test_the_commands_read_the_results(command):
    assert command("status")[1].count("done") == len(STEMS)
    assert "corrected t over splits" in command("compare", "results/svm", "results/gnb")[1]
    assert command("summarize", "results")[0] == command("report")[0] == 0


@pytest.mark.parametrize("stem", ["forest", "boosting", "passive_aggressive", "logistic"])
def test_a_model_of_scikit_learn_1_9_gives_the_same_answers(stem):
    saved = DTModel.load(FILES / f"scikit_learn_1.9/{stem}.skops")
    expected = pd.read_csv(FILES / f"scikit_learn_1.9/{stem}_answers.csv")
    pd.testing.assert_frame_equal(saved.predictions(epochs()), expected, check_dtype=False)
    assert saved.model.get_params()
