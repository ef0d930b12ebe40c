"""What an atlas and marks say of single pixels, as terms of their log densities."""

from collections.abc import Sequence

import numpy as np

from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.types import Array, Image

LEAST_PRIOR = 1e-3
"""No atlas fits exactly, so a clear value can overrule it."""
_BARRED = -1e5  # more than any neighbours can make up for


def steer(densities: Array, block: Image, observed: Observed, labels: Sequence[int]) -> None:
    """Add the priors, and leave each marked pixel only its own class."""
    if block.priors is not None:
        np.add(densities, log_priors(block, observed.lattice), out=densities, where=observed.valid)
    if block.marks is not None and block.marks.any():
        marks = observed.lattice.flatten(block.marks, np.uint16)
        sites = np.flatnonzero(marks)
        densities[:, sites] = _BARRED * (marks[sites] != np.array(labels)[:, None])


def log_priors(image: Image, lattice: Lattice) -> Array:
    """Return a flat plane for each class. Where all priors are 0, no class is favoured."""
    assert image.priors is not None
    planes = np.zeros((image.priors.shape[-1], lattice.size), np.float32)
    lattice.view(planes)[...] = np.moveaxis(image.priors, -1, 0)
    planes /= np.maximum(planes.sum(axis=0), np.float32(1e-30))
    return np.asarray(np.log(planes + np.float32(LEAST_PRIOR)))
