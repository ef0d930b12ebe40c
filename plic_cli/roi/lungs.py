"""The lungs in chest CT: air inside the body that holds some tissue, with its vessels.

Levels and lengths are those of `trunk.py`. In Hounsfield units, air is -1000 and tissue about 0.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from plic_cli.roi.airways import find_airways
from plic_cli.roi.morphology import (
    bounding_box,
    connected_parts,
    fill_holes,
    opened,
    widened,
)
from plic_cli.roi.trunk import MINOR, QUIET, Trunk, body_in_slice, span
from plic_cli.types import Array

# Levels.
PLEURA = 0.6
"""Midway between lung, at about 0.2, and the chest wall: where their blurred edge truly lies."""
HAZE = (0.45, 0.8)
"""Only poorly aerated lung stays between these over any width. Fat, the lightest tissue, is 0.9."""
PARENCHYMA = 0.05
"""Lung averages more than this, while airways, bowel gas and the gap under an arm hold only air."""
LUMEN = 0.1
"""Thick slices raise an airway's level to this, while the tip of a lung is denser still."""
VESSEL = 0.2
"""Small vessels stand out from the lung's noise by this much."""

# Lengths.
EDGE = 0.02
"""Haze is wider than this, and the blurred edge of a lung is not."""
VESSEL_RADIUS = 0.02
"""Notches up to this radius are vessels that enter the lung."""
VESSEL_SPACING = 0.2
"""Most squares of lung with this side hold a vessel."""
LARGEST_HOLE = 0.1
"""Enclosed tissue up to this size is a vessel or nodule; beyond it, the diaphragm or a mass."""
SMALLEST_PART = 0.03
"""Less air than this, squared, cannot be told from a bronchus."""
AIRWAY_RADIUS = 0.055
"""No airway is wider, nor is a fold of skin."""
SURELY_LUNG = 0.25
"""No pocket of gas is this large, so such a part is lung however empty, as in emphysema."""

# Shares.
INSIDE = 0.8
"""A part is in the body when this share of it lies between pieces of body."""
VASCULAR = 0.5
"""More than this share of a lung is near a vessel, and well under it of a room near a spot."""
ROUND = 0.4
"""The widest disc in an airway's cross-section covers more than this share of it."""
FILLS = (0.02, 0.8)
"""Lungs fill between these shares of the slices that hold them."""
STRAY = 0.1
"""A smaller share of the outline makes no lung."""

# What a part of the body's air looks like in its own slice, as bits.
AIR, LUNG, TUBE = 1, 2, 4
STEPS = 200
"""A volume's levels are kept as bytes, with this many steps from air to tissue."""


def outline_lungs(trunk: Trunk) -> tuple[Array, str | None]:
    """A stack of the lungs, and the reason if they cannot be a pair."""
    kinds, levels = np.zeros((2, *trunk.seen.shape), np.uint8)
    body = np.zeros_like(trunk.seen)
    for z, level in enumerate(trunk.levels()):
        body[z] = span(body_in_slice((level > PLEURA) & trunk.seen[z], trunk))
        kinds[z] = _air_in_slice(level, trunk.seen[z], body[z], trunk)
        levels[z] = (STEPS * level).clip(0, 255)
    lungs = kinds & LUNG > 0
    if not lungs.any():
        return lungs, None
    box = bounding_box(kinds > 0)
    if len(lungs) > 1:
        lungs[box] = _through_slices(kinds[box], levels[box], trunk)
    for plane, seen in zip(lungs, trunk.seen, strict=True):
        plane[:] = _with_vessels(plane, trunk) & seen
    return lungs, _doubt(lungs, body, trunk)


def _air_in_slice(level: Array, seen: Array, body: Array, trunk: Trunk) -> Array:
    """The body's air, with each part's kind."""
    haze = opened((level > HAZE[0]) & (level < HAZE[1]), np.maximum(trunk.window(EDGE), 3))
    air = seen & ((level <= PLEURA) | (haze & body))
    parts, sizes = connected_parts(air, corners=False)
    # Two pixels deep, as the blur darkens tissue that borders the padding.
    rim = ~ndimage.binary_erosion(seen, iterations=2)
    cropped = (np.bincount(parts[rim], minlength=len(sizes)) > 0) & (sizes > 0)
    # What the rim cuts is mostly the room's air, unless the view is narrower than the chest.
    narrow = _has_vessels(cropped[parts], level, trunk)

    kinds = np.zeros(len(sizes), np.uint8)
    for part, box in enumerate(ndimage.find_objects(parts), start=1):
        own = parts[box] == part
        if narrow and cropped[part] and sizes[part] >= trunk.area(SMALLEST_PART):
            kinds[part] = AIR | LUNG
        elif body[box][own].mean() > INSIDE:
            kinds[part] = _kind(own, level[box], cropped[part], trunk)
    return np.asarray(kinds[parts])


