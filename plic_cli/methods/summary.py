"""Describe labels in the image's own units, and number them by rising mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plic_cli.engine.moments import channel_moments
from plic_cli.engine.observed import SLAB
from plic_cli.model.grid import Arrays, Grid, Lazy, looked_up
from plic_cli.model.large_image import LargeImage, crop
from plic_cli.model.parallel import all_results
from plic_cli.types import Array, ClassSummary, Image, Segmentation, Window

_PART_PIXELS = 1 << 21


def summarise(
    image: Image | LargeImage, labels: Array, k: int, threads: int = 1
) -> tuple[ClassSummary, ...]:
    """Describe the classes 1 to k, those without pixels too."""
    measure = partial(_of_part, image, labels, k)
    if isinstance(image, LargeImage):
        parts = image.each("measuring", measure)[1]
    else:
        depth = max(1, _PART_PIXELS // labels[0].size)
        slabs = Grid.over(image.shape, [depth, *image.shape[1:]]).blocks()
        parts = all_results(measure, slabs, threads)
    counts, means, deviations = _pooled(parts)
    return tuple(
        ClassSummary(c + 1, tuple(mean), tuple(sd), int(count), count / float(counts.sum()))
        if count
        else ClassSummary(c + 1, (), (), 0, 0.0)
        for c, (count, mean, sd) in enumerate(
            zip(counts.tolist(), means.tolist(), deviations.tolist(), strict=True)
        )
    )


def numbered(classes: Sequence[ClassSummary], labels: Sequence[int]) -> tuple[ClassSummary, ...]:
    return tuple(replace(each, label=label) for each, label in zip(classes, labels, strict=True))


def relabelled(image: Image | LargeImage, result: Segmentation, labels: Array) -> Segmentation:
    """Return the result with other labels for the same classes."""
    found = summarise(image, labels, result.highest_label)
    return replace(result, labels=labels, classes=tuple(found[c.label - 1] for c in result.classes))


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
    classes = tuple(replace(c, label=i + 1) for i, c in enumerate(present))
    if not isinstance(labels, np.ndarray):
        shape = (len(order), *labels.shape)
        planes = planes and Lazy.of(shape, np.float32, partial(_planes_in_order, planes, order))
        labels = looked_up(numbers, labels)
        return replace(result, k=len(order), classes=classes, labels=labels, probabilities=planes)
    depth = max(1, SLAB // labels[0].size)  # numpy widens each index to 8 bytes
    for start in range(0, len(labels), depth):
        part = slice(start, start + depth)
        labels[part] = numbers.take(labels[part])
        if planes is not None:
            kept = planes[order, part]
            planes[: len(order), part] = kept / np.maximum(kept.sum(axis=0), 1e-30)
    planes = None if planes is None else planes[: len(order)]
    return replace(result, k=len(order), classes=classes, probabilities=planes)


def described(
    image: Image, labels: Array, k: int, neighbours: int, **evidence: Any
) -> Segmentation:
    """Return a result for labels from 1 to k, which this numbers by rising mean."""
    labels = labels.astype(np.uint8 if k < 256 else np.uint16, "C")
    result = Segmentation(labels, k, None, summarise(image, labels, k), (), neighbours)
    return arrange(replace(result, **evidence))


def _of_part(image: Image | LargeImage, labels: Array, k: int, part: Window) -> Arrays:
    moments = channel_moments(crop(image, part).values, labels[part], k)
    return dict(zip(("counts", "means", "deviations"), moments, strict=True))


def _pooled(parts: Sequence[Arrays]) -> tuple[Array, Array, Array]:
    """Return the moments of all parts together. `hypot` sums squares that would overflow."""
    counts, means, deviations = (
        np.array([np.array(part[name]) for part in parts])
        for name in ("counts", "means", "deviations")
    )
    shares = (counts / np.maximum(counts.sum(axis=0), 1))[..., None]
    means, deviations = (np.where(shares > 0, each, 0) for each in (means, deviations))
    # About the largest part's mean, so that a class of one value keeps exactly that value.
    origin = np.take_along_axis(means, shares.argmax(axis=0)[None], 0)[0]
    mean = origin + (shares * means - shares * origin).sum(axis=0)
    spread = np.sqrt(shares) * np.hypot(deviations, means - mean)
    return counts.sum(axis=0), mean, np.hypot.reduce(spread, axis=0)


def _planes_in_order(planes: Array, order: Array, window: Window) -> Array:
    def plane(index: int) -> Array:
        return planes[slice(index, index + 1), *window[1:]]

    kept = np.concatenate([plane(index) for index in order[window[0]]])
    if len(order) < planes.shape[0]:
        kept /= np.maximum(sum(map(plane, order)), 1e-30)
    return kept
