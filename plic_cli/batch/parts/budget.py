"""Whether an image is taken in parts, how large they are, and how many fit in memory at once."""

import math
from typing import TYPE_CHECKING

from plic_cli.formats.memory import PROCESS_BYTES

if TYPE_CHECKING:
    from plic_cli.formats.scan import Frame

LARGE = 1 << 28
"""With more pixels, parts are worth it even where the whole fits: they show progress, outlive a
stopped run and spread over a cluster."""
PART_BYTES = 32_000_000
"""Of a part's values and results. No limit changes it, so a run goes on under any other."""
THREAD_BYTES = 3 * PART_BYTES + 50_000_000
"""A part is there up to three times while it is decoded, beside the work on one block."""
SHARED_BYTES = PROCESS_BYTES + 100_000_000
"""With the survey and its fit, and later the pieces that are written."""
TILE_BYTES = 0.02
"""For each pixel: the survey keeps a few numbers of every tile."""


def part_pixels(frame: "Frame", result_bytes: int) -> int:
    return PART_BYTES // (_value_bytes(frame) + result_bytes)


def thread_bytes(frame: "Frame") -> int:
    return THREAD_BYTES + 3 * math.prod(frame.chunk) * _value_bytes(frame)


def shared_bytes(frame: "Frame") -> int:
    return SHARED_BYTES + frame.mask_bytes + int(TILE_BYTES * math.prod(frame.shape))


def _value_bytes(frame: "Frame") -> int:
    return frame.raster.itemsize * frame.channel_count
