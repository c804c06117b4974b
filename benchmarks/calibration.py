"""How often p is at most 0.05 when there is no effect: `python benchmarks/calibration.py [DATA_SETS] [PART]`.

PART is `permutations` or `power`.
"""

import sys

import numpy as np
import pandas as pd
from harness import analysis_of
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.stats import binom

from dt_analysis import DTAnalysis
from dt_core.errors import quietly
from dt_data import DTData
from dt_model import DTModel

BY_RUN = {"xval_type": "leave_one_group_out", "group_by": "run"}


def independent(rng):
    return rng.standard_normal((48, 60)), {"y": rng.permutation(48) < 18}


def drifting_noise(rng, n_samples, n_features=100):
    return lfilter([1], [1, -0.9], rng.standard_normal((n_samples, n_features)), axis=0)


def blocks(rng):
    labels = rng.permuted(np.tile([0, 1], (4, 2)), axis=1).repeat(6, axis=1).ravel()
    return drifting_noise(rng, 96), {"y": labels, "run": np.arange(96) // 24}


def uneven_blocks(rng):
    labels = rng.permuted(np.tile([0, 1, 2], (4, 2)), axis=1).ravel()
    lengths = rng.integers(3, 8, len(labels))
    attributes = {"y": labels.repeat(lengths), "run": (np.arange(24) // 6).repeat(lengths)}
    return drifting_noise(rng, lengths.sum()), attributes


def patients(rng):
    subject = np.arange(64) // 4
    samples = rng.standard_normal((64, 80)) + rng.standard_normal((16, 80))[subject]
    return samples, {"y": (rng.permutation(16) < 7)[subject], "subject": subject}


def drifting_target(rng):
    run = np.arange(6).repeat(rng.integers(26, 35, 6))
    return drifting_noise(rng, len(run)), {"y": drifting_noise(rng, len(run), 1)[:, 0], "run": run}


def drifting_target_by_run(rng):
    lengths = rng.integers(26, 35, 6)
    values = np.concatenate([drifting_noise(rng, length + 30, 101)[30:] for length in lengths])
    return values[:, 1:], {"y": values[:, 0], "run": np.arange(6).repeat(lengths)}


def subjects(rng):
    attributes = {"y": np.arange(192) % 2, "subject": np.arange(192) // 24}
    return rng.standard_normal((192, 30)), attributes


CASES = {
    "Independent samples, unequal classes, 3 folds": (independent, "SVM", {"xval_type": "kfold", "folds": 3}),
    "Independent samples, 3 random splits": (independent, "ridge", {"xval_type": "single", "nits": 3}),
    "Autocorrelated noise, blocks of 6": (blocks, "SVM", BY_RUN),
    "Autocorrelated noise, blocks of 3 to 7": (uneven_blocks, "SVM", BY_RUN),
    "One label per subject": (patients, "SVM", {"xval_type": "leave_one_group_out", "group_by": "subject"}),
    "Autocorrelated noise and continuous target, 6 separate runs": (drifting_target_by_run, None, BY_RUN),
    "The same, as one recording cut in 6": (drifting_target, None, BY_RUN),
    "Group sign-flip test, 8 subjects": (
        subjects,
        "ridge",
        {"xval_type": "kfold", "folds": 3, "loop_over": "subject", "permutations": 0},
    ),
    "Blocks of 6, wrongly shuffled as single samples": (
        blocks,
        "SVM",
        {**BY_RUN, "permutations": {"n": 99, "unit": "sample"}},
    ),
}


def subjects_held_out(rng, effect=0.0):
    labels, subject = np.arange(144) % 2, np.arange(144) // 12
    samples = rng.standard_normal((144, int(rng.choice([3, 6, 30])), 10))
    samples[..., 3:7] += effect * labels[:, None, None] / np.sqrt(samples.shape[1])
    return samples, {"y": labels, "subject": subject}


def p_value(name, seed):
    simulate, kind, settings = CASES[name]
    model = {"classifier": {"classifier_type": kind}} if kind else {"regressor": {"regressor_type": "ridge"}}
    settings = {"classify_over" if kind else "regress_over": "y", "permutations": 99, "seed": seed, **settings}
    summary = analysis_of(*simulate(np.random.default_rng(seed)), model, settings).run(workers=1).summary
    return summary[summary["metric"] == summary["metric"][0]]["p"].iloc[-1]


def shared_training_p(seed, effect, **settings):
    """Of the group, under leave-one-subject-out with 12 subjects."""
    samples, attributes = subjects_held_out(np.random.default_rng(seed), effect)
    data = DTData(samples, attributes, {"names": ["channel", "time"], "times": np.arange(10) / 10})
    settings |= {"classify_over": "y", "xval_type": "leave_one_group_out", "group_by": "subject", "score_by": "subject"}
    result = DTAnalysis(data, DTModel(classifier={"classifier_type": "ridge"}), seed=seed, **settings).run(workers=1)
    return np.min(result.clusters["p"].to_numpy(), initial=1) if "map" in settings else result.headline["p"].iloc[-1]


def drifting_series_p(seed, effect, table="summary", noise=0.0, recordings=1):
    """A predictor and a response that each drift. `noise` is white, on top of the response's drift."""
    rng, tables = np.random.default_rng(seed), []
    for recording in range(recordings):
        memory = rng.choice([0.95, 0.99, 0.998])
        x, y, other = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal((3, 1400)))[:, 1000:]
        y += effect * lfilter([0.5], [1, -0.5], x) + noise * rng.standard_normal(400)
        tables.append(pd.DataFrame({"subject": recording, "time": 0.5 * np.arange(400), "x": x, "w": other, "y": y}))
    series = pd.concat(tables, ignore_index=True)
    data = DTData(series["time"].to_numpy(), series, {"events": series, "series": ["subject"]})
    formula, keys = ("y ~ C(x + w, Exp())", {"ablate": ["x"]}) if table == "ablation" else ("y ~ C(x, Exp())", {})
    keys |= {"loop_over": "subject"} if recordings > 1 else {}
    result = DTAnalysis(data, DTModel(formula=formula, max_lag=8), xval_type="kfold", **keys).run(workers=1)
    return (result.ablation if table == "ablation" else result.headline)["p"].iloc[-1]


# Each with the size of the effect whose power is shown.
WITH_POWER = {
    "Leave-one-subject-out, corrected t-test": (shared_training_p, 0.6, {}),
    "The same, on AUC": (shared_training_p, 0.6, {"metric": "auc"}),
    "The same, permutation test of the mean": (shared_training_p, 0.6, {"permutations": 99}),
    "The same, cluster test over time": (shared_training_p, 0.9, {"map": {"type": "time"}}),
    "Deconvolution, drifting predictor and response": (drifting_series_p, 1, {}),
    "The same, with white noise too": (drifting_series_p, 1, {"noise": 0.5}),
    "Its ablation test": (drifting_series_p, 1, {"table": "ablation"}),
    "Its group test, 6 recordings": (drifting_series_p, 1, {"recordings": 6}),
}


def share_significant(function, count, **keys):
    def quiet(seed):
        with quietly():
            return function(seed=seed, **keys)

    return np.mean(np.array(Parallel(-1)(delayed(quiet)(seed) for seed in range(count))) <= 0.05)


if __name__ == "__main__":
    count, wanted = int(sys.argv[1]) if sys.argv[1:] else 500, sys.argv[2:] or ["permutations", "power"]
    most = binom.ppf(0.995, count, 0.05) / count
    if "permutations" in wanted:
        print("| Null design | Model | p ≤ 0.05 |\n|---|---|---|")
        for name, (_, kind, _) in CASES.items():
            share = share_significant(p_value, count, name=name)
            print(f"| {name} | {kind or 'ridge'} | {share:.1%} |", flush=True)
            assert "wrongly" in name or share <= most, name
    if "power" in wanted:
        print("| Test | With no effect | With a planted one |\n|---|---|---|")
        for name, (function, effect, keys) in WITH_POWER.items():
            share = share_significant(function, count, effect=0, **keys)
            print(
                f"| {name} | {share:.1%} | {share_significant(function, count // 5, effect=effect, **keys):.0%} |",
                flush=True,
            )
            assert share <= most, name
