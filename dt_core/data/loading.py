"""Finds a job's loader function and calls it. Built-in and users' loaders are treated alike."""

import ast
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dt_core.data.dataset import Dataset, make_dataset
from dt_core.data.paths import find_input, look_for
from dt_core.errors import DelineateError, InputError, listing, located, unknown
from dt_core.shipped import shipped_folder

EXTENSIONS = {"npy": (".npy", ".npz"), "mat": (".mat",), "table": (".csv", ".tsv", ".txt")}
_COMPRESSED = (".gz", ".bz2", ".xz")
_PATH_PARAMETERS = ("path",)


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
        with self.explaining_failure(self.file):
            module = _import_file(self.file)
        functions = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        if not callable(getattr(module, self.function_name, None)):
            with located(self.file):
                raise unknown("function", self.function_name, functions)
        return getattr(module, self.function_name)

    @contextmanager
    def explaining_failure(self, place: object) -> Iterator[None]:
        """Libraries report a damaged file with all kinds of exception, and users' code with any."""
        with located(place):
            try:
                yield
            except DelineateError:
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                if self.built_in:
                    raise InputError(
                        f"the {self.name} loader cannot read this file ({cause}). "
                        "It may be damaged, cut short, or in another format."
                    ) from error
                frames = traceback.extract_tb(error.__traceback__)
                lines = [frame.lineno for frame in frames if frame.filename == str(self.file)]
                where = f" at line {lines[-1]}" if lines else ""
                raise InputError(f"your loader {self.file.name} failed{where} ({cause}).") from error


@dataclass(frozen=True)
class LoaderCall:
    loader: Loader
    params: list[Any] | dict[str, Any]  # with input paths made absolute
    inputs: tuple[Path, ...]

    def load(self) -> Dataset:
        function = self.loader.function()
        with self.loader.explaining_failure(self.inputs[0] if self.inputs else "data"):
            loaded = function(**self.params) if isinstance(self.params, dict) else function(*self.params)
            if not isinstance(loaded, tuple | list) or len(loaded) not in (2, 3):
                raise InputError(
                    f"{self.loader.function_name} must return (samples, attributes), "
                    f"but it returned {type(loaded).__name__}."
                )
            return make_dataset(*loaded)


def plan_call(name: str | None, params: Any, job_folder: Path) -> LoaderCall:
    """Find the loader and its files, and check its arguments, without reading any data."""
    params = [params] if isinstance(params, str) else params
    with located("data.loader"):
        loader = _find_loader(name or _loader_for(params), job_folder)
        signature = inspect.signature(loader.function())
    with located("data.loader_params"):
        _check_arguments(signature, params, loader)
        inputs: list[Path] = []

        def resolve(parameter: str, value: Any) -> Any:
            return _resolve_paths(value, parameter in _PATH_PARAMETERS, loader, job_folder, inputs)

        if isinstance(params, Mapping):
            return LoaderCall(loader, {key: resolve(key, value) for key, value in params.items()}, tuple(inputs))
        names = [*signature.parameters, *[""] * len(params)]
        return LoaderCall(loader, [resolve(*pair) for pair in zip(names, params, strict=False)], tuple(inputs))


def _resolve_paths(value: Any, is_path: bool, loader: Loader, job_folder: Path, inputs: list[Path]) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(item, is_path, loader, job_folder, inputs) for item in value]
    if not isinstance(value, str):
        return value
    if loader.built_in:
        found = find_input(value, job_folder) if is_path else None
    else:
        # Nothing says which of a user's arguments are paths: those that look like one and exist.
        found = look_for(value, job_folder) if is_path or "." in value or "/" in value else None
    if found is None:
        return value
    inputs.append(found)
    return str(found)


def _check_arguments(signature: inspect.Signature, params: Any, loader: Loader) -> None:
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    by_name = isinstance(params, Mapping)
    for key in params if by_name and not takes_any else ():
        if key not in signature.parameters:
            raise unknown("parameter", key, signature.parameters)
    try:
        signature.bind(**params) if by_name else signature.bind(*params)
    except TypeError as error:
        raise InputError(f"{error}. The {loader.name} loader takes: {listing(signature.parameters)}.") from error


def _loader_for(params: Any) -> str:
    values = [params[key] for key in _PATH_PARAMETERS if key in params] if isinstance(params, Mapping) else params
    if not values or not isinstance(values[0], str):
        raise InputError('name the data file, as in "loader_params": {"path": "data.mat"}.')
    path = Path(values[0].lower())
    suffix = Path(path.stem).suffix if path.suffix in _COMPRESSED else path.suffix
    for name, extensions in EXTENSIONS.items():
        if suffix in extensions:
            return name
    raise InputError(
        f'no built-in loader goes with the extension of "{values[0]}". '
        f'Set "loader" to your own function, or to one of: {listing(EXTENSIONS)}.'
    )


def _find_loader(name: str, job_folder: Path) -> Loader:
    if name.lower() in EXTENSIONS:
        return Loader(shipped_folder("loaders") / f"{name.lower()}_loader.py", f"load_{name.lower()}")
    file, colon, function_name = name.rpartition(":")
    if colon and file.endswith(".py"):
        return Loader(find_input(file, job_folder), function_name)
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


def _import_file(file: Path) -> Any:
    """Import by path, again if the file has changed."""
    source = file.read_bytes()
    name = "_delineate_loader_" + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, origin=str(file)))
        module.__file__ = str(file)
        if str(file.parent) not in sys.path and file.parent != shipped_folder("loaders"):
            sys.path.append(str(file.parent))  # a lab's loaders import each other
        sys.modules[name] = module
        try:
            exec(compile(source, str(file), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
