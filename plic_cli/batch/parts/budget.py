"""When an image is taken in parts, how large they are, and what they need of memory."""

import math
from typing import TYPE_CHECKING, NamedTuple

from plic_cli.formats.memory import PROCESS_BYTES

if TYPE_CHECKING:
    from plic_cli.formats.scan import Frame

LARGE = 1 << 28
"""An image with more pixels goes in parts even if it fits whole, since parts show progress, outlive
a stopped run and spread over a cluster."""
PART_BYTES = 32_000_000
"""The size of a part's values and results. It does not depend on --max-memory, so that a stopped
run can go on from its parts under another limit."""
SHARED_BYTES = PROCESS_BYTES + 100_000_000
"""What a process needs whatever its threads: itself, the fit, and later the writers' buffers."""
SURVEYED, LABELLED = 2_600_000, 700_000
"""The most pixels that are held at once while surveying, and while labelling one block."""
TILE_BYTES = 0.02
"""Per pixel of the whole image, for the few numbers that the survey keeps of every tile."""


class Demand(NamedTuple):
    """How much a task writes for each pixel, which sets the size and the memory of a part."""

    classes: int = 1
    planes: int = 0
    """How many floats it gives for each class, such as a probability."""

    def part_pixels(self, frame: "Frame") -> int:
        return PART_BYTES // (_value_bytes(frame) + 2 + 4 * self.classes * self.planes)

    def shared_bytes(self, frame: "Frame") -> int:
        survey = 2 * SURVEYED * _value_bytes(frame) + int(TILE_BYTES * math.prod(frame.shape))
        return SHARED_BYTES + frame.mask_bytes + survey

    def thread_bytes(self, frame: "Frame") -> int:
        """The memory of one thread: three copies of what it decodes, and the work on one block."""
        read = max(PART_BYTES, max(SURVEYED, math.prod(frame.chunk)) * _value_bytes(frame))
        per_pixel = (8 + 8 * self.planes) * self.classes + 16 * frame.channel_count
        return 3 * read + LABELLED * per_pixel


def _value_bytes(frame: "Frame") -> int:
    return frame.raster.itemsize * frame.channel_count + frame.layer_bytes
