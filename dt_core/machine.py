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
    """The limit of a SLURM job, or of this process's control group (version 2)."""
    stated = os.environ.get("SLURM_MEM_PER_NODE", "")
    limits = [int(stated) * 2**20] if stated.isdecimal() and int(stated) else []
    with suppress(OSError):
        own = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().strip().rpartition("::")[2])
        texts = [file.read_text().strip() for folder in (own, *own.parents) if (file := folder / "memory.max").exists()]
        limits += [int(text) for text in texts if text.isdecimal()]
    return min(limits, default=None)


def keep_freed_memory() -> None:
    """glibc then reuses arrays up to this size, instead of having the system map and clear each one anew."""
    np.empty(2**25 - 2**16, np.uint8)


def require_memory(n_bytes: int, what: str, advice: str = "") -> None:
    if n_bytes > (free := free_memory()):
        raise InputError(
            f"loading {what} needs {n_bytes / 2**30:,.1f} GB of memory, but {free / 2**30:,.1f} GB is free. "
            f"Use a mask, fewer files or a larger machine.{advice}"
        )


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
