"""The benchmark of Kuntzelman et al. 2021, on our simulated data.

`python benchmarks/paper.py [MODEL...] [FEATURESxK...]`.

A cell has three classes of k² samples. Each run is one 70/15/15 split through the command line, with its loading.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, apart, measured

from dt_core.simulate.generators import benchmark

DIAGONAL = [(200, 10), (400, 20), (800, 40), (1600, 50), (3200, 60), (6400, 70), (12_800, 90), (25_600, 100)]
OTHER_CORNERS = [(25_600, 10), (200, 100)]
MODELS = {
    "SVM": {"classifier": {"classifier_type": "SVM"}},
    "SMLR": {"classifier": {"classifier_type": "SMLR"}},
    "CNN": {
        "layers": [
            {"layer_type": "Reshape", "target_shape": [-1, 1]},
            {"layer_type": "Conv1D", "filters": 4, "kernel_size": 8, "strides": 4},
            {"layer_type": "LeakyReLU", "negative_slope": 0.1},
            {"layer_type": "Flatten"},
            {"layer_type": "Dropout", "rate": 0.3},
            {"layer_type": "Dense", "units": 8},
            {"layer_type": "LeakyReLU", "negative_slope": 0.1},
            {"layer_type": "Dense"},
        ]
    },
}


def _write(folder, features, k):
    samples, attributes, _ = benchmark(features, k**2)
    np.save(Path(folder, "samples.npy"), samples)
    pd.DataFrame(attributes).to_csv(Path(folder, "labels.csv"), index=False)


def _run(folder, name):
    job = {
        "data": {"loader_params": {"path": "samples.npy", "sample_axis": 0}, "attributes": "labels.csv"},
        "model": MODELS[name],
        "analysis": {"classify_over": "category", "xval_type": "single"},
        "output": {"output_file_types": ["metadata"]},
    }
    Path(folder, f"{name}.json").write_text(json.dumps(job))
    seconds, peak = measured([sys.executable, str(ROOT / "delineate.py"), f"{name}.json", "--quiet"], folder)
    assert "converge" not in Path(folder, f"results/{name}_metadata.tsv").read_text()
    accuracy = pd.read_csv(Path(folder, f"results/{name}_summary.tsv"), sep="\t")["value"][0]
    return f"{seconds:.1f} s, {peak / 1024:.1f} GB, {accuracy:.2f}"


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word in MODELS] or list(MODELS)
    cells = [tuple(map(int, word.split("x"))) for word in sys.argv[1:] if word not in MODELS]
    print(f"| Samples × features | {' | '.join(names)} |\n" + "|---" * (1 + len(names)) + "|")
    for features, k in cells or OTHER_CORNERS + DIAGONAL:
        with tempfile.TemporaryDirectory() as folder:
            apart(_write, folder, features, k)
            print(f"| {3 * k**2:,} × {features:,} | {' | '.join(_run(folder, name) for name in names)} |", flush=True)
