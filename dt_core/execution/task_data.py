"""What a worker needs for one loop value's tasks, wherever that worker is."""

import threading
import time
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any, Protocol

import numpy as np

from dt_core.machine import one_thread
from dt_core.planning.plan import Plan
from dt_core.planning.subanalysis import SubAnalysis
from dt_core.planning.task import Task

Outcome = tuple[Any, float]  # a task's record, and the seconds that it took
_one_at_a_time = threading.Lock()


class TaskData:
    def __init__(
        self, plan: Plan, loop: SubAnalysis, matrix: np.ndarray, cancelled: threading.Event | None = None
    ) -> None:
        self.plan, self.loop, self.matrix = plan.with_only([]), loop.without_data(), matrix
        self._shared = self.plan.load(self.loop, matrix, cancelled or threading.Event())

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels and other shared work stay behind, and are made again where they are needed."""
        return TaskData, (self.plan, self.loop, self.matrix)

    def __sizeof__(self) -> int:
        return self.matrix.nbytes  # Dask weighs this when it decides where a task runs

    def run(self, task: Task) -> Outcome:
        with nullcontext() if self.plan.is_thread_safe else _one_at_a_time, one_thread():
            start = time.perf_counter()
            return task.run(self._shared), time.perf_counter() - start


class Pool(Protocol):
    """Somewhere else that tasks can run."""

    def capacity(self) -> int:
        """How many tasks may be under way at once."""

    def submit(self, task_data: TaskData, task: Task) -> Future[Outcome]: ...

    def is_loss(self, error: BaseException) -> bool:
        """Whether this means that a worker died, and not that the task failed."""

    def forget(self, task_data: TaskData) -> None: ...

    def close(self) -> None: ...
