"""Do one source, in whichever process is asked to. It writes only into the run's staging folder."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from plic_cli.batch.fingerprints import companion_digest, digest
from plic_cli.batch.parts import budget
from plic_cli.batch.store.folder import remove, writing_to
from plic_cli.batch.store.records import Entry
from plic_cli.batch.task import Job
from plic_cli.errors import ImageError, PlicError, RunError
from plic_cli.formats.files.addresses import forget, is_address
from plic_cli.formats.memory import available_memory, require_memory
from plic_cli.formats.output.contents import save
from plic_cli.settings import ALGORITHM

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan

IN_PARTS = {"mask", "marks", "priors"}
"""The companions that can be read a window at a time."""
_on_compiling: list[Callable[[], None]] = []
"""What to call when numba starts to compile: a callback for each job under way here."""


@dataclass(frozen=True)
class Outcome:
    """What came of a job."""

    entries: list[Entry] = field(default_factory=list)
    staged: list[str] = field(default_factory=list)
    """A file for each of the entries' files."""
    digest: str = ""
    companion_digest: str = ""
    failure: str = ""
    failed_frames: dict[str, str] = field(default_factory=dict)
    memory_needed: int = 0
    """If not 0, the job was not attempted, since it needs this many bytes and was given fewer."""


def perform(job: Job, on_compiling: Callable[[], None] | None = None) -> Outcome:
    """Do a job. Any fault of the source is returned as an outcome; only RunError is raised."""
    if job.algorithm != ALGORITHM:
        raise RunError("a worker has another version of plic")
    if not job.staging.is_dir():
        raise RunError(f"a worker cannot see {job.staging}; it needs the same file system")
    forget()
    if job.task.compiles:
        watch_compiler()
    _on_compiling.append(notify := on_compiling or job.compiling.touch)
    staged: list[str] = []
    try:
        return _attempt(job, staged)
    except RunError:
        raise
    except Exception as error:
        for file in staged:
            with suppress(OSError):
                remove(file)
        if job.memory and (needed := _memory_needed(job)) > job.memory:
            return Outcome(memory_needed=needed)
        return Outcome(failure=cause_of(error))
    finally:
        _on_compiling.remove(notify)


def cause_of(error: Exception) -> str:
    """An error as the one plain line that the user sees."""
    if isinstance(error, PlicError):
        return str(error)
    if isinstance(error, MemoryError):
        return "ran out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}"
    return f"internal error, {type(error).__name__}: {' '.join(str(error).split())}"


@cache
def watch_compiler() -> None:
    """Have numba tell this process's jobs when it starts to compile."""
    from plic_cli.engine.jit import when_compiling

    when_compiling(_note_compiling)


def _note_compiling() -> None:
    for notify in tuple(_on_compiling):
        notify()


def _attempt(job: Job, staged: list[str]) -> Outcome:
    source = job.source
    # An object's version is noted before it is read, so a change meanwhile makes the result stale.
    version = is_address(source.folder) and digest(source.path_strings)
    stem, entries = f"{job.staging}/{os.urandom(8).hex()}", []
    failed = {}
    job, scan = _opened(job)
    for result in job.task.run(job, scan):
        if result.failure:
            failed[result.name] = result.failure
            continue
        for content in result.files.values():
            staged.append(f"{stem}.{len(staged)}")
            with writing_to(job.out):
                save(content, Path(staged[-1]))
        files = [result.name + suffix for suffix in result.files]
        entries.append(Entry(result.name, files, dict(result.rows)))
    if failed and not entries:
        return Outcome(failure=next(iter(failed.values())))
    digests = version or digest(source.path_strings), companion_digest(source)
    return Outcome(entries, staged, *digests, failed_frames=failed)


def _opened(job: Job) -> tuple[Job, "Scan"]:
    """Open the source, and give the job a runner of parts if an image is too large.

    Raises ImageError if an image fits in memory neither whole nor in parts.
    """
    limit = job.memory or job.read.max_memory
    demand = job.task.demand(job.source.name) if job.companions.keys() <= IN_PARTS else None
    scan = job.open(
        replace(job.read, max_memory=sys.maxsize if job.task.streams or demand else limit)
    )
    is_large = max(math.prod(frame.shape) for frame in scan.one_per_raster) > budget.LARGE
    try:
        require_memory(_peak(job, scan), limit)
    except ImageError:
        # A job with only a share of the memory is handed back, to be tried with more. Only one that
        # has all of it goes in parts.
        if job.memory or not demand or (limit or available_memory()) < budget.SHARED_BYTES:
            raise
        is_large = True
    if not (demand and is_large):
        return job, scan
    from plic_cli.batch.parts.splitting import in_parts

    scan, runner = in_parts(job, demand)
    return replace(job, runner=runner), scan


def _peak(job: Job, scan: "Scan") -> int:
    return max(map(job.memory_for, scan.one_per_raster))


def _memory_needed(job: Job) -> int:
    from plic_cli.formats.files.sources import source_at
    from plic_cli.formats.opening import estimate_memory, open_scan

    needs = [0]
    with suppress(PlicError, OSError):
        unlimited = replace(job.read, max_memory=sys.maxsize)
        needs.append(_peak(job, open_scan(job.source, unlimited)))
        companions = () if job.task.streams else job.source.companions
        needs += [estimate_memory(source_at(Path(path))) for _, path in companions]
    return max(needs)
