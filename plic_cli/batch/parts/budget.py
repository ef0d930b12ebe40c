"""When an image is taken in parts, how large they are, and what they need of memory."""

import math
from typing import TYPE_CHECKING, NamedTuple

from plic_cli.formats.memory import PROCESS_BYTES

if TYPE_CHECKING:
    from plic_cli.formats.scan import Frame

LARGE = 1 << 28
"""With more pixels, parts are worth it even where the whole fits: they show progress, outlive a
stopped run and spread over a cluster."""
PART_BYTES = 32_000_000
"""Of a part's values and results. No limit changes it, so a run goes on under any other."""
SHARED_BYTES = PROCESS_BYTES + 100_000_000
"""With the fit, and later the pieces that are written."""
SURVEYED, LABELLED = 2_600_000, 700_000
"""The most pixels of a survey or of one of its blocks, and of a block that is labelled."""
TILE_BYTES = 0.02
"""For each pixel: the survey keeps a few numbers of every tile."""


class Demand(NamedTuple):
    """What a task makes of each pixel."""

    classes: int = 1
    planes: int = 0
    """How many floats it gives for each class, such as a probability."""

    def part_pixels(self, frame: "Frame") -> int:
        return PART_BYTES // (_value_bytes(frame) + 2 + 4 * self.classes * self.planes)

    def shared_bytes(self, frame: "Frame") -> int:
        survey = 2 * SURVEYED * _value_bytes(frame) + int(TILE_BYTES * math.prod(frame.shape))
        return SHARED_BYTES + frame.mask_bytes + survey

    def thread_bytes(self, frame: "Frame") -> int:
        """Values are there up to three times while they are decoded, beside the work on a block."""
        read = max(PART_BYTES, max(SURVEYED, math.prod(frame.chunk)) * _value_bytes(frame))
        per_pixel = (8 + 8 * self.planes) * self.classes + 16 * frame.channel_count
        return 3 * read + LABELLED * per_pixel


def _value_bytes(frame: "Frame") -> int:
    return frame.raster.itemsize * frame.channel_count + frame.layer_bytes
