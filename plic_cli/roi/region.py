"""From labels to one region of interest."""

from itertools import product

import numpy as np

from plic_cli.model.grid import looked_up
from plic_cli.model.vast import Vast
from plic_cli.roi.morphology import fill_holes, largest_parts
from plic_cli.settings import ANATOMY, Settings
from plic_cli.types import Array, ClassSummary, Image

PADDING_SPREAD = 0.05
"""Of the quietest other class's deviation."""
PADDING_RIM = 0.25
"""Of the outermost pixels. Saturated objects have one value too, but lie within the image."""


def region_of_interest(
    image: Image | Vast, labels: Array, classes: tuple[ClassSummary, ...], settings: Settings
) -> tuple[Array, tuple[str, ...]]:
    """The valid pixels that --roi, --keep and --fill-holes pick, and what deserves a look."""
    notes: tuple[str, ...] = ()
    if settings.roi in ANATOMY:
        from plic_cli.roi.anatomy import outline

        assert isinstance(image, Image)
        region, notes = outline(image, settings.roi)
    else:
        chosen = settings.roi_labels or _one_side(classes, labels, bright=settings.roi == "bright")
        region = looked_up(np.isin(np.arange(np.iinfo(np.uint16).max + 1), chosen), labels)
    if settings.keep is not None:
        region = largest_parts(region, settings.keep)
    if settings.fill_holes:
        region = fill_holes(region)
    if settings.fill_holes or settings.roi in ANATOMY:
        region &= labels > 0
    return region, notes if region.any() else ("the region of interest is empty",)


def _one_side(classes: tuple[ClassSummary, ...], labels: Array, *, bright: bool) -> list[int]:
    """Split the classes in two where the variance between the sides is greatest, as Otsu does.

    So the region stays the same when an image gets one class more than the next. Levels far from
    the usual one count by their logarithm, or a saturated speck would be a side by itself.
    """
    present = sorted((c for c in classes if c.pixels), key=lambda c: np.mean(c.mean))
    varied = [c for c in present if not _is_padding(c, present, labels)]
    present = varied if len(varied) > 1 else present
    if len(present) < 2:
        return []
    means, pixels = np.array([(np.mean(c.mean), c.pixels) for c in present]).T
    share = pixels / pixels.sum()
    below = np.cumsum(share)[:-1]
    means -= means[below.searchsorted(0.5)]
    means = np.arcsinh(2 * means / (share @ np.abs(means) or 1))
    moment = np.cumsum(share * (means - share @ means))[:-1]
    split = 1 + int(np.argmax(moment**2 / (below * (1 - below))))
    return [c.label for c in (present[split:] if bright else present[:split])]


def _is_padding(own: ClassSummary, classes: list[ClassSummary], labels: Array) -> bool:
    """Whether a class has all but one value, and lines the image's edge as a frame does."""
    if max(own.sd) > PADDING_SPREAD * min((max(c.sd) for c in classes if c is not own), default=0):
        return False
    axes = range(labels.ndim)
    ends = product(axes, (slice(0, 1), slice(-1, None)))
    faces = (tuple(end if i == axis else slice(None) for i in axes) for axis, end in ends)
    rim = np.concatenate([labels[face].ravel() for face in faces])
    return bool(np.mean(rim == own.label) > PADDING_RIM)
