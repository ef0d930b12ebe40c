"""The lungs in chest CT: air inside the body that holds some tissue, with its vessels.

Levels and lengths are those of `trunk.py`. In Hounsfield units, air is -1000 and tissue about 0.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plic_cli.roi.airways import find_airways
from plic_cli.roi.morphology import (
    bounding_box,
    bounding_boxes,
    components,
    fill_holes,
    opened,
)
from plic_cli.roi.trunk import LEAST_SHARE, TARGET_NOISE, Trunk, body_in_slice, span
from plic_cli.types import Array

# Levels: 0 is air and 1 is soft tissue.
PLEURA = 0.6
"""Midway between lung, at about 0.2, and the chest wall: where their blurred edge truly lies."""
GROUND_GLASS = (0.45, 0.8)
"""Poorly aerated lung lies between these. So does a lung's blurred edge, but only in a thin line.
Fat, the lightest tissue, is 0.9."""
PARENCHYMA = 0.05
"""Lung averages more than this, while airways, bowel gas and the gap under an arm hold only air."""
LUMEN = 0.1
"""Thick slices raise an airway's level to this, while the tip of a lung is denser still."""
VESSEL = 0.2
"""Small vessels stand out from the lung's noise by this much."""

# Lengths, as shares of the trunk's width.
EDGE = 0.02
"""Poorly aerated lung is wider than this, and the blurred edge of a lung is not."""
VESSEL_RADIUS = 0.02
"""Notches up to this radius are vessels that enter the lung."""
VESSEL_SPACING = 0.2
"""Most squares of lung with this side hold a vessel."""
LARGEST_HOLE = 0.1
"""Enclosed tissue up to this size is a vessel or nodule; beyond it, the diaphragm or a mass."""
SMALLEST_AIR = 0.03
"""Less air than this, squared, cannot be told from a bronchus."""
AIRWAY_RADIUS = 0.055
"""No airway is wider, nor is a fold of skin."""
SURELY_LUNG = 0.25
"""No pocket of gas is this large, so such a component is lung however empty, as in emphysema."""

# Shares.
INSIDE = 0.8
"""A component is in the body when this share of it lies between pieces of body."""
VASCULAR = 0.5
"""More than this share of a lung is near a bright spot, and well under it of the room's air."""
ROUND = 0.4
"""The widest disc in an airway's cross-section covers more than this share of it."""
LUNG_SHARE = (0.02, 0.8)
"""Lungs fill between these shares of the slices that hold them."""
LEAST_LUNG = 0.1
"""Less than this share of the outline is too little to be one of the two lungs."""

# What a component of the body's air looks like in its own slice, as bits.
AIR, LUNG, TUBE = 1, 2, 4
BYTE_STEPS = 200
"""A volume's levels are kept as bytes, with this many steps from air to tissue."""


def outline_lungs(trunk: Trunk) -> tuple[Array, str | None]:
    """A stack of the lungs, and the reason if they cannot be a pair."""
    kinds, levels = np.zeros((2, *trunk.in_view.shape), np.uint8)
    body = np.zeros_like(trunk.in_view)
    for z, level in enumerate(trunk.levels()):
        body[z] = span(body_in_slice((level > PLEURA) & trunk.in_view[z], trunk))
        kinds[z] = _air_in_slice(level, trunk.in_view[z], body[z], trunk)
        levels[z] = (BYTE_STEPS * level).clip(0, 255)
    lungs = kinds & LUNG > 0
    if not lungs.any():
        return lungs, None
    box = bounding_box(kinds > 0)
    if len(lungs) > 1:
        lungs[box] = _through_slices(kinds[box], levels[box], trunk)
    for plane, in_view in zip(lungs, trunk.in_view, strict=True):
        plane[:] = _with_vessels(plane, trunk) & in_view
    return lungs, _doubt(lungs, body, trunk)


def _air_in_slice(level: Array, in_view: Array, body: Array, trunk: Trunk) -> Array:
    """The bits AIR, LUNG and TUBE for each pixel of the body's air, and 0 elsewhere."""
    low, high = GROUND_GLASS
    ground_glass = opened((level > low) & (level < high), np.maximum(trunk.window(EDGE), 3))
    air = in_view & ((level <= PLEURA) | (ground_glass & body))
    numbers, sizes = components(air, corners=False)
    # Two pixels deep, as the blur darkens tissue that borders the padding.
    rim = ~ndimage.binary_erosion(in_view, iterations=2)
    cropped = (np.bincount(numbers[rim], minlength=len(sizes)) > 0) & (sizes > 0)
    # What the rim cuts is mostly the room's air, unless the view is narrower than the chest.
    narrow = _has_vessels(cropped[numbers], level, trunk)

    kinds = np.zeros(len(sizes), np.uint8)
    for number, box in bounding_boxes(numbers):
        own = numbers[box] == number
        if narrow and cropped[number] and sizes[number] >= trunk.area(SMALLEST_AIR):
            kinds[number] = AIR | LUNG
        elif body[box][own].mean() > INSIDE:
            kinds[number] = _kind(own, level[box], cropped[number], trunk)
    return np.asarray(kinds[numbers])


