"""Dask workers: those of a running scheduler, or ones that we ask SLURM, PBS, SGE or LSF for."""

import hashlib
import logging
import re
import shlex
import time
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

import dt_core
from dt_core.errors import InputError, RunError, import_extra, listing, located, log, unknown
from dt_core.execution.task_data import Outcome, TaskData
from dt_core.job.reading import read_job_file
from dt_core.machine import CORES_VARIABLE
from dt_core.planning.task import Task

_QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster", "sge": "SGECluster", "lsf": "LSFCluster"}
_PRIVATE = "127.0.0.1:0"  # Dask always serves some HTTP; this keeps it off the network
_SECONDS_BETWEEN_LOOKS, _SECONDS_UNTIL_ENDED = 2, 30  # a worker that restarts is back by then


@cache
def code_version() -> str:
    """Two checkouts can differ under one version number."""
    package = Path(dt_core.__file__).parent
    files = sorted(file for file in package.rglob("*.py") if "_shipped" not in file.relative_to(package).parts)
    digest = hashlib.sha256(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files))
    return f"{dt_core.__version__} ({digest.hexdigest()[:8]})"


def queue_options(path: Path) -> tuple[str, int, dict[str, Any]]:
    """From a cluster file: dask-jobqueue's class, the number of batch jobs, and that class's arguments."""
    options = read_job_file(path)
    with located(path):
        if not isinstance(options, dict) or not {"type", "cores", "memory"} <= options.keys():
            raise InputError(
                'it needs "type", "cores" and "memory", as in {"type": "slurm", "cores": 4, "memory": "16GB"}.'
            )
        kind, n_jobs = str(options.pop("type")).lower(), options.pop("jobs", 1)
        if kind not in _QUEUES:
            raise unknown("cluster type", kind, _QUEUES)
        if not isinstance(n_jobs, int) or n_jobs < 1:
            raise InputError(f'"jobs" must be a whole number from 1 up, not {n_jobs!r}.')
    options.pop("comment", None)
    toolbox = shlex.quote(str(Path(dt_core.__file__).resolve().parents[1]))
    prologue = [f"export {CORES_VARIABLE}=1", f'export PYTHONPATH={toolbox}"${{PYTHONPATH:+:$PYTHONPATH}}"']
    options = {"processes": options["cores"], "security": True, "shared_temp_directory": str(Path.cwd()), **options}
    options["job_script_prologue"] = [*options.get("job_script_prologue", []), *prologue]
    options["worker_extra_args"] = [
        "--no-dashboard",
        "--dashboard-address",
        _PRIVATE,
        *options.get("worker_extra_args", []),
    ]
    options["scheduler_options"] = {
        "dashboard": False,
        "dashboard_address": _PRIVATE,
        **options.get("scheduler_options", {}),
    }
    return _QUEUES[kind], n_jobs, options


def replace_ended_jobs(queue: Any, n_jobs: int, workers: list[str], last_seen: dict[str, float]) -> None:
    """Dask forgets an ended batch job only if it had one worker. Those of several are named `<job>-<number>`."""
    now = time.monotonic()
    last_seen |= dict.fromkeys([*workers, *(name.rpartition("-")[0] for name in workers)], now)
    for job in list(queue.worker_spec):
        if now - last_seen.get(job, now) > _SECONDS_UNTIL_ENDED:
            del queue.worker_spec[job], last_seen[job]
    queue.scale(jobs=n_jobs)


class Cluster:
    def __init__(self, where: str) -> None:
        self._dask = import_extra("distributed", "cluster")
        self._exits, self._queue, self._n_jobs = ExitStack(), None, 0
        self._sent: dict[TaskData, Any] = {}
        self._last_seen: dict[str, float] = {}
        self._checked: set[str] = set()
        self._threads, self._looked = -1, 0.0
        for logger in map(logging.getLogger, ("distributed.client", "distributed.batched", "tornado.application")):
            self._exits.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # they print tracebacks for a lost scheduler, which we report in a line
        try:
            if re.fullmatch(r"[\w.-]+:\d+", where):
                raise InputError(f"--cluster: write a scheduler's address in full, as in tcp://{where}")
            if "://" not in where:
                self._start_queue(Path(where))
            try:
                self._client = self._exits.enter_context(self._dask.Client(self._queue or where, timeout=15))
            except (OSError, ValueError) as error:
                raise InputError(f"--cluster: no Dask scheduler answers at {where} ({error}).") from error
            self._executor = self._client.get_executor(pure=False)
            if (version := self._client.run_on_scheduler(_version_check())) != code_version():
                raise InputError(
                    f"--cluster: the scheduler needs this toolbox, version {code_version()}, but has {version}."
                )
            self.capacity()
        except BaseException:
            self.close()
            raise

    def _start_queue(self, path: Path) -> None:
        kind, self._n_jobs, options = queue_options(path)
        try:
            queue = self._exits.enter_context(getattr(import_extra("dask_jobqueue", "cluster"), kind)(**options))
            queue.scale(jobs=self._n_jobs)
            queue.sync(queue._correct_state)  # otherwise a refused submission would only be logged
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{path}: could not submit the batch jobs. {error}") from error
        self._queue = queue

    def capacity(self) -> int:
        """Two tasks a thread, so that none waits for the network. Work goes out only once every worker is checked."""
        if time.monotonic() - self._looked > _SECONDS_BETWEEN_LOOKS:
            try:
                workers = self._client.nthreads()
            except OSError as error:
                raise RunError(
                    "the Dask scheduler has gone. Finished work is kept: run the same command again."
                ) from error
            self._check_versions([address for address in workers if address not in self._checked])
            if not workers and self._threads:
                log.info("Waiting for the cluster's workers to start.")
            if self._queue:
                named = self._client.scheduler_info(n_workers=-1)["workers"].values()
                replace_ended_jobs(
                    self._queue, self._n_jobs, [str(worker["name"]) for worker in named], self._last_seen
                )
            self._threads, self._looked = sum(workers.values()), time.monotonic()
        return 2 * self._threads

    def _check_versions(self, addresses: list[str]) -> None:
        answers = self._client.run(_version_check(), workers=addresses, on_error="ignore") if addresses else {}
        if wrong := [f"{address} has {version}" for address, version in answers.items() if version != code_version()]:
            raise InputError(
                f"--cluster: workers need this toolbox, version {code_version()}, but {listing(wrong, 3)}."
            )
        self._checked.update(answers)

    def submit(self, task_data: TaskData, task: Task) -> Future[Outcome]:
        if task_data not in self._sent:
            # A task, not scattered data, so that the scheduler can send it again if its worker is lost.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[task_data] = self._client.submit(cloudpickle.loads, cloudpickle.dumps(task_data), pure=False)
        return self._executor.submit(_run, self._sent[task_data], task, code_version())

    def is_loss(self, error: BaseException) -> bool:
        return isinstance(error, self._dask.KilledWorker | CancelledError)

    def forget(self, task_data: TaskData) -> None:
        self._sent.pop(task_data, None)

    def close(self) -> None:
        self._sent.clear()
        self._exits.close()


def _version_check() -> Callable[[], str]:
    def version_there() -> str:  # sent by value, so that it runs where the toolbox is missing
        try:
            from dt_core.execution.cluster import code_version

            return code_version()
        except ImportError as error:
            return f"none ({error})"

    return version_there


def _run(task_data: TaskData, task: Task, version: str) -> Outcome:
    if version != code_version():  # a worker may join between two looks
        raise InputError(f"--cluster: a worker has version {code_version()} of the toolbox, not {version}.")
    return task_data.run(task)
