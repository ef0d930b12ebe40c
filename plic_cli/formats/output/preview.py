"""The picture that shows a result at a glance."""

import numpy as np

from plic_cli.formats.output.display import display_window, overlay, to_display
from plic_cli.types import Array, Image

CUT_SIZE = 384
"""The volume's longest side, in pixels of the preview."""
GAP = 8


def three_cuts(image: Image, labels: Array, steps: Array | None = None) -> Array:
    """RGB bytes: the volume's middle planes side by side, in true proportions, labels laid over.

    `steps` gives each axis's direction in RAS space, to show a patient as radiologists expect.
    """
    values, spacing = image.values, np.array(image.spacing or (1.0, 1.0, 1.0))
    window = display_window(values, image.valid)
    if steps is not None:
        order = _head_front_right(steps)
        flips = tuple(np.flatnonzero(steps[order, [2, 1, 0]] > 0).tolist())
        values = np.flip(values.transpose(*order, 3), flips)
        labels, spacing = np.flip(labels.transpose(order), flips), spacing[order]
    extent = spacing * labels.shape
    sizes = np.maximum(1, np.rint(CUT_SIZE * extent / extent.max())).astype(int)
    samples = [
        (2 * np.arange(m) + 1) * n // (2 * m) for m, n in zip(sizes, labels.shape, strict=True)
    ]
    cuts = []
    for axis in range(3):
        middle = [_middle(labels, axis)]
        at = np.ix_(*(middle if other == axis else samples[other] for other in range(3)))
        shown = to_display(values[at].squeeze(axis), window=window)
        cuts.append(overlay(shown, labels[at].squeeze(axis)))
    height = max(len(cut) for cut in cuts)
    margins = [((spare := height - len(cut)) // 2, spare - spare // 2) for cut in cuts]
    padded = [np.pad(cut, (m, (0, GAP), (0, 0))) for cut, m in zip(cuts, margins, strict=True)]
    return np.hstack(padded)[:, :-GAP]


def _head_front_right(steps: Array) -> list[int]:
    """The array's axes that run most nearly along the patient's z, y and x."""
    nearness = np.abs(steps) / np.linalg.norm(steps, axis=1, keepdims=True)
    order: list[int] = []
    for direction in (2, 1, 0):
        order.append(
            next(a for a in np.argsort(-nearness[:, direction]).tolist() if a not in order)
        )
    return order


def _middle(labels: Array, axis: int) -> int:
    """The middle one of the planes that hold labels, so that a masked organ is not missed."""
    planes = np.flatnonzero(labels.any(axis=tuple(other for other in range(3) if other != axis)))
    return int(planes[len(planes) // 2]) if len(planes) else 0
