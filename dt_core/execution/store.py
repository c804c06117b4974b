"""Finished tasks of one analysis, in `<output>/.delineate/<stem>/`.

manifest.json holds the format version, what the work was computed from, and the result files it owns.
Each task is one .npz: its record's arrays by name, and its other fields as JSON under `fields`.
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from dt_core.errors import InputError, log
from dt_core.files import whole_file, write_json

FORMAT_VERSION = 1
STORE_FOLDER = ".delineate"
Record = TypeVar("Record")


@dataclass(frozen=True)
class Manifest:
    identity: dict[str, Any]
    files: list[str]


class Store:
    def __init__(self, output_folder: Path, stem: str) -> None:
        self.folder = output_folder / STORE_FOLDER / stem

    def manifest(self) -> Manifest | None:
        try:
            content = json.loads((self.folder / "manifest.json").read_bytes())
            if content["format_version"] <= FORMAT_VERSION:
                return Manifest(content["identity"], [Path(name).name for name in content["files"]])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        raise InputError(f"{self.folder} was written by a newer toolbox. Upgrade, or use another output folder.")

    def write_manifest(self, manifest: Manifest) -> None:
        self.folder.mkdir(exist_ok=True)
        write_json(self.folder / "manifest.json", {"format_version": FORMAT_VERSION, **vars(manifest)})

    def save(self, name: str, record: Any) -> None:
        arrays: dict[str, Any] = {key: value for key, value in vars(record).items() if isinstance(value, np.ndarray)}
        fields = {key: value for key, value in vars(record).items() if key not in arrays}
        with whole_file(self.folder / f"{name}.npz") as partial:
            np.savez(partial, fields=np.frombuffer(json.dumps(fields).encode(), np.uint8), **arrays)

    def load(self, name: str, kind: type[Record]) -> Record | None:
        path = self.folder / f"{name}.npz"
        try:
            with path.open("rb") as file, np.load(file) as content:
                arrays = dict(content)
            return kind(**json.loads(arrays.pop("fields").tobytes()), **arrays)
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError):
            log.warning("%s is damaged, so that task is computed again.", path)
            return None
