"""Imports users' Python files by path: loaders, layers and functions that build networks."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from dt_core.errors import InputError, located, unknown
from dt_core.job.schema import Settings
from dt_core.shipped import shipped_folder


def split_reference(text: str) -> tuple[str, str] | None:
    """The two parts of "file.py:name"."""
    file, colon, name = text.rpartition(":")
    return (file, name) if colon and file.endswith(".py") else None


def references(settings: Settings, keys: tuple[str, ...]) -> Iterator[tuple[Settings, str, tuple[str, str]]]:
    """Every "file.py:name" under those keys, with the object and key that hold it."""
    for key, value in settings.items():
        if key in keys and isinstance(value, str) and (reference := split_reference(value)):
            yield settings, key, reference
        for inner in value if isinstance(value, list) else [value]:
            yield from references(inner, keys) if isinstance(inner, dict) else ()


def import_file(file: Path) -> ModuleType:
    """Again if the file has changed."""
    source = file.read_bytes()
    name = "_delineate_user_" + hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, origin=str(file)))
        module.__file__ = str(file)
        if str(file.parent) not in sys.path and file.parent != shipped_folder("loaders"):
            sys.path.append(str(file.parent))  # a lab's files import each other
        sys.modules[name] = module
        try:
            exec(compile(source, str(file), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def definitions(file: str | Path) -> dict[str, Any]:
    """A file's classes and functions."""
    try:
        module = import_file(Path(file))
    except Exception as error:
        raise InputError(f"{file} cannot be imported ({type(error).__name__}: {error}).") from error
    return {name: value for name, value in vars(module).items() if inspect.isclass(value) or inspect.isfunction(value)}


def definition(file: str, name: str) -> Any:
    known = definitions(file)
    if name not in known:
        with located(file):
            raise unknown("class or function", name, known)
    return known[name]
