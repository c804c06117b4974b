"""What differs on a cluster: memory limits, file systems and batch jobs that end."""

import errno
from pathlib import Path
from types import SimpleNamespace

import filelock
import numba.core.caching
import pytest
from support import write_job

from dt_core import machine
from dt_core.compiling import compiler
from dt_core.execution import cluster


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("5:cpu:/\n4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_an_enclosing_control_group_limits_memory(membership, file):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("4096\n")
    Path("memory.max").write_text("max\n")
    assert machine.control_group_limits(membership, Path()) == [4096]


def test_slurm_s_memory_per_core(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert machine._granted_memory.__wrapped__() == 300 * 2**20


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_job_runs_on_a_file_system_without_locks(command, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(filelock.FileLock, "_acquire", refuse)
    assert command(write_job())[0] == 0 and "already done" in command("job.json")[1]


def test_a_kernel_compiles_with_nowhere_to_cache_it(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert compiler()(lambda x: 2 * x)(21) == 42


def test_only_a_batch_job_whose_workers_are_gone_is_replaced(monkeypatch):
    asked, seen = [], {}
    queue = SimpleNamespace(worker_spec=dict.fromkeys(["q-0", "q-1", "q-2"]), scale=lambda jobs: asked.append(jobs))
    for now, workers in ((0, ["q-0-0", "q-0-1", "q-1-0"]), (10, ["q-1-0"]), (100, ["q-1-0"])):
        monkeypatch.setattr(cluster, "time", SimpleNamespace(monotonic=lambda now=now: now))
        cluster.replace_ended_jobs(queue, 3, workers, seen)
        assert list(queue.worker_spec) == ["q-0", "q-1", "q-2"][now == 100 :]  # q-2 is still in the queue
    assert asked == [3, 3, 3]
