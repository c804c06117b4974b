"""Writing files so that they appear whole or not at all."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dt_core.errors import RunError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path with the same extension, which becomes `path` if the block finishes."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise RunError(
            f"cannot write {path} ({error.strerror or error}). Finished work is kept: "
            "mend the cause and run the same command again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(json.dumps(content, indent=2, ensure_ascii=False, default=repr).encode() + b"\n")
