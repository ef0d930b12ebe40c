"""A patient in CT: the axial slices, the levels of air and soft tissue, and the trunk's size.

Levels are shares of the way from air to soft tissue, and lengths are shares of the trunk's width,
so nothing built on this needs Hounsfield units or a pixel size.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from plic_cli.roi.morphology import between, fill_holes, large_components, opened
from plic_cli.roi.padding import field_of_view
from plic_cli.types import Array, Image

BLUR = 0.003
"""The deviation of the least blur, as a length: enough for the noise of a sharp reconstruction
kernel, and less than the thinnest chest wall. For scale, an adult's trunk is about 250 mm wide,
taken as the square root of its cross-section."""
TARGET_NOISE = 0.035
"""A noisier scan is blurred until the deviation of its noise is down to this level."""
THINNEST_BODY = 0.02
"""A length. Table shells, blankets and leads are thinner, and would enclose air that is not the
body's."""
LEAST_SHARE = 0.05
"""A component under this share of the largest one's size is dropped."""
SAMPLED_SLICES = 16
"""Levels and sizes are read from about this many slices."""


@dataclass(frozen=True)
class Trunk:
    """What holds for all slices of a scan. Stacks have the slices first; a picture is one slice."""

    axis: int | None
    """The image's axis from head to foot, if it is a volume."""
    values: Array
    in_view: Array
    """The stack's pixels that are valid and not padding."""
    air: float
    tissue: float
    """The values of air and of soft tissue, which are levels 0 and 1."""
    noise: float
    """Its deviation as a level, estimated as if it were white."""
    width: float
    """In units of the pixel's shorter side."""
    pixel: Array
    """The pixel's two sides, in the same units."""
    centre: Array
    """The body's centroid, as an index of the image."""

    def area(self, length: float) -> float:
        """The pixels in a square whose side is this share of the trunk's width."""
        return float((length * self.width) ** 2 / self.pixel.prod())

    def extent(self, length: float) -> Array:
        """The pixels that this share of the trunk's width spans along each axis."""
        return length * self.width / self.pixel

    def window(self, length: float) -> Array:
        """The odd sides of a box of about this length."""
        return _odd(self.extent(length))

    def levels(self) -> Iterator[Array]:
        """Each slice's levels, blurred against noise. What is out of view reads as air."""
        # A Gaussian of deviation s divides white noise by 2 s sqrt(pi).
        blur = np.maximum(self.extent(BLUR), self.noise / TARGET_NOISE / (2 * np.sqrt(np.pi)))
        for plane, in_view in zip(self.values, self.in_view, strict=True):
            level = (_grey(plane, in_view) - self.air) / (self.tissue - self.air)
            # Clipped, so that bone does not bleed into its surroundings.
            level = np.where(in_view, level.clip(-0.5, 1.25 + self.noise), 0).astype(np.float32)
            yield ndimage.gaussian_filter(level, blur)

    def in_image_axes(self, stack: Array) -> Array:
        """Put a stack's axes back in the image's order."""
        return np.ascontiguousarray(
            stack[0] if self.axis is None else np.moveaxis(stack, 0, self.axis)
        )


def find_trunk(image: Image) -> Trunk | None:
    """Survey an axial slice, or a volume with its axes in any order. None if it has one level."""
    valid = np.broadcast_to(True if image.valid is None else image.valid, image.shape)
    spacing = np.array(image.spacing or (1.0,) * valid.ndim)
    if valid.ndim == 2:
        axis, values, valid = None, image.values[None], valid[None]
    else:
        axis = _body_axis(image.values, valid)
        values, valid = np.moveaxis(image.values, axis, 0), np.moveaxis(valid, axis, 0)
        spacing = np.delete(spacing, axis)
    pixel = spacing / spacing.min()
    in_view = np.empty(valid.shape, bool)
    for z, plane in enumerate(values):
        usable = valid[z] & np.isfinite(plane).all(axis=-1)
        in_view[z] = field_of_view(_grey(plane, usable), usable, pixel)

    filled = np.flatnonzero(in_view.any(axis=(1, 2)))
    if not filled.size:
        return None
    sampled = filled[:: max(1, len(filled) // SAMPLED_SLICES)]
    inside = in_view[sampled]
    grey = _grey(values[sampled], inside)
    smoothed = ndimage.uniform_filter(grey, (1, 3, 3))
    interior = ndimage.minimum_filter(inside, (1, 3, 3))
    if not interior.any() or (threshold := _air_threshold(smoothed[interior])) is None:
        return None
    bodies = [_rough_body(plane) for plane in interior & (smoothed > threshold)]
    tissue_mask = np.array(bodies)
    # Lung is below the threshold too, so air is a low percentile there and not the median.
    air = np.percentile(smoothed[interior & (smoothed <= threshold)], 20)
    tissue = np.median(smoothed[tissue_mask])
    # White noise of deviation s differs from the mean of 3 x 3 pixels by a median of 0.64 s.
    noise = np.median(abs(grey - smoothed)[tissue_mask]) / 0.64 / (tissue - air)
    spans = np.array([span(body) for body in bodies])
    width = np.sqrt(spans.sum() / spans.any(axis=(1, 2)).sum() * pixel.prod())
    centre = np.array(ndimage.center_of_mass(spans.sum(axis=0)))
    if axis is not None:
        centre = np.insert(centre, axis, filled.mean())
    levels = float(air), float(tissue), float(noise)
    return Trunk(axis, values, in_view, *levels, float(width), pixel, centre)


def body_in_slice(dense: Array, trunk: Trunk) -> Array:
    """A slice's dense pixels, without what is too thin or too small to be the body."""
    return large_components(opened(dense, trunk.window(THINNEST_BODY)), LEAST_SHARE)


def span(body: Array) -> Array:
    """The body and what lies between its pieces, since a narrow view cuts the chest wall open."""
    return np.asarray(between(body, 0) | between(body, 1))


def _grey(values: Array, valid: Array) -> Array:
    return np.asarray(np.where(valid[..., None], values, 0).mean(axis=-1, dtype=np.float64))


def _odd(sides: Array) -> Array:
    return np.asarray(2 * (sides // 2).astype(int) + 1)


def _air_threshold(sample: Array) -> float | None:
    """Otsu's threshold between air and tissue, or None if the sample is all but constant."""
    # The body may fill little of the frame, and metal must not shift the threshold.
    low, high = np.percentile(sample, (1, 99.8))
    if low == high:
        return None
    threshold = low + threshold_otsu(sample.clip(low, high) - low)  # type: ignore[no-untyped-call]
    return float(threshold)


def _rough_body(dense: Array) -> Array:
    """As `body_in_slice`, before the trunk's width is known: the dense area stands in for it."""
    thick = opened(dense, _odd(2 * THINNEST_BODY * np.sqrt(fill_holes(dense).sum())))
    return large_components(thick if thick.any() else dense, LEAST_SHARE)


def _body_axis(values: Array, valid: Array) -> int:
    """The axis from head to foot. The body changes least along it, and so projects sharply."""
    grid = tuple(slice(None, None, max(1, side // 128)) for side in valid.shape)
    usable = valid[grid] & np.isfinite(values[grid]).all(axis=-1)
    if not usable.any():
        return 0
    grey = _grey(values[grid], usable)
    dense = usable & (grey > grey[usable].mean())
    return int(np.argmax([dense.mean(axis).var() for axis in range(3)]))
