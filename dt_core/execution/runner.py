"""Runs a plan's tasks side by side, skipping those that a store already has."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Any

from dt_core.execution.fitting import Workload
from dt_core.execution.plan import Plan
from dt_core.execution.store import Store
from dt_core.execution.tasks import Task
from dt_core.machine import cores, free_memory, one_thread

Progress = Callable[[int, int], None]  # called with tasks done and tasks in all
_WORKING_BYTES_PER_VALUE = 24  # a fit's own copies of the data, generously


def run_tasks(plan: Plan, tasks: Sequence[Task], store: Store | None, progress: Progress | None) -> list[Any]:
    """A record per task. Tasks of one loop value should be together, so that it is loaded once."""
    records = {task: record for task in tasks if store and (record := store.load(task.name, task.record))}
    missing = [task for task in tasks if task not in records]
    if progress:
        progress(0, len(missing))
    with one_thread(), closing(_results(plan, missing)) as results:
        for done, (task, record) in enumerate(results, start=1):
            records[task] = record
            if store:
                store.save(task.name, record)
            if progress:
                progress(done, len(missing))
    return [records[task] for task in tasks]


def _results(plan: Plan, tasks: list[Task]) -> Generator[tuple[Task, Any]]:
    cancelled = threading.Event()
    work = _with_workloads(plan, tasks, cancelled)
    n_threads = min(len(tasks), _threads(plan))
    if n_threads <= 1:
        yield from ((task, task.run(workload)) for task, workload in work)
        return
    pool = ThreadPoolExecutor(n_threads)
    running: dict[Future[Any], Task] = {}
    try:
        while True:
            # Only a few at a time, so that only the loop values being worked on are in memory.
            for task, workload in islice(work, n_threads + 1 - len(running)):
                running[pool.submit(task.run, workload)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _with_workloads(plan: Plan, tasks: list[Task], cancelled: threading.Event) -> Iterator[tuple[Task, Workload]]:
    workload = None
    for task in tasks:
        if workload is None or workload.loop.index != task.loop:
            workload = Workload(plan, plan.loops[task.loop], cancelled)
        yield task, workload


def _threads(plan: Plan) -> int:
    if not all(recipe.learner.thread_safe for recipe in plan.recipes):
        return 1
    values = max(len(loop.design.labels) * loop.part.layout.n_features for loop in plan.loops)
    return min(cores(), free_memory() // (_WORKING_BYTES_PER_VALUE * values))
