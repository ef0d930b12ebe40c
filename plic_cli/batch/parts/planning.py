"""Open a job's source, and take in parts those of its images that call for it."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from plic_cli.batch.inputs.items import key_of, stamp
from plic_cli.batch.parts import budget
from plic_cli.batch.parts.workshop import Workshop, fresh_folder, in_threads
from plic_cli.batch.store.folder import parts_folder, writing_to
from plic_cli.formats import Scan, available_memory
from plic_cli.formats.memory import require_memory
from plic_cli.formats.scan import Frame

if TYPE_CHECKING:
    from plic_cli.batch.workers.worker import Job


def in_parts(job: "Job", whole_bytes: int) -> tuple[Scan, Workshop] | None:
    """None if the limit is too low even for parts; `whole_bytes` are then what is needed."""
    limit = job.memory or job.read.max_memory or available_memory()
    if limit < budget.SHARED_BYTES + budget.THREAD_BYTES:
        require_memory(
            min(whole_bytes, budget.SHARED_BYTES + budget.THREAD_BYTES), job.read.max_memory
        )
        return None
    item, out = job.item, job.staging.parents[2]
    causes = stamp(item.paths), item.companion_stamp(), job.task.settings(), job.read.as_settings()
    with writing_to(out):
        own = parts_folder(out, job.task.kind, item.name)
        folder = fresh_folder(own, key_of(repr((job.algorithm, *causes))))
    reopen: Callable[[], Scan] = partial(
        job.open, replace(job.read, max_memory=sys.maxsize, scratch=folder)
    )
    scan, threads = reopen(), job.threads
    pixels = partial(_part_pixels, job, limit)
    for frame in scan.kinds:
        if pixels(frame):
            shared, each = budget.shared_bytes(frame), budget.thread_bytes(frame)
            require_memory(shared + each, job.read.max_memory)
            threads = max(1, min(threads, (limit - shared) // each))
        else:
            require_memory(job.memory_for(frame), job.read.max_memory)
    spread = job.spread or partial(in_threads, threads)
    return scan, Workshop(item.name, folder, job.staging, reopen, spread, pixels)


def _part_pixels(job: "Job", limit: int, frame: Frame) -> int:
    """0 for a frame that is better taken whole, or has to be."""
    whole = job.memory_for(frame)
    is_called_for = whole > limit or math.prod(frame.shape) > budget.LARGE
    saves = budget.shared_bytes(frame) + budget.thread_bytes(frame) < whole
    if not (is_called_for and saves and frame.has_parts):
        return 0
    return budget.part_pixels(frame, job.task.part_bytes(job.item.name) or 0)
