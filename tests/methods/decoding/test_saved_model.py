import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, SMALL_NETWORK, analysis, blobs, classic, write_job

from dt_core.errors import InputError
from dt_model import DTModel
from dt_output import DTOutput

NETWORK = {
    "layers": [{"layer_type": "Flatten"}, *SMALL_NETWORK],
    "compile_options": {"optimizer_options": {"learning_rate": 0.02}},
}


def saved(data, model, **settings):
    output = DTOutput(output_file_types=["trained_model"])
    return analysis(data, model, output, backend_options={"epochs": 20}, **settings).run().files[1:]


@pytest.mark.parametrize("model", ["SVM", "SMLR", "LDA", "GNB", "correlation", "RandomForestClassifier", NETWORK])
def test_a_saved_model_applies_its_own_scaling_to_new_samples(model):
    samples, attributes = blobs(n=90, features=48, runs=0, effect=1)
    samples = (samples * np.logspace(0, 3, 48) + 500).reshape(90, 6, 8)
    samples[:, 0, 0] = np.nan
    (path,) = saved((samples[:60], {"category": attributes["category"][:60]}), model, scaling_per="feature", folds=2)
    loaded = DTModel.load(path)
    assert np.mean(loaded.predict(samples[60:]) == attributes["category"][60:]) > 0.85
    with pytest.raises(InputError, match="takes samples × 6 × 8"):
        loaded.predict(samples[:, :5])


def test_a_saved_kernel_model_equals_scikit_learn_on_all_samples_of_its_loop():
    from sklearn.linear_model import RidgeClassifier

    samples, attributes = blobs(features=80, runs=2)
    paths = saved((samples + 9, attributes), classic("ridge"), loop_over="run")
    assert [path.name for path in paths] == ["job_1_trained_model.skops", "job_2_trained_model.skops"]
    scaled = (samples - samples[:36].mean()) / samples[:36].std()
    expected = RidgeClassifier().fit(scaled[:36], attributes["category"][:36]).decision_function(scaled)
    np.testing.assert_allclose(DTModel.load(paths[0]).scores(samples + 9), expected, atol=1e-9)


def test_predict_matches_columns_by_name_and_needs_no_labels(command):
    samples, attributes = blobs(effect=2)
    table = pd.DataFrame(samples).add_prefix("v").assign(**attributes)
    table[:54].to_csv("old.csv", index=False)
    table[54:].iloc[:, ::-1].to_csv("labelled.csv", index=False)
    table[54:].drop(columns=["category", "run"]).to_csv("bare.csv", index=False)
    table[54:].drop(columns="v3").to_csv("short.csv", index=False)
    data = {"loader_params": {"path": "old.csv", "attributes": ["category", "run"]}}
    command(write_job(data_section=data, output={"output_file_types": ["trained_model"]}))
    model = "results/job_trained_model.skops"
    assert "18 samples of the model's classes: 1.0000" in command("predict", model, "labelled.csv")[1]
    assert command("predict", model, "bare.csv")[0] == 0
    written = pd.read_csv("results/job_trained_model_bare_predictions.tsv", sep="\t")
    assert written.predicted.tolist() == table.category[54:].tolist()
    assert "lacks v3" in command("predict", model, "short.csv")[1]
    assert "trained on 54 of these samples" in command("predict", model, "job.json")[1]


def test_data_in_another_unit_is_refused():
    samples, attributes = blobs()
    analysis((samples, attributes), output=DTOutput(output_file_types=["trained_model"]), **BY_RUN).run()
    with pytest.raises(ValueError, match="same unit"):
        DTModel.load("results/job_trained_model.skops").predict(samples * 1e-6)
