"""How often p is at most 0.05 when there is no effect: `python benchmarks/calibration.py [DATA_SETS]`."""

import sys

import numpy as np
from harness import analysis_of
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.stats import binom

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


def p_value(name, seed):
    simulate, kind, settings = CASES[name]
    model = {"classifier": {"classifier_type": kind}} if kind else {"regressor": {"regressor_type": "ridge"}}
    settings = {"classify_over" if kind else "regress_over": "y", "permutations": 99, "seed": seed, **settings}
    summary = analysis_of(*simulate(np.random.default_rng(seed)), model, settings).run().summary
    return summary[summary["metric"] == summary["metric"][0]]["p"].iloc[-1]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Null design | Model | p ≤ 0.05 |\n|---|---|---|")
    for name, (_, kind, _) in CASES.items():
        false_positives = np.sum(np.array(Parallel(-1)(delayed(p_value)(name, seed) for seed in range(count))) <= 0.05)
        print(f"| {name} | {kind or 'ridge'} | {false_positives / count:.1%} |", flush=True)
        assert "wrongly" in name or false_positives <= binom.ppf(0.995, count, 0.05), name
