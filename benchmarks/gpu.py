"""Network training on a GPU beside the same machine's CPU: 10 folds, 20 epochs, batches of 32, seconds per fold.

`python benchmarks/gpu.py EEGNet GRU` runs only the rows that start so. Compiling is in every time.
"""

import sys

from harness import analysis_of, apart, timed
from networks import FOLDS, NETWORKS, SETTINGS, simulated

WAYS = {
    "CPU": {"device": "cpu"},
    "GPU": {"device": "gpu"},
    "GPU, mixed precision": {"device": "gpu", "mixed_precision": True},
}


def _train(name, options):
    settings = SETTINGS | {"backend_options": SETTINGS["backend_options"] | options}
    analysis = analysis_of(*simulated(name), {"layers": NETWORKS[name]}, settings)
    analysis.plan()
    seconds, fits = timed(lambda: analysis.run().acc_summary)
    return f"{seconds / FOLDS:.2f} s, accuracy {fits['accuracy'].mean():.2f}"


if __name__ == "__main__":
    print("| Network |", " | ".join(WAYS), "|\n" + "|---" * (1 + len(WAYS)) + "|")
    for name in NETWORKS:
        if name.startswith(tuple(sys.argv[1:]) or ""):
            print(f"| {name} |", " | ".join(apart(_train, name, way) for way in WAYS.values()), "|", flush=True)
