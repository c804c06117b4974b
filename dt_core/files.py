"""Writing files so that they appear whole or not at all, and telling whether they have changed."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from dt_core.errors import RunError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path with the same extension, which becomes `path` if the block finishes.

    Its name is always the same, so the next attempt clears away what a killed one left.
    """
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise RunError(
            f"cannot write {path} ({error.strerror or error}). Finished work is kept: "
            "mend the cause and run the same command again."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(json.dumps(content, indent=2, ensure_ascii=False, default=repr).encode() + b"\n")


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4096)
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
