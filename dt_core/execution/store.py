"""Finished tasks of one analysis, in `<output>/.delineate/<stem>/`.

manifest.json holds the format version, what the work was computed from, and its tasks and result files.
written.json has each result file's digest.
Each task is one .npz: its record's large arrays by name, and the rest as JSON under `fields`.
Locks and the last failure are in `.delineate/.runs/<stem>/`, which stays put when results are superseded.
"""

import io
import json
import zipfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.errors import InputError, log
from dt_core.files import file_lock, whole_file, write_json
from dt_core.names import natural_key

FORMAT_VERSION = 2
STORE_FOLDER, WRITTEN = ".delineate", "written.json"
_RUNS_FOLDER, _GATE = ".runs", "gate"
_INLINED_BYTES = 4096  # a member of the archive costs more than a small fit does


@dataclass(frozen=True)
class Manifest:
    identity: dict[str, Any]  # equal for runs whose tasks compute the same numbers
    extent: dict[str, Any]  # settings that change the tables, but no task that is done already
    files: list[str]
    tasks: list[str]
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Written:
    """What a finished run wrote."""

    digests: dict[str, str] = field(default_factory=dict)  # by path within the output folder
    holdout_look: int = 0


class Store:
    def __init__(self, output_folder: Path, stem: str) -> None:
        self.folder = output_folder / STORE_FOLDER / stem
        self._runs = output_folder / STORE_FOLDER / _RUNS_FOLDER / stem

    @classmethod
    def all_in(cls, output_folder: Path) -> list[Store]:
        """Those of jobs that failed before they stored anything, too."""
        root = output_folder / STORE_FOLDER
        stems = {path.name for folder in (root, root / _RUNS_FOLDER) for path in folder.glob("[!.]*") if path.is_dir()}
        return [cls(output_folder, stem) for stem in sorted(stems, key=natural_key)]

    def lock(self, name: str = _GATE) -> Any:
        """By default the one held briefly, to look at or change the stem's files. Death releases it."""
        self._runs.mkdir(parents=True, exist_ok=True)
        return file_lock(self._runs / f"{name}.lock")

    def runs_under_way(self) -> list[str]:
        """The other locks that some process holds. Hold the default lock while asking."""
        from filelock import Timeout

        names = []
        for path in sorted(self._runs.glob("*.lock"), key=natural_key):
            try:
                with nullcontext() if path.stem == _GATE else self.lock(path.stem).acquire(timeout=0):
                    pass
            except Timeout:
                names.append(path.stem)
        return names

    def failure(self) -> str | None:
        path = self._runs / "failure.txt"
        return path.read_text("utf-8", errors="replace") if path.exists() else None

    def set_failure(self, message: str | None) -> None:
        with suppress(OSError):  # the failure may be that nothing can be written
            if message is None:
                (self._runs / "failure.txt").unlink(missing_ok=True)
            else:
                self._runs.mkdir(parents=True, exist_ok=True)
                (self._runs / "failure.txt").write_text(message, "utf-8", errors="replace")

    def written(self) -> Written:
        try:
            return Written(**json.loads((self.folder / WRITTEN).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return Written()

    def set_written(self, written: Written) -> None:
        write_json(self.folder / WRITTEN, vars(written))

    def stored(self) -> set[str]:
        return {path.stem for path in self.folder.glob("[!.]*.npz")}

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def manifest(self) -> Manifest | None:
        try:
            content = json.loads((self.folder / "manifest.json").read_bytes())
            if content["format_version"] <= FORMAT_VERSION:
                return Manifest(
                    content["identity"],
                    content["extent"],
                    [Path(name).name for name in content["files"]],
                    content["tasks"],
                    content["format_version"],
                )
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None
        raise InputError(f"{self.folder} was written by a newer toolbox. Upgrade, or use another output folder.")

    def write_manifest(self, manifest: Manifest) -> None:
        self.folder.mkdir(exist_ok=True)
        write_json(self.folder / "manifest.json", vars(manifest))

    def save(self, name: str, record: Any) -> None:
        fields, inlined = dict(vars(record)), {}
        arrays: dict[str, Any] = {key: fields.pop(key) for key in vars(record) if isinstance(fields[key], np.ndarray)}
        for key in [key for key, array in arrays.items() if array.nbytes <= _INLINED_BYTES and not array.dtype.names]:
            array = arrays.pop(key)
            inlined[key] = [array.dtype.str, array.shape, array.tobytes().hex()]
        text = json.dumps({"plain": fields, "arrays": inlined})
        # In memory first, since a zip file is written with many small seeks.
        np.savez(content := io.BytesIO(), fields=np.frombuffer(text.encode(), np.uint8), **arrays)
        with whole_file(self.path_of(name)) as partial:
            partial.write_bytes(content.getbuffer())

    def load[Record](self, name: str, kind: type[Record]) -> Record | None:
        path = self.path_of(name)
        try:
            with path.open("rb") as file, np.load(file) as content:
                arrays = dict(content)
            fields = json.loads(arrays.pop("fields").tobytes())
            for key, (dtype, shape, digits) in fields["arrays"].items():
                arrays[key] = np.frombuffer(bytearray.fromhex(digits), dtype).reshape(shape)
            return kind(**fields["plain"], **arrays)
        except FileNotFoundError:
            return None
        except zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError:
            log.warning("%s is damaged, so that task is computed again.", path)
            return None
