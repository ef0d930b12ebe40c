"""Decide which of a source's images go in parts, and with how many threads."""

import math
import sys
from dataclasses import replace
from functools import partial

from plic_cli.batch.fingerprints import companion_stamp, key_of, stamp
from plic_cli.batch.parts import budget
from plic_cli.batch.parts.runner import PartRunner, fresh_folder, in_threads
from plic_cli.batch.store.folder import parts_folder, writing_to
from plic_cli.batch.task import Job
from plic_cli.formats.memory import available_memory, require_memory
from plic_cli.formats.scan import Frame, Scan


def in_parts(job: Job, demand: budget.Demand) -> tuple[Scan, PartRunner]:
    """Open a job's source again for work in parts.

    Compressed streams are unpacked to the disk, so that windows can be read. Raises ImageError if
    an image fits in memory neither whole nor in parts.
    """
    source, out, given = job.source, job.out, job.memory or job.read.max_memory
    causes = (
        stamp(source.path_strings),
        companion_stamp(source),
        job.task.settings(),
        job.read.as_settings(),
    )
    with writing_to(out):
        own = parts_folder(out, job.task.kind, source.name)
        folder = fresh_folder(own, key_of(repr((job.algorithm, *causes))))
    reopen = partial(job.open, replace(job.read, max_memory=sys.maxsize, scratch=folder))
    scan, threads, limit = reopen(), job.threads, given or available_memory()
    pixels = partial(_part_pixels, job, demand, limit)
    for frame in scan.one_per_raster:
        if pixels(frame):
            shared, each = demand.shared_bytes(frame), demand.thread_bytes(frame)
            require_memory(shared + each, given)
            threads = max(1, min(threads, (limit - shared) // each))
        else:
            require_memory(job.memory_for(frame), given)
    spread = job.spread or partial(in_threads, threads)
    return scan, PartRunner(source.name, out, folder, job.staging, reopen, spread, pixels)


def _part_pixels(job: Job, demand: budget.Demand, limit: int, frame: Frame) -> int:
    """The pixels in each part of a frame, or 0 if it is better taken whole, or has to be."""
    whole = job.memory_for(frame)
    is_called_for = whole > limit or math.prod(frame.shape) > budget.LARGE
    saves = demand.shared_bytes(frame) + demand.thread_bytes(frame) < whole
    return demand.part_pixels(frame) if is_called_for and saves and frame.has_parts else 0
