"""CSP and tangent space with 100 permutations, beside MNE and pyRiemann, on simulated epochs.

`python benchmarks/eeg.py CSP` runs only the rows that start so. A baseline runs 10 of the permutations, on all cores.
"""

import os
import sys
from functools import partial

import numpy as np
from harness import HEADER, Comparison, apart, timed, whole_command

PERMUTATIONS, TIMED = 100, 10
CSP, TANGENT = ({"step": "csp"}, "LDA"), ({"step": "tangent_space"}, "logistic")
# The step and model; trials, channels, times and classes; and whether the runs are the folds.
WORKLOADS = {
    "CSP, 45 × 32 × 481": (CSP, (45, 32, 481, 2), True),
    "CSP, 300 × 64 × 500": (CSP, (300, 64, 500, 2), True),
    "CSP, 4 classes, 288 × 22 × 750": (CSP, (288, 22, 750, 4), True),
    "Tangent space, 45 × 32 × 481": (TANGENT, (45, 32, 481, 2), True),
    "Tangent space, 300 × 64 × 500": (TANGENT, (300, 64, 500, 2), True),
    "Tangent space, 120 × 32 × 481, random folds": (TANGENT, (120, 32, 481, 2), False),
}


def simulated(trials, channels, times, classes):
    rng = np.random.default_rng(0)
    runs = 3 if trials < 100 else 6
    labels = np.concatenate([rng.permutation(trials // runs) % classes for _ in range(runs)])
    sources = rng.standard_normal((trials, channels, times)) * np.exp(0.3 * rng.standard_normal((trials, channels, 1)))
    sources[np.arange(trials), labels] *= 1.5
    samples = rng.standard_normal((channels, channels)) @ (sources - sources.mean(axis=2, keepdims=True))
    return samples.astype(np.float32), {"label": labels, "run": np.arange(trials) * runs // trials}


def job_of(name):
    (step, model), shape, by_run = WORKLOADS[name]
    samples, attributes = simulated(*shape)
    settings = {"classify_over": "label", "steps": [step], "scaling_method": "none", "balance": "none"}
    settings |= (
        {"xval_type": "leave_one_group_out", "group_by": "run"} if by_run else {"xval_type": "kfold", "folds": 5}
    )
    settings |= {"permutations": PERMUTATIONS, "metric": "accuracy"}
    return (
        samples,
        attributes if by_run else {"label": attributes["label"]},
        {"classifier": {"classifier_type": model}},
        settings,
    )


def ours(name):
    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    samples, attributes, model, settings = job_of(name)
    data = DTData(samples, attributes, {"names": ["channel", "time"]})
    seconds, result = timed(DTAnalysis(data, DTModel(**model), **settings).run, 3)
    return seconds, result.headline["value"].iloc[0]


def theirs(name):
    from mne.decoding import CSP as MneCsp
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, permutation_test_score
    from sklearn.pipeline import make_pipeline

    samples, attributes, *_ = job_of(name)
    if name.startswith("CSP"):
        pipeline = make_pipeline(MneCsp(4), LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    else:
        pipeline = make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
    folds = LeaveOneGroupOut() if "run" in attributes else StratifiedKFold(5, shuffle=True, random_state=0)
    test = partial(permutation_test_score, pipeline, samples.astype(float), attributes["label"], cv=folds, n_jobs=-1)
    test(groups=attributes.get("run"), n_permutations=2)  # starts the workers
    # The true labels are fitted alone, and the permutations side by side.
    alone = timed(partial(test, groups=attributes.get("run"), n_permutations=2))[0]
    seconds, (score, *_) = timed(partial(test, groups=attributes.get("run"), n_permutations=TIMED))
    return alone + (seconds - alone) * (PERMUTATIONS - 2) / (TIMED - 2), score


if __name__ == "__main__":
    os.environ["MNE_LOGGING_LEVEL"] = "ERROR"
    print(HEADER)
    for name in (name for name in WORKLOADS if name.startswith(tuple(sys.argv[1:]) or "")):
        (seconds, score), (plain_seconds, plain_score) = apart(ours, name), apart(theirs, name)
        command = whole_command(*job_of(name), axes=["channel", "time"])
        baseline = "MNE" if name.startswith("CSP") else "pyRiemann"
        print(
            Comparison(name, baseline, seconds, plain_seconds, f"{score:.3f} and {plain_score:.3f}", command).row(),
            flush=True,
        )
