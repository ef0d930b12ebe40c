"""What every simulation returns."""

from dataclasses import dataclass

import numpy as np

from plic_cli.types import Array


@dataclass(frozen=True, eq=False)
class Scene:
    """An image and the classes that it was made from."""

    values: Array
    """The truth's shape, with a last axis of three for colour."""
    truth: Array
    """Labels from 1, by rising mean."""


def rounded(values: Array, dtype: type[np.integer]) -> Array:
    """Round to an integer type, saturating as a detector does."""
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.rint(values), limits.min, limits.max), dtype)
