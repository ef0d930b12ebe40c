"""From labels to one region of interest."""

import numpy as np

from plic_cli.roi.morphology import fill_holes, largest_parts
from plic_cli.settings import ANATOMY, Settings
from plic_cli.types import Array, ClassSummary, Image


def region_of_interest(
    image: Image, labels: Array, classes: tuple[ClassSummary, ...], settings: Settings
) -> tuple[Array, tuple[str, ...]]:
    """The valid pixels that --roi, --keep and --fill-holes pick, and what deserves a look."""
    notes: tuple[str, ...] = ()
    if settings.roi in ANATOMY:
        from plic_cli.roi.anatomy import outline

        region, notes = outline(image, settings.roi)
    else:
        region = np.zeros(labels.shape, bool)
        for label in settings.roi_labels or _one_side(classes, bright=settings.roi == "bright"):
            region |= labels == label
    if settings.keep is not None:
        region = largest_parts(region, settings.keep)
    if settings.fill_holes:
        region = fill_holes(region)
    region &= labels > 0
    return region, notes if region.any() else ("the region of interest is empty",)


def _one_side(classes: tuple[ClassSummary, ...], *, bright: bool) -> list[int]:
    """Split the classes in two where the variance between the sides is greatest, as Otsu does.

    So the region stays the same when an image gets one class more than the next.
    """
    present = sorted(
        (np.mean(each.mean), each.pixels, each.label) for each in classes if each.pixels
    )
    if len(present) < 2:
        return []
    means, pixels, labels = map(np.array, zip(*present, strict=True))
    share = pixels / pixels.sum()
    below = np.cumsum(share)[:-1]
    moment = np.cumsum(share * (means - share @ means))[:-1]
    split = 1 + int(np.argmax(moment**2 / (below * (1 - below))))
    return [int(label) for label in (labels[split:] if bright else labels[:split])]
