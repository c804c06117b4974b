"""Writing files so that they appear whole or not at all, and telling whether they have changed."""

import errno
import hashlib
import json
import secrets
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from dt_core.errors import RunError

_PARTIAL, _TOKEN_BYTES = ".partial-", 6


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path with the same extension, which becomes `path` if the block finishes.

    Each writer has its own, since two shards may finish the same task together.
    """
    partial = path.with_name(f"{_PARTIAL}{secrets.token_hex(_TOKEN_BYTES)}-{path.name}")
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


def clear_partial_files(folder: Path, names: Container[str] | None = None) -> None:
    """What killed runs left of the files with these names, or of any. Nothing may be writing those."""
    for path in folder.glob(f"{_PARTIAL}*"):
        if names is None or path.name[len(_PARTIAL) + 2 * _TOKEN_BYTES + 1 :] in names:
            path.unlink(missing_ok=True)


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


def file_lock(path: Path) -> Any:
    """The system's lock, which death releases; or where the file system has none, a file that marks it."""
    from filelock import FileLock, SoftFileLock

    return FileLock(path) if _has_locks(path.parent.resolve()) else SoftFileLock(path)


@cache
def _has_locks(folder: Path) -> bool:
    from filelock import FileLock

    try:
        with FileLock(folder / ".probe"):
            return True
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
            return False
        raise
