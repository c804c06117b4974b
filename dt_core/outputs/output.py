"""A result file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Output:
    """Known from the plan alone, so that its name can be claimed before the work starts."""

    name: tuple[str, ...]  # the parts after the stem, the last with its extension; empty ones are left out
    write: Callable[[Any, Path], None]  # given the result
