"""The cores and memory that this process may use."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from typing import Any

import joblib
import psutil
from threadpoolctl import ThreadpoolController

from dt_core.errors import InputError

BLOCK_BYTES = 2**21  # fits a core's cache


@cache
def cores() -> int:
    return int(joblib.cpu_count())


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


def require_memory(n_bytes: int, what: str, advice: str = "") -> None:
    if n_bytes > (free := free_memory()):
        raise InputError(
            f"loading {what} needs {n_bytes / 2**30:,.1f} GB of memory, but {free / 2**30:,.1f} GB is free. "
            f"Use a mask, fewer files or a larger machine.{advice}"
        )


def one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS and OpenMP, whose thread counts change floating-point results."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the libraries takes longer than a small job, so look again only after an import."""
    return ThreadpoolController()


def row_blocks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Slices of rows small enough that temporary copies cost no memory to speak of."""
    step = max(1, BLOCK_BYTES // (8 * max(1, n_columns)))
    return (slice(start, start + step) for start in range(0, n_rows, step))
