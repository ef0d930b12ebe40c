"""Where jobs run, and how many at a time."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from plic_cli.batch.task import Job, Task
from plic_cli.batch.workers.worker import Outcome, perform
from plic_cli.errors import UsageError
from plic_cli.formats import control_groups
from plic_cli.formats.memory import PROCESS_BYTES, TRIFLING_BYTES, available_memory

CPU_QUOTAS = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
"""Where control groups of version 2 and 1 keep a quota and period."""


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a run may use. None of it changes a result."""

    jobs: int | None = None
    timeout: float | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError(f"--timeout must be above 0, not {self.timeout}")
        if self.timeout and self.scheduler:
            raise UsageError("--timeout needs local workers: Dask cannot stop a running job")


class Executor(Protocol):
    """Runs `perform` somewhere."""

    cores: int
    """The threads to share among the running jobs."""
    memory: int | None
    """The bytes to divide among the running jobs, or None if each may take all."""

    def slots(self) -> int:
        """How many jobs to have under way. Asked often; raises RunError if none can be run."""

    def check(self, task: Task) -> None:
        """Call the task's `check`, wherever that costs least."""

    def submit(self, job: Job) -> Future[Outcome]: ...


class InProcess:
    """Runs a lone source here, which saves starting a worker. A crash has no others to harm."""

    memory: int | None = None

    def __init__(self, cores: int, on_compiling: Callable[[], None]) -> None:
        self.cores, self._on_compiling = cores, on_compiling

    def slots(self) -> int:
        return 1

    def check(self, task: Task) -> None:
        task.check()

    def submit(self, job: Job) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(perform(job, self._on_compiling))
        return future


@contextmanager
def executor_for(
    count: int, resources: Resources, max_memory: int | None, on_compiling: Callable[[], None]
) -> Iterator[Executor]:
    """The executor for this many sources."""
    cores = resources.jobs or usable_cores()
    if resources.scheduler:
        from plic_cli.batch.workers.cluster import connect

        with connect(resources.scheduler, resources.jobs) as cluster:
            yield cluster
    elif count == 1 and resources.timeout is None:
        yield InProcess(cores, on_compiling)
    else:
        from plic_cli.batch.workers.pool import Pool

        memory = max_memory or available_memory()
        workers = max(1, min(cores, count, memory // (PROCESS_BYTES + TRIFLING_BYTES)))
        with Pool(workers, cores, memory if workers > 1 else None, resources.timeout) as pool:
            yield pool


def usable_cores() -> int:
    """The cores that this process may run on, within any control group's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for names in CPU_QUOTAS:
        quotas = control_groups.limits("cpu", *names)
        limits += [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min(limits)
