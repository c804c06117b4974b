"""Scores on public recordings, as MNE, pyRiemann and scikit-learn give them."""

import pytest
from support import BY_RUN, classic

from dt_job import DTJob

MOTOR = {"events": ["T1", "T2"], "filter": [8, 30], "tmin": 0.5, "tmax": 3.5}
HANDS = MOTOR | {"path": "motor/left_right/S{subject}R{run}.edf"}
FEET = MOTOR | {"path": "motor/hands_feet/S001R{run}.edf"}
P300 = {
    "path": "p300/sub-01_run-{run}_eeg.fif.gz",
    "filter": [1, 30],
    "tmin": 0,
    "tmax": 0.8,
    "reject": 100e-6,
    "baseline": None,
}
SSVEP = {"path": "ssvep/sub-01_run-{run}_eeg.fif.gz", "filter": [5, 45], "tmin": 1, "tmax": 3}
CSP, TANGENT = {"steps": [{"step": "csp"}]}, {"steps": [{"step": "tangent_space"}], "scaling_method": "none"}
EACH, NEW = {"loop_over": "subject"}, {"group_by": "subject", "score_by": "subject"}


@pytest.mark.parametrize(
    ("params", "prepare", "model", "settings", "expected"),
    [
        (HANDS, [], "LDA", CSP | EACH, [0.735, 0.865]),
        (FEET, [], "LDA", CSP, [0.955]),
        (HANDS, [], "logistic", TANGENT | EACH, [0.755, 0.955]),
        (FEET, [], "logistic", TANGENT, [0.976]),
        (HANDS, [], "logistic", TANGENT | NEW, [0.562, 0.591]),
        (
            HANDS,
            [],
            "logistic",
            TANGENT | NEW | {"steps": [{"step": "tangent_space", "recenter": "subject"}]},
            [0.642, 0.669],
        ),
        (P300, [{"step": "resample", "hz": 64}], "LDA", {"steps": [{"step": "xdawn"}], "metric": "auc"}, [0.773]),
        (SSVEP, [], "CCA", {}, [0.977]),
        (SSVEP, [{"step": "power"}], "LDA", {}, [1.0]),
    ],
)
def test_reference_scores(real_data, params, prepare, model, settings, expected):
    data = {"loader_params": params | {"path": f"{real_data}/{params['path']}"}, "prepare": prepare}
    job = {"data": data, "model": classic(model), "analysis": {"classify_over": "event", **BY_RUN, **settings}}
    (result,) = DTJob(job | {"output": {"output_file_types": ["summary"]}}).run()
    assert result.headline.value[: len(expected)].tolist() == pytest.approx(expected, abs=0.012)
