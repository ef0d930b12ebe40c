"""Ward's criterion, by which classes, palettes and regions are all merged."""

import numpy as np

from plic_cli.types import Array


def merging_cost(count: Array, mean: Array, other_count: Array, other_mean: Array) -> Array:
    """Return the squared error that merging two groups would add. Arguments broadcast."""
    squares = ((mean - other_mean) ** 2).sum(axis=-1)
    return np.asarray(count * other_count / (count + other_count) * squares)


def merging_costs(counts: Array, means: Array) -> Array:
    """Return the cost for every pair of groups, and infinity for a group with itself."""
    costs = merging_cost(counts[:, None], means[:, None], counts, means)
    np.fill_diagonal(costs, np.inf)
    return costs
