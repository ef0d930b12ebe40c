"""Find what a scanner, a resampler or a viewer put around a slice without declaring it."""

import numpy as np
from scipy import ndimage

from plic_cli.roi.morphology import between, fill_holes, opened
from plic_cli.types import Array

EDGE_TOLERANCE = 0.003
"""The edge of a field of view keeps this close to a circle or rectangle, as a share of its size,
and skin does not. The pixel grid adds a third of a pixel."""
PATCH = 5
"""The side of the square in a corner from which the padding's level and noise are read."""
SPREAD = 7
"""Noisy padding stays within this many median absolute deviations: about 5 standard ones."""
RINGING = 0.04
"""JPEG disturbs a flat margin by about this share of the picture's range."""
FLAT = 0.25
"""Padding varies by less than this share of the picture's range."""
SMALLEST_VIEW = 0.1
"""A disc under this share of the picture is a bone or a bubble."""
SOLID = 0.9
"""At least this share of a field of view differs from the padding. The rest may have the padding's
level by chance, or be clipped to it."""
LAYERS = 3
"""Paddings, one around the other: a viewer's margin, a resampler's fill and a scanner's."""


def field_of_view(grey: Array, valid: Array, pixel: Array) -> Array:
    """The valid pixels of a slice that are not padding.

    Padding may be darker than air, as dense as tissue, or white. Its level is that of a corner,
    and unlike the air around a body it leaves a disc or a rectangle, at any angle.
    """
    view = valid
    for _ in range(LAYERS):
        for level, noise in _corner_levels(grey, view):
            rest = view & (abs(grey - level) > SPREAD * noise)
            if not rest.any() and not noise:
                return rest
            if (inner := _geometric_view(rest, view, pixel)) is not None:
                view = inner
                break
        else:
            break
    return view


def _corner_levels(grey: Array, view: Array) -> list[tuple[float, float]]:
    """Guesses at the padding's level and median deviation: exact, noisy or compressed."""
    rows = np.flatnonzero(view.any(axis=1))
    if not rows.size:
        return []
    exact: list[tuple[float, float]] = []
    noisy: list[tuple[float, float]] = []
    # The view's corners are the ends of rows at which row + column or row - column is extreme.
    for ends in (view[rows].argmax(axis=1), view.shape[1] - 1 - view[rows, ::-1].argmax(axis=1)):
        for at in {f(rows + sign * ends) for f in (np.argmin, np.argmax) for sign in (1, -1)}:
            near = tuple(slice(max(0, i - PATCH), i + PATCH) for i in (rows[at], ends[at]))
            patch = grey[near][view[near]]
            middle = float(np.median(patch))
            if np.count_nonzero(patch == grey[rows[at], ends[at]]) >= PATCH:
                exact.append((float(grey[rows[at], ends[at]]), 0.0))
            noise = float(np.median(abs(patch - middle)))
            if not any(abs(middle - level) <= 2 * spread for level, spread in noisy):
                noisy.append((middle, noise))
    value_range = float(np.ptp(np.percentile(grey[view][::7], (1, 99))))
    compressed = [(level, RINGING * value_range / SPREAD) for level, _ in exact]
    guesses = dict.fromkeys(exact + noisy + compressed)
    # A corner that holds an edge, such as the table's, is not flat enough to be padding.
    return [(level, noise) for level, noise in guesses if SPREAD * noise <= FLAT * value_range]


def _geometric_view(rest: Array, view: Array, pixel: Array) -> Array | None:
    """The area that `rest` spans, if that is a disc or a rectangle with no padding inside."""
    # Opened, so that noise and lettering in the padding span nothing.
    solid = opened(fill_holes(rest, PATCH**2), 3)
    inner = between(solid, 0) & between(solid, 1) & view
    size = np.count_nonzero(inner)
    if size < SMALLEST_VIEW * view.size or np.count_nonzero(inner & solid) < SOLID * size:
        return None
    points = np.argwhere(inner & ndimage.maximum_filter(view & ~inner, 3)) * pixel
    if len(points) < PATCH**2:
        return None
    tolerance = pixel.max() / 3 + EDGE_TOLERANCE * np.sqrt(size * pixel.prod())
    if min(_circle_misfit(points), _rectangle_misfit(points)) > tolerance:
        return None
    # Resampling smears the padding into the pixels beside it.
    return np.asarray(view & ndimage.minimum_filter(inner | ~view, 3))


def _circle_misfit(points: Array) -> float:
    """The points' mean distance from their circle, of which any arc will do.

    The centre c comes from fitting |p|^2 = 2 p.c + constant by least squares.
    """
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:2]
    radii = np.linalg.norm(points - centre, axis=1)
    return float(abs(radii - np.median(radii)).mean())


def _rectangle_misfit(points: Array) -> float:
    """The points' mean distance from their bounding rectangle, at the angle that fits best."""
    rotations = np.exp(1j * np.radians(np.arange(0, 90, 0.25)))
    rotated = np.outer(rotations, points[:: 1 + len(points) // 200] @ (1, 1j))
    sides = np.stack([rotated.real, rotated.imag, -rotated.real, -rotated.imag])
    inset = sides - sides.min(axis=-1, keepdims=True)
    # Pixels of a slanting edge lie up to one pixel inside it.
    return float(inset.min(axis=0).mean(axis=-1).min()) / 2
