"""The cores and memory that this process may use."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from dt_core.errors import InputError

CORES_VARIABLE = "DELINEATE_CORES"
_GRANT_VARIABLES = (CORES_VARIABLE, "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
_limits: list[int] = []
BLOCK_BYTES = 2**21  # fits a core's cache


@cache
def _granted_cores() -> int:
    """joblib knows of affinity and cgroups. A scheduler may enforce neither, and only say what it granted."""
    stated = (os.environ.get(name, "") for name in _GRANT_VARIABLES)
    return min([int(joblib.cpu_count()), *(int(text) for text in stated if text.isdecimal() and int(text))])


def cores() -> int:
    return min([_granted_cores(), *_limits])


@contextmanager
def limited_to(n_cores: int) -> Iterator[None]:
    _limits.append(n_cores)
    try:
        yield
    finally:
        _limits.remove(n_cores)


def free_memory() -> int:
    free = int(psutil.virtual_memory().available)
    limit = _granted_memory()
    return free if limit is None else max(0, min(free, limit - _own_memory()))


def _own_memory() -> int:
    """Without mapped files, which the system can drop."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))


@cache
def _granted_memory() -> int | None:
    """The limit of a SLURM job, or of this process's control group."""
    per_node, per_core = (os.environ.get(f"SLURM_MEM_PER_{unit}", "") for unit in ("NODE", "CPU"))
    limits = [int(per_node) * 2**20] if per_node.isdecimal() and int(per_node) else []
    if per_core.isdecimal() and int(per_core):
        n_cores = os.environ.get("SLURM_CPUS_ON_NODE", "")
        limits.append(int(per_core) * 2**20 * (int(n_cores) if n_cores.isdecimal() else _granted_cores()))
    with suppress(OSError):
        limits += control_group_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return min(limits, default=None)


def control_group_limits(membership: str, root: Path) -> list[int]:
    """In bytes: that of each memory group that the process is within, of version 1 or 2."""
    files = []
    for _, controllers, group in (line.split(":", 2) for line in membership.splitlines()):
        folders = [folder.relative_to("/") for folder in (Path(group), *Path(group).parents)]
        if not controllers:
            files += [root / folder / "memory.max" for folder in folders]
        elif "memory" in controllers.split(","):
            files += [root / "memory" / folder / "memory.limit_in_bytes" for folder in folders]
    return [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdecimal()]


def keep_freed_memory() -> None:
    """glibc then reuses arrays up to this size, instead of having the system map and clear each one anew."""
    np.empty(2**25 - 2**16, np.uint8)


def require_room(n_bytes: float, what: str, advice: str) -> None:
    """For work that would need more memory than this process may have."""
    if n_bytes > (free := free_memory()):
        raise InputError(
            f"{what} needs {n_bytes / 2**30:,.1f} GB of memory, but {free / 2**30:,.1f} GB is free. {advice}"
        )


def require_memory(n_bytes: int, what: str, advice: str = "") -> None:
    require_room(n_bytes, f"loading {what}", f"Use a mask, fewer files or a larger machine.{advice}")


class _OneThread:
    """Limits BLAS and OpenMP, whose thread counts change floating-point results, while any thread is inside."""

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()
        self._pools: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            pools = _thread_pools(len(sys.modules))
            if not self._inside or pools is not self._pools:
                self._undo.enter_context(pools.select(user_api="blas").limit(limits=1))
            self._inside, self._pools = self._inside + 1, pools
        try:
            # OpenMP's limit belongs to the thread that sets it.
            with pools.select(user_api="openmp").limit(limits=1):
                yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    self._undo.close()


one_thread = _OneThread()


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the libraries takes longer than a small job, so look again only after an import."""
    return ThreadpoolController()


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices of rows small enough that temporary copies cost no memory to speak of."""
    step = max(1, BLOCK_BYTES // (8 * max(1, n_columns)))
    return (slice(start, start + step) for start in range(0, n_rows, step))
