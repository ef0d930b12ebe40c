"""The patient in CT, without the table, the blankets and the room's air.

Levels and lengths are those of `trunk.py`.
"""

import numpy as np
from scipy import ndimage

from plic_cli.roi.morphology import fill_holes, large_components, opened
from plic_cli.roi.trunk import LEAST_SHARE, Trunk
from plic_cli.types import Array

SKIN = 0.5
"""The level midway between air and tissue, where their blurred edge truly lies."""
FLESH = 0.75
"""Fat is above this level, and a table's foam or honeycomb is not."""
THINNEST_LIMB = 0.04
"""A length of about a centimetre. A table's plates and rails are thinner."""


def outline_body(trunk: Trunk, lungs: Array) -> Array:
    """A stack of the body with all that it encloses, and with lungs that the view cuts open."""
    window = np.maximum(trunk.window(THINNEST_LIMB), 3)
    skin, flesh = np.zeros((2, *lungs.shape), bool)
    for z, level in enumerate(trunk.levels()):
        skin[z] = (level > SKIN) & trunk.in_view[z]
        # The lungs count as dense, or the opening would remove a thin chest wall.
        dense = fill_holes((level > FLESH) | lungs[z], trunk.area(THINNEST_LIMB))
        flesh[z] = opened(dense, window)
    flesh = large_components(flesh, LEAST_SHARE)
    for z, plane in enumerate(flesh):
        # Put back the skin's edge and corners, which the opening removed.
        near = ndimage.maximum_filter(plane, window)
        flesh[z] = fill_holes(plane | lungs[z] | (skin[z] & near))
    return np.asarray(flesh & trunk.in_view)
