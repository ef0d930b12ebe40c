"""Local worker processes. One that crashes, is killed or runs out of time costs one image."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from importlib import import_module
from queue import Empty, LifoQueue
from typing import Self

from plic_cli.batch.task import Job
from plic_cli.batch.workers.worker import Outcome, perform, watch_compiler
from plic_cli.errors import RunError

COMPILE_SECONDS = 120
"""How long --timeout is paused after a worker starts to compile, which is no image's fault."""
START_ATTEMPTS = 3


class Pool:
    """Worker processes, each in a ProcessPoolExecutor of its own.

    A shared executor fails every job when one worker dies. pebble's pool breaks when an idle worker
    is killed, as for lack of memory, and cannot stop idle workers to make room.
    """

    def __init__(self, workers: int, cores: int, memory: int | None, timeout: float | None) -> None:
        self.cores, self.memory, self._timeout = cores, memory, timeout
        self._workers = [_Worker() for _ in range(workers)]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._waiters = ThreadPoolExecutor(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.retire()
        self._waiters.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def slots(self) -> int:
        return len(self._workers)

    def submit(self, job: Job) -> Future[Outcome]:
        return self._waiters.submit(self._run, job)

    def _run(self, job: Job) -> Outcome:
        worker = self._idle.get()
        # This job needs more than its share, so idle workers have to give their memory back.
        if self.memory and not job.memory:
            self._stop_idle()
        try:
            return worker.run(job, self._timeout)
        finally:
            self._idle.put(worker)

    def _stop_idle(self) -> None:
        idle = []
        with suppress(Empty):
            while True:
                idle.append(self._idle.get_nowait())
        for worker in idle:
            worker.stop()
            self._idle.put(worker)


class _Worker:
    """One process, started when it is needed and again after it dies."""

    def __init__(self) -> None:
        self._executor: ProcessPoolExecutor | None = None
        self._context = _KeepingContext()
        self._starting = threading.Lock()
        self._retired = False

    def run(self, job: Job, timeout: float | None) -> Outcome:
        future = self._submit(job)
        if not wait([future], timeout).done and timeout and job.compiling.exists():
            deadline = job.compiling.stat().st_mtime + COMPILE_SECONDS + timeout
            wait([future], max(0, deadline - time.time()))
        try:
            return future.result(0)
        except TimeoutError:
            self.stop()
            return Outcome(failure=f"not done within --timeout {timeout:g} seconds")
        except BrokenProcessPool:
            return Outcome(failure=_cause_of_death(self.stop()))

    def retire(self) -> None:
        """Kill the process, from any thread, and start no other."""
        with self._starting:
            self._retired = True
            self._kill()

    def stop(self) -> int | None:
        """Kill the process and return its exit code. The next job starts another."""
        self._kill()
        if self._executor:
            self._executor.shutdown()
            self._executor = None
        return self._context.process.exitcode if self._context.process else None

    def _kill(self) -> None:
        if self._context.process and self._context.process.pid:
            self._context.process.kill()

    def _submit(self, job: Job) -> Future[Outcome]:
        """Hand a job to the process, starting that first if need be.

        Start-up does not count towards --timeout, and a process that died while idle is replaced
        without failing the job.
        """
        for _ in range(START_ATTEMPTS):
            with suppress(BrokenProcessPool):
                return (self._executor or self._start()).submit(perform, job)
            code = self.stop()
        raise RunError(f"cannot start a worker: it ended with code {code}")

    def _start(self) -> ProcessPoolExecutor:
        with self._starting:
            if self._retired:
                raise RunError("the run was stopped")
            self._executor = ProcessPoolExecutor(1, self._context)
            # The worker inherits this thread's signal mask, so only the command handles Ctrl-C.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            ready = self._executor.submit(_prepare)
        ready.result()
        return self._executor


class _KeepingContext(multiprocessing.context.SpawnContext):
    """Spawns, since forking after threads is unsafe, and keeps the process so it can be killed."""

    process: multiprocessing.context.SpawnProcess | None = None

    def Process(self, **options: object) -> multiprocessing.context.SpawnProcess:  # type: ignore[override]
        self.process = multiprocessing.context.SpawnProcess(**options)  # type: ignore[arg-type]
        return self.process


def _prepare() -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    import_module("plic_cli.pipeline")
    watch_compiler()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cause_of_death(code: int | None) -> str:
    if code == -signal.SIGKILL:
        return "its worker was killed, perhaps for lack of memory"
    how = signal.strsignal(-code) if code and code < 0 else f"exit code {code}"
    return f"its worker died: {how}"
