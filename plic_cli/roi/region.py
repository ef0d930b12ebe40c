"""From labels to one region of interest."""

from itertools import product

import numpy as np

from plic_cli.model.grid import looked_up
from plic_cli.model.large_image import LargeImage
from plic_cli.roi.morphology import fill_holes, largest_components
from plic_cli.settings import ANATOMY, Settings
from plic_cli.types import Array, ClassSummary, Image

PADDING_SPREAD = 0.05
"""A class is all but constant if its deviation is under this share of every other's."""
PADDING_RIM = 0.25
"""Such a class is padding if it holds over this share of the image's outermost pixels. Saturated
objects are constant too, but lie within the image."""


def region_of_interest(
    image: Image | LargeImage, labels: Array, classes: tuple[ClassSummary, ...], settings: Settings
) -> tuple[Array, tuple[str, ...]]:
    """The valid pixels that --roi, --keep and --fill-holes pick, and what deserves a look."""
    notes: tuple[str, ...] = ()
    if settings.roi in ANATOMY:
        from plic_cli.roi.anatomy import outline

        assert isinstance(image, Image)
        region, notes = outline(image, settings.roi)
    else:
        chosen = settings.roi_labels or _otsu_side(classes, labels, bright=settings.roi == "bright")
        region = looked_up(np.isin(np.arange(np.iinfo(np.uint16).max + 1), chosen), labels)
    if settings.keep is not None:
        region = largest_components(region, settings.keep)
    if settings.fill_holes:
        region = fill_holes(region)
    if settings.fill_holes or settings.roi in ANATOMY:
        region &= labels > 0
    return region, notes if region.any() else ("the region of interest is empty",)


def _otsu_side(classes: tuple[ClassSummary, ...], labels: Array, *, bright: bool) -> list[int]:
    """The labels on one side of the split of the classes that Otsu's criterion prefers.

    So the region stays the same when an image gets one class more than the next. Means far from
    the median count by their logarithm, or a saturated speck would be a side by itself.
    """
    present = sorted((c for c in classes if c.pixels), key=lambda c: np.mean(c.mean))
    unpadded = _without_padding(present, labels)
    present = unpadded if len(unpadded) > 1 else present
    if len(present) < 2:
        return []
    means, pixels = np.array([(np.mean(c.mean), c.pixels) for c in present]).T
    share = pixels / pixels.sum()
    below = np.cumsum(share)[:-1]
    means -= means[below.searchsorted(0.5)]
    means = np.arcsinh(2 * means / (share @ np.abs(means) or 1))
    # With w the share below a split and m its moment, the sides' variance is m^2 / (w (1 - w)).
    moment = np.cumsum(share * (means - share @ means))[:-1]
    split = 1 + int(np.argmax(moment**2 / (below * (1 - below))))
    return [c.label for c in (present[split:] if bright else present[:split])]


def _without_padding(classes: list[ClassSummary], labels: Array) -> list[ClassSummary]:
    """Drop the classes that are all but constant and line the image's edge, as a frame does."""
    if len(classes) < 2:
        return classes
    # Only the least deviation, or one of 0, can be far below all others: compare with the second.
    limit = PADDING_SPREAD * sorted(max(c.sd) for c in classes)[1]
    constant = {c.label for c in classes if max(c.sd) <= limit}
    if not constant:
        return classes
    axes = range(labels.ndim)
    ends = product(axes, (slice(0, 1), slice(-1, None)))
    faces = (tuple(end if i == axis else slice(None) for i in axes) for axis, end in ends)
    rim = np.concatenate([labels[face].ravel() for face in faces])
    padding = constant & set(np.flatnonzero(np.bincount(rim) / rim.size > PADDING_RIM).tolist())
    return [c for c in classes if c.label not in padding]
