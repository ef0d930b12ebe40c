"""The colours in which labels are shown."""

import colorsys

import numpy as np

from plic_cli.types import Array

EXCLUDED = "000000"
FIRST_COLOURS = (
    *("0072b2", "e69f00", "009e73", "f0e442", "cc79a7", "56b4e9", "d55e00", "dddddd"),
    *("5d3a9b", "8c613c", "99dd88", "882255"),
)
"""Okabe and Ito's colours come first: readers with any colour vision tell them apart."""
GOLDEN_TURN = 0.381966
"""Hues this far apart never repeat, and neighbouring labels stay unlike."""


def label_colours(k: int) -> Array:
    """RGB bytes of shape (k + 1, 3), for label 0 to k. A label's colour does not depend on k."""
    colours = [tuple(bytes.fromhex(code)) for code in (EXCLUDED, *FIRST_COLOURS)]
    for label in range(len(colours), k + 1):
        rgb = colorsys.hls_to_rgb(label * GOLDEN_TURN % 1, 0.4 + 0.15 * (label % 3), 0.65)
        colours.append(tuple(round(255 * part) for part in rgb))
    return np.array(colours[: k + 1], np.uint8)
