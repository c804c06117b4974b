"""What a worker needs for one loop value's tasks, wherever that worker is."""

import threading
import time
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dt_core.machine import one_thread
from dt_core.planning.plan import Loop, Plan
from dt_core.tasks.fits import Task
from dt_core.tasks.workload import Workload

Outcome = tuple[Any, float]  # a task's record, and the seconds that it took
_one_at_a_time = threading.Lock()


class Shipment:
    def __init__(self, plan: Plan, loop: Loop, matrix: np.ndarray, cancelled: threading.Event | None = None) -> None:
        self.plan, self.loop, self.matrix = replace(plan, loops=[], pretraining=None), loop.without_data(), matrix
        self._workload = Workload(self.plan, self.loop, matrix, cancelled or threading.Event())

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels and other shared work stay behind, and are made again where they are needed."""
        return Shipment, (self.plan, self.loop, self.matrix)

    def __sizeof__(self) -> int:
        return self.matrix.nbytes  # Dask weighs this when it decides where a task runs

    def run(self, task: Task) -> Outcome:
        with nullcontext() if self.plan.is_thread_safe else _one_at_a_time, one_thread():
            start = time.perf_counter()
            return task.run(self._workload), time.perf_counter() - start


class Pool(Protocol):
    """Somewhere else that tasks can run."""

    def capacity(self) -> int:
        """How many tasks may be under way at once."""

    def submit(self, shipment: Shipment, task: Task) -> Future[Outcome]: ...

    def is_loss(self, error: BaseException) -> bool:
        """Whether this means that a worker died, and not that the task failed."""

    def forget(self, shipment: Shipment) -> None: ...

    def close(self) -> None: ...
