"""Fine-tuning, and the study of the networks guide on simulated MATLAB v7.3 files."""

import numpy as np
import pytest
from support import BY_RUN, SMALL_NETWORK, analysis, blobs, score

from dt_core.errors import InputError
from dt_data import DTData
from dt_model import DTModel
from dt_output import DTOutput

MODEL, BRIEF = {"layers": SMALL_NETWORK}, {"backend_options": {"epochs": 3}, "xval_type": "single", "group_by": "run"}


def saving(stem):
    return DTOutput(output_filename_stem=stem, output_file_types=["trained_model"])


def weights_of(stem):
    return DTModel.load(f"results/{stem}_trained_model.keras").model.get_weights()


def test_fine_tuning_starts_at_the_saved_weights_and_never_tests_on_what_they_saw():
    samples, attributes = blobs(n=144, runs=8)
    np.savez("data.npz", samples=samples, **attributes)
    early, late = (DTData(loader_params="data.npz", select={"run": runs}) for runs in ({"max": 4}, {"min": 5}))
    analysis(early, MODEL, saving("first"), **BRIEF).run()
    start = {"from": "results/first_trained_model.keras"}
    analysis(late, MODEL, saving("second"), transfer=start | {"freeze": 1, "learning_rate": 1e-4}, **BRIEF).run()
    np.testing.assert_array_equal(weights_of("first")[0], weights_of("second")[0])
    assert 0 < np.abs(weights_of("first")[2] - weights_of("second")[2]).max() < 2e-3
    copied = DTData(samples[:72].astype(np.float32), {name: values[:72] for name, values in attributes.items()})
    early.prepare = [{"step": "zscore"}]
    for data, stem in ((copied, "first"), (early, "first"), (copied, "second")):
        with pytest.raises(InputError, match="was trained on 18 of the 18 samples that this job tests on"):
            analysis(data, MODEL, transfer={"from": f"results/{stem}_trained_model.keras"}, **BRIEF).plan()
    late.select["category"] = ["a", "b"]
    assert len(analysis(late, MODEL, transfer=start, **BRIEF).plan().classes) == 2  # with a new output layer
    with pytest.raises(InputError, match="in the saved model they are 20 × 8"):
        analysis(late, {"layers": [SMALL_NETWORK[0] | {"units": 9}, SMALL_NETWORK[1]]}, transfer=start, **BRIEF).plan()


def test_pretraining_helps_and_sees_nothing_of_its_own_subject():
    samples, attributes = blobs(n=720, runs=24)
    attributes["subject"] = np.arange(720) // 90
    settings = {"loop_over": "subject", "backend_options": {"epochs": 15}, "xval_type": "single", "group_by": "run"}
    transfer = {"from": "other_loops", "epochs": 1, "freeze": True}
    tuned = analysis((samples, attributes), MODEL, saving("a"), transfer=transfer, **settings).run()
    assert (
        score(tuned, loop="group") > score(analysis((samples, attributes), MODEL, **settings).run(), loop="group") + 0.1
    )
    samples[:90] = np.random.default_rng(1).standard_normal((90, 20))
    analysis((samples, attributes), MODEL, saving("b"), transfer=transfer, **settings).run()
    np.testing.assert_array_equal(weights_of("a_0")[0], weights_of("b_0")[0])
    assert not np.array_equal(weights_of("a_1")[0], weights_of("b_1")[0])


def test_pretraining_leaves_noise_at_chance():
    samples, attributes = blobs(n=480, runs=8, effect=0)
    data, options = (samples, attributes | {"subject": np.arange(480) // 240}), {"epochs": 20, "patience": None}
    result = analysis(
        data, MODEL, loop_over="subject", transfer={"from": "other_loops"}, backend_options=options, **BY_RUN
    ).run()
    assert abs(score(result, loop="group") - 1 / 3) < 0.06


def test_pretraining_on_loops_that_share_their_subjects_is_refused():
    people = np.arange(240) // 12
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((240, 30)) + 2 * rng.standard_normal((20, 30))[people]
    data = (samples, {"category": people % 2, "dyad": people, "task": np.arange(240) % 2})
    settings = {"group_by": "dyad", "loop_over": "task", "transfer": {"from": "other_loops"}}
    with pytest.raises(InputError, match="same values of dyad"):
        analysis(data, {"architecture": "MLP"}, **settings).plan()
