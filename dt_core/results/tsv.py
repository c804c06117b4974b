"""Result tables as text that opens safely in a spreadsheet."""

import io
import re
from pathlib import Path

import pandas as pd

from dt_core.errors import InputError
from dt_core.files import whole_file

# A spreadsheet would run these; a plain signed number is harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)\s*[=+\-@]")
_NAMES = ("loop", "contrast", "held_out", "response", "term", "level")


def as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_tsv(path: Path, table: pd.DataFrame, missing: str = "NA") -> None:
    with whole_file(path) as partial:
        _write(partial, table, missing)


def tsv_bytes(table: pd.DataFrame) -> bytes:
    buffer = io.BytesIO()
    _write(buffer, table, "NA")
    return buffer.getvalue()


def _write(target: Path | io.BytesIO, table: pd.DataFrame, missing: str) -> None:
    safe = table.set_axis([as_text(name) for name in table.columns], axis=1)
    for name, values in safe.items():
        if values.dtype.kind == "O" and any(_FORMULA.match(str(text)) for text in set(values.tolist())):
            safe[name] = values.map(as_text)
    safe.to_csv(target, sep="\t", index=False, na_rep=missing, lineterminator="\n", encoding="utf-8")


def read_tsv(path: Path, rows: int | None = None) -> pd.DataFrame:
    """With users' text as they wrote it."""
    try:
        header = pd.read_csv(path, sep="\t", nrows=0).columns
        has_classes = "count" in header or any(name.startswith("score_") for name in header)
        names = [*_NAMES, *("true", "predicted") * has_classes, *["value"] * ("key" in header)]
        missing = {name: [""] if name in names and name != "held_out" else ["NA", ""] for name in header}
        table = pd.read_csv(
            path, sep="\t", dtype=dict.fromkeys(names, str), nrows=rows, keep_default_na=False, na_values=missing
        )
    except ValueError as error:
        raise InputError(f"{path}: this is not a result table ({error}).") from error
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.replace(r"^'(?=\s*[=+\-@])", "", regex=True)
    return table
