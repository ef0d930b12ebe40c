"""The lungs in chest CT: air inside the body that holds some tissue, with its vessels.

Levels are shares of the way from air to soft tissue, and lengths are shares of the trunk's width,
so the recipe needs neither Hounsfield units nor a pixel size.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from plic_cli.roi.morphology import between, connected_parts, fill_holes, large_parts
from plic_cli.roi.padding import field_of_view
from plic_cli.types import Array, ClassSummary, Image

# Levels. In Hounsfield units, air is -1000 and soft tissue about 0.
PLEURA = 0.6
"""Midway between lung, at about 0.2, and the chest wall: where their blurred edge truly lies."""
PARENCHYMA = 0.05
"""Lung averages more than this, while airways, bowel gas and the gap under an arm hold only air."""
VESSEL = 0.1
"""Small vessels stand out from the lung's noise by this much."""

# Lengths. An adult's trunk is about 250 mm wide, taken as the root of its cross-section.
BLUR = 0.003
"""Enough to quiet a sharp kernel's noise, and less than the thinnest chest wall."""
THINNEST_BODY = 0.02
"""Table shells, blankets and leads are thinner, and would fence in air that is not lung."""
VESSEL_RADIUS = 0.02
"""Notches up to this radius are vessels that enter the lung."""
VESSEL_SPACING = 0.2
"""Most squares of lung with this side hold a vessel."""
LARGEST_HOLE = 0.1
"""Enclosed tissue up to this size is a vessel or nodule; beyond it, the diaphragm or a mass."""
SMALLEST_PART = 0.03
"""Less air than this, squared, cannot be told from a bronchus."""
SHALLOW = 0.05
"""Air that is open to the outside and no deeper than this is a fold of skin, not a cropped lung."""
SURELY_LUNG = 0.25
"""No airway is this large, so such a part is lung however empty, as in emphysema."""

INSIDE = 0.8
"""A part is in the body when this share of it lies between pieces of body."""
VASCULAR = 0.65
"""More than this share of a lung is near a vessel, and well under it of a room near a spot."""
MINOR = 0.05
"""A piece of body, or of lung in a volume, under this share of the largest one is a stray."""
SAMPLED_SIDE = 128
"""Levels and sizes are read from about this many pixels along each axis."""


@dataclass(frozen=True)
class _Chest:
    """What holds for all slices of a scan."""

    air: float
    tissue: float
    width: float
    """The trunk's, in units of the pixel's shorter side."""
    pixel: Array
    """The pixel's two sides, in the same units."""
    field: Array
    """The pixels of a slice that are not padding."""

    def area(self, length: float) -> float:
        """The pixels in a square whose side is this share of the trunk's width."""
        return float((length * self.width) ** 2 / self.pixel.prod())

    def extent(self, length: float) -> Array:
        """The pixels that this share of the trunk's width spans along each axis."""
        return length * self.width / self.pixel


def outline_lungs(image: Image, labels: Array, classes: tuple[ClassSummary, ...]) -> Array:
    """Booleans of the labels' shape. A volume may have its axes in any order."""
    values, spacing = image.values, np.array(image.spacing or (1.0,) * labels.ndim)
    lungs = np.zeros(labels.shape, bool)
    if labels.ndim == 2:
        values, labels, slices = values[None], labels[None], lungs[None]
    else:
        axis = _body_axis(values, labels)
        values, labels, slices = (np.moveaxis(each, axis, 0) for each in (values, labels, lungs))
        spacing = np.delete(spacing, axis)
    chest = _survey(values, labels, classes, spacing / spacing.min())
    if chest is None:
        return lungs
    for plane, its_labels, found in zip(values, labels, slices, strict=True):
        level = (plane.mean(axis=-1, dtype=np.float64) - chest.air) / (chest.tissue - chest.air)
        seen = chest.field & (its_labels > 0)
        found[:] = _lungs_in_slice(np.where(seen, level, 0).astype(np.float32), seen, chest)
    # In one slice, a lung's tip may be any size. In a volume it is joined to the rest.
    return large_parts(lungs, MINOR) if len(slices) > 1 else lungs


