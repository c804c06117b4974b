"""The record of every look at a holdout. It only ever grows."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from dt_core.execution.store import STORE_FOLDER
from dt_core.files import file_digest, file_lock
from dt_core.outputs.tsv import read_tsv, write_tsv
from dt_core.results.result import Result


def record_confirmation(folder: Path, result: Result) -> None:
    path, headline = folder / "confirmations.tsv", result.headline.iloc[-1]
    row = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "result": result.name,
        "holdout": json.dumps(result.job["analysis"]["holdout"]),
        "samples": _samples_tested(result),
        "data": _data_digest(result),
        **headline[["loop", "metric", "value", "p"]].to_dict(),
    }
    with file_lock(folder / STORE_FOLDER / ".confirmations"):
        earlier = read_tsv(path).to_dict("records") if path.exists() else []
        result.holdout_look = 1 + sum(_is_same(entry, row) for entry in earlier)
        write_tsv(path, pd.DataFrame([*earlier, row]))


def _is_same(earlier: dict[Any, Any], now: dict[str, Any]) -> bool:
    """Under another `select`, or in a folder that has moved, it is still that holdout."""
    return earlier.get("samples") == now["samples"] or all(earlier.get(key) == now[key] for key in ("data", "holdout"))


def _data_digest(result: Result) -> str:
    digests = sorted(file_digest(path) for path in result.inputs if path.is_file() and path.suffix != ".py")
    return "id-" + hashlib.sha256("".join(digests).encode()).hexdigest()[:12] if digests else _samples_tested(result)


def _samples_tested(result: Result) -> str:
    """The same for the same rows of the same files, however the holdout is written."""
    ids = result.tested_samples
    rows = ids.to_numpy().tolist() if any(ids["file"]) else ids["row"].tolist()
    tested = [result.job["data"].get("loader_params") or result.job["data"].get("inputs"), rows]
    return "id-" + hashlib.sha256(json.dumps(tested, default=repr).encode()).hexdigest()[:12]