def _kind(air: Array, level: Array, cropped: bool, trunk: Trunk) -> int:
    """Tell lung from the body's other air: airways, bowel gas and, as 0, folds of skin."""
    size = air.sum()
    if size < trunk.area(SMALLEST_PART):
        return 0 if cropped else AIR
    if not cropped and size > trunk.area(SURELY_LUNG):
        return AIR | LUNG
    depth = _depth(air, trunk)
    narrow = depth.max() < AIRWAY_RADIUS * trunk.width
    # The inner half is clear of the blurred edge, which is much of a small part.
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
    # If the view is narrow, the trunk is wider than it.
    trunk = replace(trunk, width=max(trunk.width, np.sqrt(air.size * trunk.pixel.prod())))
    low, middle = np.percentile(level[air], (16, 50))
    # The darker half holds no vessels, so its spread is the noise, unless the scanner clipped it.
    noise = max(middle - low, min(trunk.noise, QUIET))
    clear = air & (level < middle + VESSEL + 3 * noise)
    vessels = fill_holes(clear, trunk.area(SMALLEST_PART)) & ~clear
    near = ndimage.maximum_filter(vessels, trunk.window(VESSEL_SPACING))
    return bool(near[air].mean() > VASCULAR)


def _through_slices(kinds: Array, levels: Array, trunk: Trunk) -> Array:
    """The air that is joined to the lungs, less the airways.

    In its own slice a bulla at the apex looks like gas, and a wet airway like lung.
    """
    air, radius = kinds > 0, AIRWAY_RADIUS * trunk.width
    bulk = np.array([_grown(_depth(plane, trunk) > radius, radius, trunk) for plane in air]) & air
    air &= ~find_airways(air, bulk, kinds & TUBE > 0, levels)
    parts, sizes = connected_parts(air, corners=False)
    like_lung = np.bincount(parts[kinds & LUNG > 0], minlength=len(sizes)) * (sizes > 0)
    kept = like_lung >= max(1, MINOR * like_lung.max())
    # Consolidation may cut a lobe off. Unlike stool it is well aerated, and unlike gas not empty.
    aerated = np.bincount(parts[bulk & (levels < STEPS * HAZE[0])], minlength=len(sizes))
    return np.asarray((kept | (np.minimum(like_lung, aerated) > sizes / 2) & (sizes > 0))[parts])


def _with_vessels(lungs: Array, trunk: Trunk) -> Array:
    """Close a slice's parts one at a time, so that closing never bridges the two lungs."""
    radius, closed = VESSEL_RADIUS * trunk.width, lungs.copy()
    parts, sizes = connected_parts(lungs, corners=False)
    for part, tight in enumerate(ndimage.find_objects(parts), start=1):
        if sizes[part] >= trunk.area(SMALLEST_PART):
            box = widened(tight, int(radius) + 2)
            whole = ~_grown(~_grown(parts[box] == part, radius, trunk), radius, trunk)
            closed[box] |= fill_holes(whole, trunk.area(LARGEST_HOLE))
    return closed


def _depth(region: Array, trunk: Trunk) -> Array:
    return np.asarray(ndimage.distance_transform_edt(np.pad(region, 1), trunk.pixel)[1:-1, 1:-1])


def _grown(region: Array, radius: float, trunk: Trunk) -> Array:
    if not region.any():
        return region
    return np.asarray(ndimage.distance_transform_edt(~region, trunk.pixel) <= radius)


def _doubt(lungs: Array, body: Array, trunk: Trunk) -> str | None:
    """Why this outline cannot be a pair of lungs in this body."""
    held = lungs.any(axis=(1, 2))
    shadow, flesh = lungs.sum(axis=0), (body[held] | lungs[held]).sum(axis=0)
    share = shadow.sum() / max(flesh.sum(), 1)
    if not FILLS[0] < share < FILLS[1]:
        return f"it fills {share:.0%} of the body"
    sizes = np.sort(connected_parts(lungs)[1])[::-1]
    # The diaphragm or a fissure may cut each lung in two.
    if sizes[:4].sum() < (1 - STRAY) * sizes.sum():
        return f"it is scattered over {len(sizes) - 1} pieces"
    # A trunk is widest from side to side.
    points = np.argwhere(flesh) * trunk.pixel
    weights = flesh[flesh > 0]
    points -= np.average(points, axis=0, weights=weights)
    across = np.linalg.eigh((points.T * weights) @ points)[1][:, -1]
    one_side = np.average(points @ across > 0, weights=shadow[flesh > 0])
    if not STRAY < one_side < 1 - STRAY:
        return "it lies on one side of the body"
    return None