def _grid(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(None, None, max(1, side // SAMPLED_SIDE)) for side in shape)


def _sample(values: Array, labels: Array) -> tuple[Array, Array]:
    """Grey values and labels on a coarse grid."""
    grid = _grid(labels.shape)
    coarse = labels[grid]
    return np.where(coarse[..., None] > 0, values[grid], 0).mean(-1, dtype=np.float64), coarse


def _body_axis(values: Array, labels: Array) -> int:
    """The axis from head to foot: seen along it, the body casts the sharpest shadow."""
    grey, labels = _sample(values, labels)
    dense = (labels > 0) & (grey > np.median(grey[labels > 0]))
    return int(np.argmax([dense.mean(axis).var() for axis in range(3)]))


def _survey(
    values: Array, labels: Array, classes: tuple[ClassSummary, ...], pixel: Array
) -> _Chest | None:
    """Find the levels of air and tissue, and the trunk's size. None if there are no two levels."""
    grey, coarse = _sample(values, labels)
    # A scanner's padding lies outside its circle, whether or not it has a class of its own.
    rows, columns = (np.linspace(-1, 1, side) for side in coarse.shape[1:])
    circle = np.hypot(rows[:, None], columns) < 0.95
    field = field_of_view(values, labels, classes, pixel)
    seen = (coarse > 0) & field[_grid(field.shape)]
    if not (seen & circle).any():
        return None
    # Clipped, so that metal does not draw the cut to itself.
    sample = np.clip(grey[seen & circle], *np.percentile(grey[seen & circle], (1, 99)))
    least = sample.min()
    cut = least + threshold_otsu(sample - least)  # type: ignore[no-untyped-call]
    if not (sample > cut).any():
        return None
    # Lung shares the dark side with air, which is its lower part.
    air, tissue = np.percentile(sample[sample <= cut], 20), np.median(sample[sample > cut])
    trunk = np.mean([_span(plane).mean() for plane in (grey > cut) & seen])
    width = np.sqrt(trunk * field.size * pixel.prod())
    return _Chest(float(air), float(tissue), float(width), pixel, field)


def _lungs_in_slice(level: Array, seen: Array, chest: _Chest) -> Array:
    # Clipped, so that neither padding nor bone bleeds into its surroundings.
    blurred = ndimage.gaussian_filter(np.clip(level, -0.25, 1.25), chest.extent(BLUR))
    dense = (blurred > PLEURA) & seen
    trunk = _span(_body(dense, chest))
    parts, sizes = connected_parts(seen & ~dense, corners=False)
    # Two pixels deep, as the blur darkens tissue that borders the padding.
    rim = ~ndimage.binary_erosion(seen, iterations=2)
    cropped = (np.bincount(parts[rim], minlength=len(sizes)) > 0) & (sizes > 0)
    # What the rim cuts is mostly the room's air, unless the view is narrower than the chest.
    narrow = _has_vessels(cropped[parts], blurred, chest)

    lungs = np.zeros(level.shape, bool)
    margin = int(chest.extent(VESSEL_RADIUS).max()) + 2
    for part, box in enumerate(ndimage.find_objects(parts), start=1):
        if sizes[part] < chest.area(SMALLEST_PART):
            continue
        box = tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)
        air = parts[box] == part
        if (narrow and cropped[part]) or (
            trunk[box][air].mean() > INSIDE and _is_lung(air, blurred[box], cropped[part], chest)
        ):
            # One part at a time, so that closing never bridges the two lungs.
            lungs[box] |= fill_holes(_close(air, chest), chest.area(LARGEST_HOLE))
    return lungs & seen


def _body(dense: Array, chest: _Chest) -> Array:
    """What is dense, thick and large."""
    window = 2 * (chest.extent(THINNEST_BODY) // 2).astype(int) + 1
    thick = ndimage.maximum_filter(ndimage.minimum_filter(dense, window), window)
    return large_parts(thick, MINOR)


def _span(body: Array) -> Array:
    """The body and what lies between its pieces, as a narrow field of view cuts the chest wall."""
    return np.asarray(between(body, 0) | between(body, 1))


def _is_lung(air: Array, level: Array, cropped: bool, chest: _Chest) -> bool:
    """Tell lung from the body's other air: airways, bowel gas and folds of skin."""
    if not cropped and air.sum() > chest.area(SURELY_LUNG):
        return True
    depth = ndimage.distance_transform_edt(np.pad(air, 1), chest.pixel)[1:-1, 1:-1]
    if cropped and depth.max() < SHALLOW * chest.width:
        return False
    # The inner half is clear of the blurred edge, which is much of a small part.
    return bool(np.median(level[depth >= depth.max() / 2]) > PARENCHYMA)


def _has_vessels(air: Array, level: Array, chest: _Chest) -> bool:
    """Whether small bright spots lie all over this air. Leads and blankets are local."""
    if not air.any():
        return False
    low, middle = np.percentile(level[air], (16, 50))
    # The darker half holds no vessels, so its spread is the noise.
    clear = air & (level < middle + VESSEL + 3 * (middle - low))
    vessels = fill_holes(clear, chest.area(SMALLEST_PART)) & ~clear
    near = ndimage.maximum_filter(vessels, 1 + chest.extent(VESSEL_SPACING).astype(int))
    return bool(near[air].mean() > VASCULAR)


def _close(region: Array, chest: _Chest) -> Array:
    radius = VESSEL_RADIUS * chest.width
    grown = ndimage.distance_transform_edt(~region, chest.pixel) <= radius
    return np.asarray(ndimage.distance_transform_edt(grown, chest.pixel) > radius)
