"""Finds a job's loader function and calls it. Built-in and users' loaders are treated alike."""

import ast
import inspect
import re
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from dt_core.data.dataset import Dataset, make_dataset
from dt_core.data.paths import find_inputs
from dt_core.data.user_code import import_file, split_reference
from dt_core.errors import DelineateError, InputError, listing, located, unknown
from dt_core.shipped import shipped_folder

EXTENSIONS = {
    "npy": (".npy", ".npz"),
    "mat": (".mat",),
    "table": (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"),
    "surface": (".gii", ".dtseries.nii", ".dscalar.nii", ".ptseries.nii", ".pscalar.nii", ".dlabel.nii"),
    "nifti": (".nii", ".img", ".hdr"),
    "mne": (".fif", ".set", ".vhdr", ".edf", ".bdf"),
    "images": (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"),
    "time_series": (),
    "bids": (),
    "spm": (),
    "rdm": (),
}
_COMPRESSED = (".gz", ".bz2", ".xz")
_SHORT = re.compile(
    "mmap length|could not read bytes|not enough data|truncated|Expected \\d+ bytes"
)  # libraries' words


@dataclass(frozen=True)
class Loader:
    file: Path
    function_name: str

    @property
    def built_in(self) -> bool:
        return self.file.parent == shipped_folder("loaders")

    @property
    def name(self) -> str:
        """How a job names this loader from any folder."""
        if self.built_in:
            return self.function_name.removeprefix("load_")
        return f"{self.file}:{self.function_name}"

    def function(self) -> Callable[..., Any]:
        with self._explaining_failure(self.file):
            module = import_file(self.file)
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        if not callable(getattr(module, self.function_name, None)):
            with located(self.file):
                raise unknown("function", self.function_name, functions)
        return getattr(module, self.function_name)

    def parameters(self) -> list[str]:
        every = inspect.signature(self.function()).parameters
        return [name for name, parameter in every.items() if parameter.kind is not parameter.VAR_KEYWORD]

    def load(self, params: list[Any] | dict[str, Any], place: object) -> Dataset:
        function = self.function()
        with self._explaining_failure(place):
            loaded = function(**params) if isinstance(params, dict) else function(*params)
            if not isinstance(loaded, tuple | list) or len(loaded) not in (2, 3):
                raise InputError(
                    f"{self.function_name} must return (samples, attributes), but it returned {type(loaded).__name__}."
                )
            return make_dataset(*loaded)

    @contextmanager
    def _explaining_failure(self, place: object) -> Iterator[None]:
        """Libraries report a damaged file with all kinds of exception, and users' code with any."""
        with located(place):
            try:
                yield
            except DelineateError, MemoryError:
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                if self.built_in:
                    advice = "Check that it opens in the program that wrote it, and that its extension is right."
                    if isinstance(error, EOFError | BadZipFile | BadGzipFile | zlib.error) or _SHORT.search(cause):
                        advice = "It is cut short, damaged, or not what its extension says."
                    elif isinstance(error, FileNotFoundError | PermissionError):
                        advice = "A file that it needs is missing, or may not be read."
                    raise InputError(f"the {self.name} loader cannot read this file ({cause}). {advice}") from error
                frames = traceback.extract_tb(error.__traceback__)
                lines = [frame.lineno for frame in frames if frame.filename == str(self.file)]
                where = f" at line {lines[-1]}" if lines else ""
                raise InputError(f"your loader {self.file.name} failed{where} ({cause}).") from error


def loader_for(path: str) -> str:
    name = Path(path.lower())
    if name.name == "spm.mat":
        return "spm"
    plain = name.stem if name.suffix in _COMPRESSED else name.name
    for loader, extensions in EXTENSIONS.items():
        if plain.endswith(extensions):
            return loader
    raise InputError(
        f'no built-in loader goes with the extension of "{path}". '
        f'Set "loader" to your own function, or to one of: {listing(EXTENSIONS)}.'
    )


def find_loader(name: str, job_folder: Path) -> Loader:
    if name.lower() in EXTENSIONS:
        return Loader(shipped_folder("loaders") / f"{name.lower()}_loader.py", f"load_{name.lower()}")
    if reference := split_reference(name):
        return Loader(find_inputs(reference[0], job_folder).matches[0].path, reference[1])
    known = list(EXTENSIONS)
    for folder in (job_folder / "loaders", Path.cwd() / "loaders", shipped_folder("loaders")):
        defined = {file.resolve(): _function_names(file) for file in sorted(folder.glob("[!.]*.py"))}
        files = [file for file, names in defined.items() if name in names]
        if len(files) > 1:
            raise InputError(f'"{name}" is in {listing(files)}. Say which, as "loaders/file.py:{name}".')
        if files:
            return Loader(files[0], name)
        if folder.resolve() != shipped_folder("loaders"):
            known += [function for names in defined.values() for function in names]
    raise unknown("loader", name, dict.fromkeys(known))


def _function_names(file: Path) -> list[str]:
    """Found without running the file, so that other loaders' imports need not be installed."""
    try:
        body = ast.parse(file.read_bytes()).body
    except SyntaxError as error:
        raise InputError(f"{file} is not valid Python 3 at line {error.lineno}: {error.msg}.") from error
    return [node.name for node in body if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")]
