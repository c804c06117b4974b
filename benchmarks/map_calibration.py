"""Family-wise error of maps on smooth noise: `python benchmarks/map_calibration.py [DATA_SETS]`."""

import sys

import harness  # noqa: F401 (puts the toolbox on the path)
import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binom

from dt_core.simulate.generators import eeg, fmri


def smallest_p(name, seed):
    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    subjects, kind, spec = CASES[name]
    if spec["type"] == "searchlight":
        samples, attributes, _ = fmri(subjects, runs=3, size=7, effect=0, seed=seed)
        axes = {"voxels": np.argwhere(np.ones((7, 7, 7))), "grid": (7, 7, 7), "affine": np.diag([3.0, 3, 3, 1])}
        samples = samples.reshape(len(samples), -1)
    else:
        samples, attributes, axes = eeg(subjects, runs=2, trials=24, channels=4, times=16, effect=0, seed=seed)
    settings = {"loop_over": "subject", "group_test": {"cluster_p": 0.05}} if subjects > 1 else {"permutations": 39}
    model, scheme = (
        DTModel(classifier={"classifier_type": kind}),
        {"xval_type": "leave_one_group_out", "group_by": "run"},
    )
    analysis = DTAnalysis(
        DTData(samples, attributes, axes), model, classify_over="category", map=spec, seed=seed, **scheme, **settings
    )
    return analysis.run().map["p"].min()


SPHERES = {"type": "searchlight", "radius_mm": 3}
CASES = {
    "Searchlight, within a subject, block design": (1, "GNB", SPHERES),
    "Time, within a subject": (1, "ridge", {"type": "time"}),
    "Searchlight, clusters over 8 subjects": (8, "GNB", SPHERES),
    "Time generalisation, clusters over 8 subjects": (8, "ridge", {"type": "time_generalization"}),
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    print("| Null map | Any p ≤ 0.05 |\n|---|---|")
    for name in CASES:
        errors = np.sum(np.array(Parallel(-1)(delayed(smallest_p)(name, seed) for seed in range(count))) <= 0.05)
        print(f"| {name} | {errors / count:.1%} |", flush=True)
        assert errors <= binom.ppf(0.995, count, 0.05), name
