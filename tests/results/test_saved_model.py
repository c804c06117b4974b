import numpy as np
import pytest
from support import SMALL_NETWORK, analysis, blobs, classic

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
