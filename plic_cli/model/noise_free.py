"""An image of a few values, each of which forms regions or lines, has no noise to remove."""

import numpy as np

from plic_cli.engine.histogram import Histogram
from plic_cli.engine.observed import Observed
from plic_cli.engine.picking import every_few
from plic_cli.types import Array

MOST_LEVELS = 16
LINE = 0.2
"""The share of like neighbours below which a value is scattered. A thin line has a quarter."""
_HANDFUL = 9  # pixels: too few to be the scatter of noise


def levels(observed: Observed) -> tuple[Histogram, Array] | None:
    """Return a bin for each level and each pixel's bin, or None if the image has noise."""
    some, valid = every_few(observed.values[0], 1000), every_few(observed.valid, 1000)
    if len(np.unique(some[valid])) > MOST_LEVELS:
        return None
    bins, left = np.zeros(observed.lattice.size, np.int32), observed.valid.copy()
    values: list[Array] = []
    while left.any():
        if len(values) == MOST_LEVELS:
            return None
        values.append(observed.values[:, left.argmax()])
        same = left & (observed.values == values[-1][:, None]).all(axis=0)
        bins[same] = len(values)
        left &= ~same
    pixels = np.flatnonzero(observed.valid)
    own, like, known = bins[pixels], np.zeros(len(values) + 1), np.zeros(len(values) + 1)
    for step in observed.lattice.steps.astype(int):
        for other in (bins[pixels + step], bins[pixels - step]):
            like += np.bincount(own, other == own)
            known += np.bincount(own, other > 0)
    count = np.bincount(own)[1:].astype(float)
    if ((like < LINE * known)[1:] & (count > _HANDFUL)).any():
        return None
    none = np.zeros(len(count))
    level = np.array(values, float).T
    return Histogram(np.arange(len(count)), count, count, none, none, none, level), bins
