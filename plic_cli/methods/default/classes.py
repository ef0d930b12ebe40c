"""From groups of histogram bins to the densities that label pixels."""

import numpy as np

from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.scaling import Scaling
from plic_cli.methods.default.cuts import NOISIER
from plic_cli.methods.default.tree import Groups
from plic_cli.types import Array

OWN_SPREAD = 0.3
"""How far each class's variance moves from the common one towards its own, in logs. With the
common one, a border falls halfway between two levels, which is where a blurred edge really is."""


def ordered(groups: Groups, scaling: Scaling) -> Groups:
    """Sort groups by their mean over the channels."""
    direction = scaling.brightness[0]
    return sorted(groups, key=lambda group: group.centre @ direction)


def gaussians(groups: Groups, step: Array) -> Gaussians:
    """Return round densities: the planes are whitened, so noise is alike in all of them.

    A class's mean is that of its flat pixels, since those on its edges are mixed with others.
    """
    counts, means = np.array([g.pixels for g in groups]), np.array([g.centre for g in groups])
    variances = np.array([group.raw_scatter for group in groups]) / counts / len(step)
    if len(groups) > 1 and (variances > 1e-20).any():
        variances = _tempered(means, np.maximum(variances, (step**2).mean() / 12))
    return Gaussians(counts, means, variances[:, None, None] * np.eye(len(step)), step)


def _tempered(means: Array, variances: Array) -> Array:
    """Bring each variance near to those of its rivals, which count by 1 / distance squared."""
    squares = ((means[:, None] - means) ** 2).sum(axis=-1) + 1e-30
    np.fill_diagonal(squares, np.inf)
    np.fill_diagonal(squares, squares.min(axis=1))
    common = (variances / squares).sum(axis=1) / (1 / squares).sum(axis=1)
    # Classes of one level can be told apart by their own variances alone.
    twins = (squares < np.maximum(variances[:, None], variances)) & (
        variances[:, None] > NOISIER * variances
    )
    own = np.where(twins.any(axis=0) | twins.any(axis=1), 1, OWN_SPREAD)
    return np.asarray(variances**own * common ** (1 - own))
