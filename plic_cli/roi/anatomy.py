"""The regions that are outlined from an image's pixels alone, before any classes are known."""

import numpy as np

from plic_cli.roi.body import outline_body
from plic_cli.roi.lungs import outline_lungs
from plic_cli.roi.trunk import find_trunk
from plic_cli.types import Array, Image


def outline(image: Image, name: str) -> tuple[Array, tuple[str, ...]]:
    """The "lung" or "body" as booleans of the image's shape, and what deserves a look."""
    trunk = find_trunk(image)
    if trunk is None:
        return np.zeros(image.shape, bool), ()
    lungs, doubt = outline_lungs(trunk)
    if name == "body":
        return trunk.in_image_axes(outline_body(trunk, lungs)), ()
    notes = (f"the outline is no pair of lungs: {doubt}",) if doubt else ()
    return trunk.in_image_axes(lungs), notes
