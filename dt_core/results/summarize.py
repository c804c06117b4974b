"""The `summarize` command's table: accuracy over iterations, a row per file."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dt_core.errors import InputError
from dt_core.outputs.tsv import read_tsv

_SUFFIX = "_acc_summary.tsv"


def summarize(paths: Iterable[Path]) -> pd.DataFrame:
    files = [file for path in paths for file in _accuracy_files(path)]
    names = [file.name.removesuffix(_SUFFIX) for file in files]
    rows = [
        (name if names.count(name) == 1 else str(file.parent / name), *_spread(file))
        for name, file in zip(names, files, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["result", "metric", "iterations", "mean", "sd", "se"])
    best_first = table.assign(cost=table["mean"].where(table["metric"] != "accuracy", -table["mean"]))
    return best_first.sort_values(["metric", "cost"], kind="stable", ignore_index=True).drop(columns="cost")


def _accuracy_files(path: Path) -> list[Path]:
    files = sorted(path.glob(f"*{_SUFFIX}")) if path.is_dir() else [path] if path.exists() else []
    if not files:
        raise InputError(f"{path}: found no *{_SUFFIX} file here.")
    return files


def _spread(file: Path) -> tuple[str, int, float, float, float]:
    """Folds are pooled and loop values averaged, as in the summary."""
    try:
        fits = read_tsv(file).fillna({"loop": "NA"})
        # These can be pooled from the folds' values.
        metric = next((name for name in ("mae", "mse") if name in fits), "accuracy")
        fits["right"] = fits[metric] * fits["n_test"]
        keys = ["iteration", *fits.columns.intersection(["loop", "contrast", "direction"])]
        pooled = fits.groupby(keys)[["right", "n_test"]].sum()
        values = (pooled["right"] / pooled["n_test"]).groupby("iteration").mean()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file}: this is not an accuracy file. Give a *{_SUFFIX} file, or its folder.") from error
    return metric, len(values), values.mean(), values.std(), values.sem()
