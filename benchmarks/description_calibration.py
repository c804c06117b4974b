"""False positives of RSA's and encoding's tests: `python benchmarks/description_calibration.py [DATA_SETS]`."""

import sys
from functools import partial

import numpy as np
from harness import analysis_of
from joblib import Parallel, delayed
from scipy.signal import lfilter
from scipy.stats import binom


def named(prefix, values):
    return {f"{prefix}{number}": own for number, own in enumerate(values.T)}


def rsa(rng, question, generalize, subjects=8, model=None, **settings):
    """Of six properties, the patterns have `a` and `b` equally, and not `junk`. Each is drawn anew for each study."""
    subject, run, item = np.indices((subjects, 3, 24)).reshape(3, -1)
    a, b, junk = rng.standard_normal((3, 24, 2))
    samples = 0.5 * (np.hstack([a, b]) @ rng.standard_normal((subjects, 4, 20)))[subject, item]
    samples += rng.standard_normal(samples.shape)
    columns = {"a": a, "b": b} if question == "comparison" else {"junk": junk, "more": rng.standard_normal((24, 2))}
    attributes = {"subject": subject, "run": run, "item": item}
    for name, values in columns.items():
        attributes |= named(name, values[item])
    features = {name: {"attributes": [f"{name}0", f"{name}1"]} for name in columns}
    settings |= {"group_by": "run", "generalize": generalize} | ({"loop_over": "subject"} if subjects > 1 else {})
    result = analysis_of(
        samples, attributes, {"rsa": {"conditions": "item", "features": features} | (model or {})}, settings
    ).run()
    if question == "comparison":
        return result.comparison["p"].iloc[0]
    return (
        result.summary["p"].iloc[0]
        if "permutations" in settings
        else result.inference.set_index("features")["p"][question]
    )


def encoding(rng, width, runs, of_the_mean=False):
    """The data and the predictors are unrelated, and both drift."""
    samples, features = (lfilter([1], [1, -0.7], rng.standard_normal((320, count)), axis=0) for count in (30, width))
    model = {"features": {"junk": {"attributes": list(named("x", features))}}, "delays": [0, 1], "hz": 1}
    settings = {"xval_type": "leave_one_group_out", "group_by": "run", "permutations": 99, "metric": "pearson_r"}
    attributes = {"run": np.arange(320) * runs // 320} | named("x", features)
    result = analysis_of(samples, attributes, {"encoding": model}, settings).run()
    return result.summary["p"].iloc[0] if of_the_mean else result.map["p"].min()


CASES = {
    "An unrelated description, over subjects and conditions": partial(rsa, question="junk", generalize="both"),
    "The same, over one subject's conditions": partial(rsa, question="junk", generalize="conditions", subjects=1),
    "The same, by relabelling": partial(rsa, question="junk", generalize="conditions", subjects=1, permutations=99),
    "A weighted sum of unrelated descriptions": partial(
        rsa, question="weighted", generalize="both", model={"fit": True}
    ),
    "Two equally good descriptions": partial(rsa, question="comparison", generalize="both"),
    "A map, with 1 predictor and 8 runs": partial(encoding, width=1, runs=8),
    "A map, with 40 predictors and 8 runs": partial(encoding, width=40, runs=8),
    "A map, with 40 predictors and 2 runs": partial(encoding, width=40, runs=2),
    "The mean over that map": partial(encoding, width=40, runs=2, of_the_mean=True),
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| No effect | Any p ≤ 0.05 |\n|---|---|")
    too_many = []
    for name, case in CASES.items():
        found = Parallel(-1)(delayed(case)(np.random.default_rng(seed)) for seed in range(count))
        errors = np.sum(np.array(found) <= 0.05)
        print(f"| {name} | {errors / count:.1%} |", flush=True)
        too_many += [name] if errors > binom.ppf(0.995, count, 0.05) else []
    assert not too_many, too_many
