"""Describe labels in the image's own units, and number them by rising mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from plic_cli.engine.field import SLAB
from plic_cli.engine.moments import channel_moments
from plic_cli.types import Array, ClassSummary, Image, Segmentation


def summarise(image: Image, labels: Array, k: int) -> tuple[ClassSummary, ...]:
    """Describe the classes 1 to k, those without pixels too."""
    counts, means, deviations = channel_moments(image.values, labels, k)
    return tuple(
        ClassSummary(c + 1, tuple(mean), tuple(sd), int(count), count / float(counts.sum()))
        if count
        else ClassSummary(c + 1, (), (), 0, 0.0)
        for c, (count, mean, sd) in enumerate(
            zip(counts.tolist(), means.tolist(), deviations.tolist(), strict=True)
        )
    )


def arrange(result: Segmentation) -> Segmentation:
    """Drop classes without pixels, and order the rest by their mean over the channels, in place."""
    present = sorted(
        (c for c in result.classes if c.pixels), key=lambda c: (sum(c.mean), sum(c.sd))
    )
    order = np.array([c.label - 1 for c in present])
    if np.array_equal(order, np.arange(result.k)):
        return result
    labels, planes = result.labels, result.probabilities
    numbers = np.zeros(result.k + 1, labels.dtype)
    numbers[order + 1] = np.arange(1, len(order) + 1)
    depth = max(1, SLAB // labels[0].size)  # numpy widens each index to 8 bytes
    for start in range(0, len(labels), depth):
        part = slice(start, start + depth)
        labels[part] = numbers.take(labels[part])
        if planes is not None:
            kept = planes[order, part]
            planes[: len(order), part] = kept / np.maximum(kept.sum(axis=0), 1e-30)
    classes = tuple(replace(c, label=i + 1) for i, c in enumerate(present))
    planes = None if planes is None else planes[: len(order)]
    return replace(result, k=len(order), classes=classes, probabilities=planes)


def described(
    image: Image, labels: Array, k: int, neighbours: int, **evidence: Any
) -> Segmentation:
    """Return a result for labels from 1 to k, which this numbers by rising mean."""
    labels = labels.astype(np.uint8 if k < 256 else np.uint16, "C")
    result = Segmentation(labels, k, None, summarise(image, labels, k), (), neighbours)
    return arrange(replace(result, **evidence))
