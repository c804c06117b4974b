"""Result tables as text that opens safely in a spreadsheet."""

import io
import re
from pathlib import Path

import pandas as pd

from dt_core.files import whole_file

# A spreadsheet would run these; a plain signed number is harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)\s*[=+\-@]")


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
    safe = table.rename(columns=as_text)
    for name, dtype in safe.dtypes.items():
        if dtype.kind == "O" and any(as_text(text) != text for text in set(map(str, safe[name].tolist()))):
            safe[name] = safe[name].map(as_text)
    safe.to_csv(target, sep="\t", index=False, na_rep=missing, lineterminator="\n", encoding="utf-8")


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"loop": str}, keep_default_na=False, na_values=["NA", ""])
