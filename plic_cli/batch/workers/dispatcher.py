"""Keep an executor busy, within its memory, with the sources that no other run is working on."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from plic_cli.batch.task import Job
from plic_cli.batch.workers.executors import Executor
from plic_cli.batch.workers.worker import Outcome
from plic_cli.formats.files.sources import Source

POLL_SECONDS = 0.1
"""How often to look again at sources that other runs hold."""


class Dispatcher:
    """Starts each job with an equal share of the memory.

    A job that finds from the headers that it needs more comes back undone, and is started again
    when that much is free.
    """

    def __init__(
        self,
        executor: Executor,
        claim: Callable[[str], bool],
        prepare: Callable[[Source], Job | None],
        on_compiling: Callable[[], None],
    ) -> None:
        """`prepare` is given a claimed source, and returns None if it turns out to need no job."""
        self._executor, self._claim, self._prepare = executor, claim, prepare
        self._on_compiling = on_compiling
        self._queue: deque[Source] = deque()
        self._held_elsewhere: list[Source] = []
        self._large: deque[tuple[Job, int]] = deque()
        self._running: dict[Future[Outcome], tuple[Job, int]] = {}

    def outcomes(self, sources: Iterable[Source]) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome, in the order in which they finish."""
        self._queue.extend(sources)
        self._fill()
        while self._running or self._held_elsewhere:
            finished = list(self._finished())
            self._fill()  # first, so that workers do not wait while results are stored
            yield from finished

    def _finished(self) -> Iterator[tuple[Job, Outcome]]:
        if not self._running:
            time.sleep(POLL_SECONDS)
        done = wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done
        if not done and any(job.compiling.exists() for job, _ in self._running.values()):
            self._on_compiling()
        for future in done:
            (job, _), outcome = self._running.pop(future), future.result()
            if outcome.memory_needed:
                self._large.append((job, outcome.memory_needed))
            else:
                yield job, outcome

    def _fill(self) -> None:
        if not self._queue:
            self._queue.extend(self._held_elsewhere)
            self._held_elsewhere.clear()
        slots, memory = self._executor.slots(), self._executor.memory or 0
        share = memory // slots
        while len(self._running) < slots and (self._large or self._queue):
            needed = min(self._large[0][1], memory) if self._large else share
            if needed + sum(reserved for _, reserved in self._running.values()) > memory:
                return
            if self._large:
                self._start(self._large.popleft()[0], needed, None, memory // needed)
            elif not self._claim((source := self._queue.popleft()).name):
                self._held_elsewhere.append(source)
            elif job := self._prepare(source):
                self._start(job, share, share or None, slots)

    def _start(self, job: Job, reserved: int, limit: int | None, most_at_once: int) -> None:
        """Submit a job. Cores for which there is no other job become threads of this one."""
        unfinished = 1 + len(self._running) + len(self._large) + len(self._queue)
        threads = max(1, self._executor.cores // min(most_at_once, unfinished))
        job = replace(job, threads=threads, memory=limit)
        self._running[self._executor.submit(job)] = job, reserved
