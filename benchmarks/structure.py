"""What default settings make of generated designs: `python benchmarks/structure.py [DESIGNS] [FIRST_SEED]`.

Where a job is refused or warned about, the line that the message gives is added, as a user would.
"""

import json
import re
import sys
import tempfile
from unittest.mock import patch

import harness  # noqa: F401
import pandas as pd
from designs import NULL, SOUND, job_of
from joblib import Parallel, delayed

from dt_core.errors import InputError, quietly
from dt_job import DTJob


def _run(job, **keys):
    (analysis,) = DTJob(job | {"analysis": job["analysis"] | keys}).analyses
    analysis.output = None
    with quietly():
        return analysis.run(workers=1)


def _advice(key, text):
    found = re.search(rf'"{key}": ("[^"]+"|\[.*?\])', text)
    return {key: json.loads(found[1])} if found else {}


def null_outcome(seed):
    with tempfile.TemporaryDirectory() as folder:
        kind, job = job_of(NULL, seed, folder)
        row, keys = {"design": kind, "refused": False}, {}
        try:
            result = _run(job, permutations=39)
        except InputError as error:
            row["refused"], keys = True, _advice("group_by", str(error))
            try:
                result = _run(job, permutations=39, **keys)
            except InputError:
                return row | {"significant": 0.0}
        row["significant"] = float(result.headline["p"].iloc[0] <= 0.05)
        if new := _advice("test_on_new", " ".join(result.warnings)):
            result = _run(job, **keys, **new)
        return row | {
            "limited": bool(new),
            "above chance": (result.headline["value"] - result.headline["chance"]).iloc[0],
        }


def sound_outcome(seed):
    with tempfile.TemporaryDirectory() as folder:
        kind, job = job_of(SOUND, seed, folder)
        try:
            result = _run(job)
        except InputError:
            return {"design": kind, "refused": True, "changed": False, "lost accuracy": False}
        with patch("dt_core.methods.decoding.subanalysis.find_roles", lambda samples, roles, *_, **__: roles):
            plain = _run(job).headline["value"].iloc[0]
        changed = "finding" in set(result.metadata["key"]) or any("test_on_new" in each for each in result.warnings)
        lost = result.headline["value"].iloc[0] < plain - 0.02
        return {"design": kind, "refused": False, "changed": changed, "lost accuracy": lost}


if __name__ == "__main__":
    count, first = (int(each) for each in [*sys.argv[1:], *("500", "0")[len(sys.argv) - 1 :]])
    for outcome in (null_outcome, sound_outcome):
        rows = pd.DataFrame(Parallel(-1)(delayed(outcome)(seed) for seed in range(first, first + count)))
        rows = pd.concat([rows, rows.assign(design="all")]).set_index("design").astype(float)
        print(rows.groupby("design", sort=False).mean().round(3).to_string(), end="\n\n", flush=True)
