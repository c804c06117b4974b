"""The recordings in a BIDS folder, and the sidecars that apply to each by its principle of inheritance."""

import glob
import json
import re
from pathlib import Path
from typing import Any

from dt_core.data.selection import value_key
from dt_core.data.tables import read_table
from dt_core.errors import InputError, located
from dt_core.names import match_name, natural_key

_RAW = re.compile(r".*_(bold\.nii(\.gz)?|i?eeg\.(vhdr|edf|bdf|set|fif)|meg\.fif)")
_DERIVED = re.compile(r".*_(desc-preproc_bold\.nii(\.gz)?|bold\.(func\.gii|dtseries\.nii)|epo\.fif)")


def entities_of(path: Path) -> dict[str, str]:
    return dict(part.partition("-")[::2] for part in path.name.split(".")[0].split("_")[:-1])


def recordings_in(folder: Path, *, derived: bool) -> list[Path]:
    """In natural order. Of a recording that is split over files, only the first, which names the others."""
    files = [file for depth in ("sub-*/*/sub-*", "sub-*/ses-*/*/sub-*") for file in folder.glob(depth)]
    files = [file for file in files if int(entities_of(file).get("split", 1)) == 1]
    finished = [file for file in files if _DERIVED.fullmatch(file.name)]
    if derived and not finished:  # cleaned EEG keeps the raw file's name
        files = [file for file in files if "_bold." not in file.name]
    return sorted(finished or [file for file in files if _RAW.fullmatch(file.name)], key=natural_key)


def participants(root: Path) -> dict[str, dict[str, Any]]:
    """By subject, the columns of participants.tsv."""
    if not (path := root / "participants.tsv").is_file():
        return {}
    with located(path):
        table = read_table(path)
        people = table.pop(match_name("participant_id", table.columns, "column")).astype(str).str.removeprefix("sub-")
        if (keys := people.map(value_key)).duplicated().any():
            raise InputError(f"it has two rows for {people[keys.duplicated()].iloc[0]}.")
    return table.set_axis(keys).to_dict("index")


def _parts(path: Path) -> tuple[set[str], str]:
    """Its key-value pairs, and its suffix."""
    *entities, suffix = path.name.split(".")[0].split("_")
    return set(entities), suffix


def sidecars(path: str | Path, extension: str, suffix: str = "") -> list[Path]:
    """From the most general to the most particular. `suffix` is theirs, if it is not the recording's own."""
    path = Path(path).absolute()
    entities, own = _parts(path)
    above = list(path.parents)[:5]
    depth = next((number for number, folder in enumerate(above) if (folder / "dataset_description.json").is_file()), 0)
    found = []
    for folder in reversed(above[: depth + 1]):
        files = [
            file
            for file in folder.glob(f"*{glob.escape(suffix or own)}{extension}")
            if _parts(file)[1] == (suffix or own)
        ]
        found += sorted(
            (file for file in files if _parts(file)[0] <= entities and file.name.count(".") == 1),
            key=lambda file: len(file.name),
        )
    return found


def metadata(path: str) -> dict[str, Any]:
    beside = Path(re.sub(r"(\.(dtseries|ptseries|func))?\.\w+(\.gz)?$", ".json", path))
    merged: dict[str, Any] = {}
    for file in [*sidecars(path, ".json"), *([beside] if beside.is_file() else [])]:
        try:
            merged |= json.loads(file.read_bytes())
        except (ValueError, TypeError) as error:
            raise InputError(f"its sidecar {file} is not a JSON object ({error}).") from error
    return merged
