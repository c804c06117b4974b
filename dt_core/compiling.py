"""Numba's compiler, as every kernel here uses it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiler(**options: Any) -> Callable[[Any], Any]:
    """A decorator. Kernels release the interpreter's lock, so that threads can run them side by side."""

    def compiled(function: Any) -> Any:
        try:
            return njit(function, cache=True, nogil=True, error_model="numpy", **options)
        except RuntimeError:  # no folder can be written, so it is compiled anew in each run
            return njit(function, nogil=True, error_model="numpy", **options)

    return compiled