def _kind(air: Array, level: Array, cropped: bool, trunk: Trunk) -> int:
    """The bits for one component of air: lung, airway or bowel gas. A fold of skin gets none.

    `cropped` says that the edge of the view cuts it.
    """
    size = air.sum()
    if size < trunk.area(SMALLEST_AIR):
        return 0 if cropped else AIR
    if not cropped and size > trunk.area(SURELY_LUNG):
        return AIR | LUNG
    depth = _distance_to_edge(air, trunk)
    narrow = depth.max() < AIRWAY_RADIUS * trunk.width
    # The inner half is clear of the blurred edge, which is much of a small component.
    inner = np.median(level[depth >= depth.max() / 2])
    if cropped:
        return AIR | LUNG if inner > PARENCHYMA and not narrow else 0
    is_round = np.pi * depth.max() ** 2 > ROUND * size * trunk.pixel.prod()
    is_tube = narrow and is_round and inner < LUMEN
    return AIR | LUNG * bool(PARENCHYMA < inner < PLEURA) | TUBE * bool(is_tube)


def _has_vessels(air: Array, level: Array, trunk: Trunk) -> bool:
    """Whether small bright spots lie all over this air. Leads and blankets are local."""
    if not air.any():
        return False
    # A narrow view hides part of the trunk, whose true width is then at least the view's.
    trunk = replace(trunk, width=max(trunk.width, np.sqrt(air.size * trunk.pixel.prod())))
    low, middle = np.percentile(level[air], (16, 50))
    # The darker half holds no vessels, so its spread is the noise, unless the scanner clipped it.
    noise = max(middle - low, min(trunk.noise, TARGET_NOISE))
    clear = air & (level < middle + VESSEL + 3 * noise)
    vessels = fill_holes(clear, trunk.area(SMALLEST_AIR)) & ~clear
    near = ndimage.maximum_filter(vessels, trunk.window(VESSEL_SPACING))
    return bool(near[air].mean() > VASCULAR)


def _through_slices(kinds: Array, levels: Array, trunk: Trunk) -> Array:
    """The air that is joined to the lungs, less the airways.

    In its own slice a bulla at the apex looks like gas, and a wet airway like lung.
    """
    air, radius = kinds > 0, AIRWAY_RADIUS * trunk.width
    cores = (_distance_to_edge(plane, trunk) > radius for plane in air)
    wide = np.array([_dilated(core, radius, trunk) for core in cores]) & air
    air &= ~find_airways(air, wide, kinds & TUBE > 0, levels)
    numbers, sizes = components(air, corners=False)
    like_lung = np.bincount(numbers[kinds & LUNG > 0], minlength=len(sizes)) * (sizes > 0)
    kept = like_lung >= max(1, LEAST_SHARE * like_lung.max())
    # A small component may be a lobe that consolidation cuts off. It is kept if most of it is well
    # aerated, unlike stool, and most of it is denser than air, unlike bowel gas.
    aerated = wide & (levels < BYTE_STEPS * GROUND_GLASS[0])
    kept |= np.minimum(like_lung, np.bincount(numbers[aerated], minlength=len(sizes))) > sizes / 2
    return np.asarray(kept[numbers])


def _with_vessels(lungs: Array, trunk: Trunk) -> Array:
    """Take in vessels by a morphological closing, of each component alone so that no two join."""
    radius, closed = VESSEL_RADIUS * trunk.width, lungs.copy()
    numbers, sizes = components(lungs, corners=False)
    for number, box in bounding_boxes(numbers, int(radius) + 2):
        if sizes[number] >= trunk.area(SMALLEST_AIR):
            whole = ~_dilated(~_dilated(numbers[box] == number, radius, trunk), radius, trunk)
            closed[box] |= fill_holes(whole, trunk.area(LARGEST_HOLE))
    return closed


def _distance_to_edge(region: Array, trunk: Trunk) -> Array:
    return np.asarray(ndimage.distance_transform_edt(np.pad(region, 1), trunk.pixel)[1:-1, 1:-1])


def _dilated(region: Array, radius: float, trunk: Trunk) -> Array:
    if not region.any():
        return region
    return np.asarray(ndimage.distance_transform_edt(~region, trunk.pixel) <= radius)


def _doubt(lungs: Array, body: Array, trunk: Trunk) -> str | None:
    """Why this outline cannot be a pair of lungs in this body."""
    held = lungs.any(axis=(1, 2))
    projection, section = lungs.sum(axis=0), (body[held] | lungs[held]).sum(axis=0)
    share = projection.sum() / max(section.sum(), 1)
    if not LUNG_SHARE[0] < share < LUNG_SHARE[1]:
        return f"it fills {share:.0%} of the body"
    sizes = np.sort(components(lungs)[1])[::-1]
    # The diaphragm or a fissure may cut each lung in two, which makes four components.
    if sizes[:4].sum() < (1 - LEAST_LUNG) * sizes.sum():
        return f"it is scattered over {len(sizes) - 1} pieces"
    # A trunk is widest from side to side, so its principal axis runs from one lung to the other.
    points = np.argwhere(section) * trunk.pixel
    weights = section[section > 0]
    points -= np.average(points, axis=0, weights=weights)
    across = np.linalg.eigh((points.T * weights) @ points)[1][:, -1]
    one_side = np.average(points @ across > 0, weights=projection[section > 0])
    if not LEAST_LUNG < one_side < 1 - LEAST_LUNG:
        return "it lies on one side of the body"
    return None
