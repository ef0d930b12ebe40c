"""Small k-means fits, for codebooks of colours and patterns and for the samplers' start."""

import numpy as np
from numpy.random import Generator

from plic_cli.engine.lloyd import nearest, refine
from plic_cli.types import Array

ROUNDS = 8
"""Centres only have to cover the data, so they need not converge."""
SAMPLE = 20_000
"""The points that a fit looks at."""
CHUNK = 1 << 14
"""The points that are handled at once, so that temporaries stay in the cache."""


def draw_sample(count: int, rng: Generator) -> Array:
    """Return up to SAMPLE indices below `count`, in rising order."""
    return np.arange(count) if count <= SAMPLE else np.sort(rng.integers(count, size=SAMPLE))


def fit_centres(points: Array, k: int, rng: Generator) -> Array:
    """Return k centres of (channels, points) from a k-means++ start, or all distinct points."""
    points = np.ascontiguousarray(points, np.float32)
    count = points.shape[1]
    chosen = [points[:, rng.integers(count)]]
    distance = np.full(count, np.inf)
    while len(chosen) < k:
        distance = np.minimum(distance, nearest(points, chosen[-1][None])[1])
        if not distance.any():
            break
        chosen.append(points[:, rng.choice(count, p=distance / distance.sum())])
    return refine(points, np.ones(count), np.array(chosen), ROUNDS)


def group_histograms(counts: Array, k: int, rng: Generator) -> Array:
    """Cluster histograms into at most k groups by k-means.

    It works on the square roots of the counts, whose noise is about the same in every bin.
    """
    centres = fit_centres(np.sqrt(counts[draw_sample(len(counts), rng)].T), k, rng)
    chunks = (counts[first : first + CHUNK] for first in range(0, len(counts), CHUNK))
    return np.concatenate([nearest(np.sqrt(chunk.T), centres)[0] for chunk in chunks])
