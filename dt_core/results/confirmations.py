"""The record of every look at a holdout. It only ever grows."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from dt_core.execution.store import STORE_FOLDER
from dt_core.results.result import Result
from dt_core.results.tsv import read_tsv, write_tsv


def record_confirmation(folder: Path, result: Result) -> None:
    from filelock import FileLock

    path, headline = folder / "confirmations.tsv", result.headline.iloc[-1]
    row = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "result": result.name,
        "holdout": json.dumps(result.job["analysis"]["holdout"]),
        "samples": _samples_tested(result),
        **headline[["loop", "metric", "value", "p"]].to_dict(),
    }
    with FileLock(folder / STORE_FOLDER / ".confirmations"):
        earlier = read_tsv(path).to_dict("records") if path.exists() else []
        if looks := sum(entry.get("samples") == row["samples"] for entry in earlier):
            result.warnings.append(
                f"This is look {looks + 1} at this holdout, so it is no longer untouched. See {path}."
            )
        write_tsv(path, pd.DataFrame([*earlier, row]))


def _samples_tested(result: Result) -> str:
    """The same for the same rows of the same files, however the holdout is written."""
    tested = [result.job["data"].get("loader_params"), result.tested_samples]
    return "id-" + hashlib.sha256(json.dumps(tested, default=repr).encode()).hexdigest()[:12]
