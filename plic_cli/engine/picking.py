"""Take a few items from all along an array, with no randomness."""

import numpy as np

from plic_cli.types import Array


def every_few(items: Array, count: int) -> Array:
    """Return about `count` items at an odd stride, which seldom keeps to an image's columns."""
    return items[:: len(items) // count | 1].copy()


def evenly(items: Array, count: int) -> Array:
    """Return exactly `count` items: the middle one of each of so many equal stretches."""
    return np.asarray(items[(2 * np.arange(count) + 1) * len(items) // (2 * count)])
