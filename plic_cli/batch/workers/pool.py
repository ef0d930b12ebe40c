"""Local worker processes. One that crashes, is killed or runs out of time costs one image."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from queue import Empty, LifoQueue
from typing import Self, cast

from plic_cli.batch.task import Job, Task
from plic_cli.batch.workers.worker import Outcome, perform, watch_compiler
from plic_cli.errors import RunError

COMPILE_SECONDS = 120
"""How long --timeout is paused after a worker starts to compile, which is no image's fault."""
START_ATTEMPTS = 3
LONGEST_WAIT = 2_000_000
"""In seconds. The system takes a wait as 32 bits of milliseconds."""


class Pool:
    """Worker processes, each with a pipe of its own.

    A ProcessPoolExecutor fails every job when one worker dies. pebble's pool breaks when an idle
    worker is killed, as for lack of memory, and cannot stop idle workers to make room.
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

    def check(self, task: Task) -> None:
        """The workers do it, so that the command need not load the engine too.

        All of them, so that they start side by side.
        """
        list(self._waiters.map(lambda worker: worker.check(task), self._workers))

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
        self._child: _Child | None = None
        self._starting = threading.Lock()
        self._retired = False

    def run(self, job: Job, timeout: float | None) -> Outcome:
        child = self._submit(partial(perform, job))
        if timeout and not _ends_in_time(child, job, timeout):
            self.stop()
            return Outcome(failure=f"not done within --timeout {timeout:g} seconds")
        try:
            return cast(Outcome, child.result())
        except _DiedError:
            return Outcome(failure=_cause_of_death(self.stop()))

    def check(self, task: Task) -> None:
        try:
            self._submit(task.check).result()
        except _DiedError:
            raise RunError(f"cannot start: {_cause_of_death(self.stop())}") from None

    def retire(self) -> None:
        """Kill the process, from any thread, and start no other."""
        with self._starting:
            self._retired = True
            if child := self._child:
                child.process.kill()

    def stop(self) -> int | None:
        """Kill the process and return its exit code. The next job starts another."""
        child, self._child = self._child, None
        return child.close() if child else None

    def _submit(self, call: Callable[[], object]) -> "_Child":
        """Hand a call to the process, starting that first if need be.

        Start-up does not count towards --timeout, and a process that died while idle is replaced
        without failing the job.
        """
        for _ in range(START_ATTEMPTS):
            with suppress(_DiedError):
                child = self._child or self._start()
                child.submit(call)
                return child
            code = self.stop()
        raise RunError(f"cannot start a worker: it ended with code {code}")

    def _start(self) -> "_Child":
        with self._starting:
            if self._retired:
                raise RunError("the run was stopped")
            self._child = child = _Child()
        child.submit(_prepare)
        child.result()
        return child


class _DiedError(Exception):
    """The process at the other end of the pipe is gone."""


class _Child:
    """A process that makes one call at a time. It is spawned: forking after threads is unsafe."""

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs])
        # The process inherits this thread's signal mask, so only the command handles Ctrl-C. The
        # tracker comes first, since starting it would unblock the signal.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with theirs:
            self.process.start()

    def submit(self, call: Callable[[], object]) -> None:
        try:
            self._pipe.send(call)
        except OSError as error:
            raise _DiedError from error

    def has_ended(self, timeout: float) -> bool:
        """Wait for the call's end, which may be the process's too."""
        return self._pipe.poll(min(timeout, LONGEST_WAIT))

    def result(self) -> object:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise _DiedError from error
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> int | None:
        """Kill the process, and return its exit code."""
        self.process.kill()
        self.process.join()
        self._pipe.close()
        return self.process.exitcode


def _ends_in_time(child: _Child, job: Job, timeout: float) -> bool:
    ended = child.has_ended(timeout)
    if not ended and job.compiling.exists():
        deadline = job.compiling.stat().st_mtime + COMPILE_SECONDS + timeout
        return child.has_ended(max(0, deadline - time.time()))
    return ended


def _serve(pipe: Connection) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the command is gone
        while True:
            call = pipe.recv()
            try:
                answer = call()
            except Exception as error:
                answer = error
            pipe.send(answer)


def _prepare() -> None:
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
