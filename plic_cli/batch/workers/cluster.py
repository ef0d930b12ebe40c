"""Jobs on a dask.distributed cluster whose workers see the same files."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from plic_cli.batch.task import Job, Task
from plic_cli.batch.workers.worker import Outcome, perform
from plic_cli.errors import ImageError, RunError, UsageError

CONNECT_SECONDS = 10
NO_WORKERS_SECONDS = 300
"""Workers may be starting or queued. Waiting for ever would hold up other runs' images too."""
JOBS_PER_THREAD = 2
"""Two, so that a thread has its next job at hand when it ends one."""
RECOUNT_SECONDS = 1
TALKATIVE = ("distributed", "tornado", "asyncio")
"""These loggers print a traceback for each error that plic then reports in one line."""


class Cluster:
    """An executor on Dask, which retries a dead worker's jobs, and fails one that kills several."""

    cores = 1
    memory: int | None = None

    def __init__(self, client: Any, address: str, most_jobs: int | None) -> None:
        self._client, self._address, self._most_jobs = client, address, most_jobs
        self._threads, self._counted, self._last_staffed = 0, -1.0, time.monotonic()

    def slots(self) -> int:
        now = time.monotonic()
        if now - self._counted > RECOUNT_SECONDS:
            self._threads, self._counted = self._count_threads(), now
        if self._threads:
            self._last_staffed = now
        elif now - self._last_staffed > NO_WORKERS_SECONDS:
            raise RunError(f"the cluster at {self._address} has no workers")
        return self._most_jobs or JOBS_PER_THREAD * max(1, self._threads)

    def check(self, task: Task) -> None:
        task.check()

    def submit(self, job: Job) -> Future[Outcome]:
        from distributed import KilledWorker

        def settle(remote: Any) -> None:
            try:
                future.set_result(remote.result())
            except KilledWorker:
                future.set_result(Outcome(failure="the workers that tried it died"))
            except RunError as error:
                future.set_exception(error)
            except CancelledError:
                future.set_exception(self._lost(OSError("the scheduler was lost")))
            except BaseException as error:
                future.set_exception(self._lost(error))
            remote.release()

        def settle_aside(remote: Any) -> None:
            """Fetch the result in a daemon thread.

            If the client closes meanwhile, `result` never returns. In Dask's own callback thread,
            that would keep the process from ending.
            """
            threading.Thread(target=settle, args=[remote], daemon=True).start()

        future: Future[Outcome] = Future()
        try:
            self._client.submit(_perform, _Parcel(job), pure=False).add_done_callback(settle_aside)
        except Exception as error:
            raise self._lost(error) from error
        return future

    def _count_threads(self) -> int:
        try:
            return sum(self._client.nthreads().values())
        except Exception as error:  # a closed client raises several kinds
            raise self._lost(error) from error

    def _lost(self, error: BaseException) -> RunError:
        cause = " ".join(str(error).split()) or type(error).__name__
        return RunError(f"the cluster at {self._address} cannot run jobs: {cause}")


class _Parcel:
    """Hides a job from Dask, which would take a dataclass or tuple apart in search of futures."""

    def __init__(self, job: Any) -> None:
        self.job = job


def _perform(parcel: _Parcel) -> Outcome:
    return perform(replace(parcel.job, spread=_spread))


def _spread(parts: Sequence[Callable[[], None]]) -> Iterator[None]:
    """Run a large image's parts on the cluster. The job that waits for them frees its thread."""
    import distributed

    dask: Any = distributed  # these calls carry no types
    with dask.worker_client() as client:
        futures = client.map(_do_part, [*map(_Parcel, parts)], pure=False)
        try:
            for future in dask.as_completed(futures):
                yield future.result()
        except dask.KilledWorker as error:
            raise ImageError("the workers that tried a part of it died") from error
        finally:
            client.cancel(futures)


def _do_part(parcel: _Parcel) -> None:
    parcel.job()


@contextmanager
def connect(address: str, most_jobs: int | None) -> Iterator[Cluster]:
    """Join the scheduler at an address."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs Dask: pip install 'plic-cli[cluster]'") from error
    for name in [name for name in logging.root.manager.loggerDict if name.startswith(TALKATIVE)]:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise UsageError(f"--scheduler {address}: {error}") from error
    except OSError as error:
        raise RunError(f"cannot reach the scheduler at {address}") from error
    with client:
        yield Cluster(client, address, most_jobs)
