"""Find what a scanner, a resampler or a viewer put around a slice without declaring it."""

import numpy as np
from scipy import ndimage

from plic_cli.roi.morphology import between, fill_holes, opened
from plic_cli.types import Array

STRAY = 0.003
"""A drawn edge keeps this close to its circle or rectangle, as a share of its size. Skin does not.
The pixel grid adds a third of a pixel."""
PATCH = 5
"""The side of the square in a corner from which the padding's level and noise are read."""
SPREAD = 7
"""Median deviations, about 5 standard ones, within which noisy padding stays."""
RINGING = 0.04
"""JPEG disturbs a flat margin by about this share of the picture's range."""
FLAT = 0.25
"""Padding varies by less than this share of the picture's range."""
SMALLEST_FIELD = 0.1
"""A disc under this share of the picture is a bone or a bubble."""
SOLID = 0.9
"""The rest of a field may have the padding's level by chance, or be clipped to it."""
LAYERS = 3
"""A viewer's margin may lie around a resampler's fill, and that around a scanner's."""


def field_of_view(grey: Array, valid: Array, pixel: Array) -> Array:
    """The valid pixels of a slice that are not padding.

    Padding may be darker than air, as dense as tissue, or white. Its level is that of a corner,
    and unlike the air around a body it leaves a disc or a rectangle, however turned.
    """
    field = valid
    for _ in range(LAYERS):
        for level, noise in _corner_levels(grey, field):
            rest = field & (abs(grey - level) > SPREAD * noise)
            if not rest.any() and not noise:
                return rest
            if (inner := _drawn_field(rest, field, pixel)) is not None:
                field = inner
                break
        else:
            break
    return field


def _corner_levels(grey: Array, field: Array) -> list[tuple[float, float]]:
    """Guesses at the padding's level and median deviation: exact, noisy or compressed."""
    rows = np.flatnonzero(field.any(axis=1))
    if not rows.size:
        return []
    exact: list[tuple[float, float]] = []
    noisy: list[tuple[float, float]] = []
    for ends in (field[rows].argmax(axis=1), field.shape[1] - 1 - field[rows, ::-1].argmax(axis=1)):
        for at in {f(rows + sign * ends) for f in (np.argmin, np.argmax) for sign in (1, -1)}:
            near = tuple(slice(max(0, i - PATCH), i + PATCH) for i in (rows[at], ends[at]))
            patch = grey[near][field[near]]
            middle = float(np.median(patch))
            if np.count_nonzero(patch == grey[rows[at], ends[at]]) >= PATCH:
                exact.append((float(grey[rows[at], ends[at]]), 0.0))
            noise = float(np.median(abs(patch - middle)))
            if not any(abs(middle - level) <= 2 * spread for level, spread in noisy):
                noisy.append((middle, noise))
    whole = float(np.ptp(np.percentile(grey[field][::7], (1, 99))))
    compressed = [(level, RINGING * whole / SPREAD) for level, _ in exact]
    guesses = dict.fromkeys(exact + noisy + compressed)
    # A corner that holds an edge, such as the table's, is not flat enough to be padding.
    return [(level, noise) for level, noise in guesses if SPREAD * noise <= FLAT * whole]


def _drawn_field(rest: Array, field: Array, pixel: Array) -> Array | None:
    """What `rest` spans, if that is a disc or a rectangle with no padding inside."""
    # Opened, so that noise and lettering in the padding span nothing.
    solid = opened(fill_holes(rest, PATCH**2), 3)
    inner = between(solid, 0) & between(solid, 1) & field
    size = np.count_nonzero(inner)
    if size < SMALLEST_FIELD * field.size or np.count_nonzero(inner & solid) < SOLID * size:
        return None
    points = np.argwhere(inner & ndimage.maximum_filter(field & ~inner, 3)) * pixel
    if len(points) < PATCH**2:
        return None
    stray = pixel.max() / 3 + STRAY * np.sqrt(size * pixel.prod())
    if min(_off_circle(points), _off_rectangle(points)) > stray:
        return None
    # Resampling smears the padding into the pixels beside it.
    return np.asarray(field & ndimage.minimum_filter(inner | ~field, 3))


def _off_circle(points: Array) -> float:
    """Fit |p|^2 = 2 p.centre + constant by least squares. Any arc of the circle will do."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:2]
    radii = np.linalg.norm(points - centre, axis=1)
    return float(abs(radii - np.median(radii)).mean())


def _off_rectangle(points: Array) -> float:
    """The mean distance to the sides of the bounding rectangle, at the turn that suits it best."""
    turns = np.exp(1j * np.radians(np.arange(0, 90, 0.25)))
    turned = np.outer(turns, points[:: 1 + len(points) // 200] @ (1, 1j))
    sides = np.stack([turned.real, turned.imag, -turned.real, -turned.imag])
    inset = sides - sides.min(axis=-1, keepdims=True)
    # Pixels of a slanting edge lie up to one pixel inside it.
    return float(inset.min(axis=0).mean(axis=-1).min()) / 2
