"""Result tables as text that opens safely in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from dt_core.files import whole_file

# A spreadsheet would run these; a plain signed number is harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)\s*[=+\-@]")


def as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_tsv(path: Path, table: pd.DataFrame, missing: str = "NA") -> None:
    safe = table.rename(columns=as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        risky = {value: as_text(value) for value in safe[name].dropna().unique() if as_text(value) is not value}
        if risky:
            safe[name] = safe[name].replace(risky)
    with whole_file(path) as partial:
        safe.to_csv(partial, sep="\t", index=False, na_rep=missing, lineterminator="\n", encoding="utf-8")


def read_tsv(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"loop": str}, keep_default_na=False, na_values=["NA", ""])
