import numpy as np
import pandas as pd
import pytest
from support import BY_RUN, analysis

from dt_core.simulate.generators import eeg
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput


@pytest.mark.parametrize("method", ["gradient_x_input", "integrated_gradients", "occlusion"])
def test_a_linear_network_s_saliency_is_its_weights_times_its_inputs(method):
    samples, attributes, axes = eeg(runs=1, channels=2, times=6)
    model = {"layers": [{"layer_type": "Flatten", "name": "flat"}, {"layer_type": "Dense"}]}
    settings = {"saliency": {"method": method}, "backend_options": {"epochs": 2}, "xval_type": "single"}
    output = DTOutput(output_file_types=["fold_models", "activations"])
    job = analysis(DTData(samples, attributes, axes), model, output, **settings)
    result, split = job.run(), job.plan().loops[0].splits[0][0]
    saved = DTModel.load("results/job_iteration-0_fold-0_model.keras")
    weights, scaled = saved.model.get_weights()[0], saved.transforms[0](samples.reshape(60, -1), None)
    houses = scaled[split.test][attributes["category"][split.test] == "house"]
    expected = (houses.mean(axis=0) - scaled[split.train].mean(axis=0)) * (weights[:, 1] - weights.mean(axis=1))
    np.testing.assert_allclose(result.saliency.saliency_house, expected, atol=1e-5)
    table = pd.read_csv("results/job_activations_flat.tsv", sep="\t")
    np.testing.assert_allclose(table.filter(like="unit_"), scaled[table["sample"]], atol=1e-5)


def test_a_planted_window_is_found_and_vanishes_under_both_controls():
    output = DTOutput(output_file_types=["saliency"])
    data = DTData(*eeg(runs=3, trials=120, effect=1.5))
    result = analysis(data, {"architecture": "CNN"}, output, backend_options={"epochs": 30}, **BY_RUN).run()
    over_time = pd.read_csv("results/job_saliency.tsv", sep="\t").groupby("time").sum(numeric_only=True)
    window = over_time.loc[0.12:0.28].sum()
    assert abs(over_time.saliency.idxmax() - 0.2) < 0.04 and window.saliency > 0.8 * over_time.saliency.sum()
    assert max(abs(window.random_weights), abs(window.shuffled_labels)) < 0.1 * window.saliency
    checks = result.saliency_checks.iloc[0]
    assert checks.stability > 0.95 and max(checks.size_random_weights, checks.size_shuffled_labels) < 0.25
