"""Worker processes on this machine. They share each loop value's samples through a memory-mapped file."""

import os
import shutil
import signal
import tempfile
import threading
from concurrent.futures import Future
from functools import lru_cache
from itertools import count
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from dt_core.errors import RunError
from dt_core.execution.task_data import Outcome, TaskData
from dt_core.machine import CORES_VARIABLE, keep_freed_memory
from dt_core.planning.task import Task

_ONE_THREAD = dict.fromkeys((CORES_VARIABLE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Processes:
    """A worker for each environment. Each has a pool of its own, so that its death costs only its own task."""

    def __init__(self, environments: list[dict[str, str]]) -> None:
        self._environments = environments
        self._folder = Path(tempfile.mkdtemp(prefix="delineate-"))  # readable by this user alone
        self._executors: dict[int, ProcessPoolExecutor] = {}
        self._latest: dict[int, Future[Outcome]] = {}
        self._files: dict[TaskData, Path] = {}
        self._numbers = count()

    def capacity(self) -> int:
        return len(self._environments)

    def submit(self, task_data: TaskData, task: Task) -> Future[Outcome]:
        path = self._files.get(task_data) or self._share(task_data)
        slot = next(n for n in range(self.capacity()) if n not in self._latest or self._latest[n].done())
        try:
            self._latest[slot] = self._executor(slot).submit(_run, path, task)
        except BrokenProcessPool:
            self._executors.pop(slot).shutdown(kill_workers=True)
            self._latest[slot] = self._executor(slot).submit(_run, path, task)
        return self._latest[slot]

    def is_loss(self, error: BaseException) -> bool:
        return isinstance(error, BrokenProcessPool)

    def forget(self, task_data: TaskData) -> None:
        if path := self._files.pop(task_data, None):
            shutil.rmtree(path, ignore_errors=True)  # Windows refuses while a worker has it mapped

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _executor(self, slot: int) -> ProcessPoolExecutor:
        if slot not in self._executors:
            environment = _ONE_THREAD | self._environments[slot]
            arguments = (os.getpid(), self._folder)
            self._executors[slot] = ProcessPoolExecutor(1, initializer=_start, initargs=arguments, env=environment)
        return self._executors[slot]

    def _share(self, task_data: TaskData) -> Path:
        path = self._folder / str(next(self._numbers))
        try:
            path.mkdir()
            np.save(path / "samples.npy", task_data.matrix)
            (path / "plan").write_bytes(cloudpickle.dumps((task_data.plan, task_data.loop)))
        except OSError as error:
            raise RunError(
                f"cannot share the data with workers through {self._folder} ({error.strerror or error}). "
                "Set TMPDIR to a folder with room, or use --workers 1."
            ) from error
        self._files[task_data] = path
        return path


def _start(parent: int, folder: Path) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()

    def follow_parent() -> None:
        try:
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.2)
        except psutil.NoSuchProcess:
            pass
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


@lru_cache(maxsize=1)
def _received(path: Path) -> TaskData:
    plan, loop = cloudpickle.loads((path / "plan").read_bytes())
    return TaskData(plan, loop, np.asarray(np.load(path / "samples.npy", mmap_mode="r")))


def _run(path: Path, task: Task) -> Outcome:
    return _received(path).run(task)
