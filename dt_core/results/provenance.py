"""What a result was made with, for the metadata table."""

import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from dt_core.errors import listing
from dt_core.execution.store import FORMAT_VERSION
from dt_core.files import file_digest
from dt_core.planning.plan import Plan

_ALWAYS_LISTED = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


@cache
def _version(package: str) -> str:
    return getattr(sys.modules.get(package), "__version__", None) or version(package)


def provenance(plan: Plan, inputs: Sequence[Path], devices: Iterable[str]) -> Iterator[tuple[str, object]]:
    yield "format_version", FORMAT_VERSION
    yield "python", platform.python_version()
    networks = ("keras", sys.modules["keras"].backend.backend()) if plan.layers else ()
    for package in (*_ALWAYS_LISTED, *networks):
        yield package, _version(package)
    yield "system", platform.platform()
    yield "cores", os.cpu_count()
    yield "device", listing(sorted(devices))
    yield "seed", plan.settings["seed"]
    for loop in plan.loops:
        yield f"loop_{loop.index}", "/".join(loop.columns().values())
        yield f"loop_{loop.index}_features", loop.part.layout.n_features
        if loop.permuter:
            yield f"loop_{loop.index}_permutations", f"{loop.permuter.count}: {loop.permuter.description}"
    for path in inputs:
        if path.is_file():
            yield f"sha256 {path}", file_digest(path)
