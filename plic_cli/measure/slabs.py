"""Go through an image in slabs along its first axis, so that it need never be in memory whole."""

import math

SLAB = 2**22
"""The pixels in a slab. Each takes some tens of bytes while it is measured."""


def slabs(shape: tuple[int, ...], pixels: int | None = None) -> list[slice]:
    """Ranges of the first axis with about this many pixels."""
    rows = max(1, (pixels or SLAB) // max(1, math.prod(shape[1:])))
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]
