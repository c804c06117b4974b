"""The sidecar files that apply to a recording, by BIDS's principle of inheritance."""

import glob
import json
import re
from pathlib import Path
from typing import Any

from dt_core.errors import InputError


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
