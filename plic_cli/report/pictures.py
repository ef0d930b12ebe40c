"""Cut an image, its labels and its region into the layers that a page lays over each other."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow

from plic_cli.formats.files.sources import source_at
from plic_cli.formats.layers.masks import lay_over
from plic_cli.formats.opening import open_scan
from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.output.display import OPACITY, display_window, to_display
from plic_cli.formats.scan import Frame
from plic_cli.types import Array, Image

LONGEST_SIDE = {2: 1280, 3: 512}
"""By the number of axes: about a screen, and less for a volume, whose page holds every slice."""
MOST_SLICES = 400
"""A whole chest CT as a rule. More would make its page slow to open."""
ALTERNATIVE_SLICES = 16
"""For each other K. They are enough to judge it by, and all would multiply the page's size."""
LOSSLESS_SIDE = 256
"""Smaller images are shown so large that JPEG's ripples would look like structure."""
THUMBNAIL_SIDE = 192
THICK_SLICES = 1.5
"""An axis this much coarser than the others is the one along which the scan was taken."""
PALETTE_SIZE = 255
REGION_PALETTE = bytes.fromhex("000000 ff3b6b")
OBJECT_PALETTE = bytes.fromhex("000000 ffff00 00ffff 66ff66 ffffff ff9900 ff99ff 99bbff")
"""Neighbours have numbers that are close, and so colours that differ."""


@dataclass(frozen=True)
class View:
    """What a page shows of one image."""

    slices: list[dict[str, Any]]
    """Each has its `index` in the file, and data URLs: `labels`, and any other layer.

    Some have `others` too: by K, the data URL of its labels."""
    depth: int
    """The volume's number of slices, or 1."""
    start: int
    aspect: float
    """Width over height, in true proportions."""
    shrunk: bool
    thumbnail: bytes


def read_planes(paths: Sequence[Path], frame: Frame | None) -> tuple[Frame, list[Array]]:
    """Label files on a frame's grid, or else on their own. A DICOM volume's are stored turned."""
    planes = []
    for path in paths:
        stored = open_scan(source_at(path)).frames[0]
        frame = frame or stored
        planes.append(lay_over(stored.decode().values, stored, frame, path.name)[..., 0])
    assert frame
    return frame, planes


def view_of(
    frame: Frame,
    image: Image | None,
    labels: Array,
    roi: Array | None = None,
    objects: Array | None = None,
    *,
    others: Iterable[tuple[int, Array]] = (),
) -> View:
    """`others` gives the labels for other K, one at a time."""
    order, flips = _viewing_turn(frame)

    def stacked(array: Array) -> Array:
        turned = np.flip(array, flips).transpose(*order, *range(len(order), array.ndim))
        return turned if len(order) == 3 else turned[None]

    depth, height, width = stacked(labels).shape
    shrink = min(1, LONGEST_SIDE[len(order)] / max(height, width))
    grid = np.ix_(*(_evenly(size, round(size * shrink)) for size in (height, width)))
    extent = (np.array(frame.spacing or 1) * frame.shape)[order]
    aspect = float(extent[-1] / extent[-2])
    indices = _evenly(depth, min(depth, MOST_SLICES)).tolist()
    start = _fullest(stacked(labels if roi is None else roi), indices)
    window = display_window(image.values, labels > 0) if image else None

    def cut(array: Array, index: int) -> Array:
        plane = stacked(array)[index]
        return np.asarray(plane[grid] if shrink < 1 else plane)

    def layers_at(index: int) -> dict[str, Pillow.Image]:
        layers = {"labels": _paletted(_wrapped(cut(labels, index)), _label_palette())}
        if roi is not None:
            layers["roi"] = _paletted(cut(roi, index) > 0, REGION_PALETTE)
        if objects is not None:
            numbers = cut(objects, index)
            colours = (numbers > 0) * (1 + numbers % (len(OBJECT_PALETTE) // 3 - 1))
            layers["objects"] = _paletted(colours, OBJECT_PALETTE)
        if image:
            valid = None if image.valid is None else cut(image.valid, index)
            shown = to_display(cut(image.values, index), valid, window)
            layers["original"] = Pillow.fromarray(shown[..., 0] if image.channels == 1 else shown)
        return layers

    lossless = depth == 1 and max(height, width) <= LOSSLESS_SIDE
    slices, thumbnail = list[dict[str, Any]](), b""
    for index in indices:
        layers = layers_at(index)
        slices.append({"index": index} | {k: _url(v, lossless) for k, v in layers.items()})
        if index == indices[start]:
            thumbnail = _thumbnail(layers, aspect)
    places = {start, *_evenly(len(indices), min(len(indices), ALTERNATIVE_SLICES)).tolist()}
    for k, other in others:
        for place in places:
            picture = _paletted(_wrapped(cut(other, indices[place])), _label_palette())
            slices[place].setdefault("others", {})[k] = _url(picture, lossless)
    return View(slices, depth, start, aspect, shrink < 1, thumbnail)


def _viewing_turn(frame: Frame) -> tuple[list[int], tuple[int, ...]]:
    """The axes for (slices,) rows and columns, and those to flip.

    A patient is shown as radiologists expect: head or front at the top, their right on the left.
    """
    order, place = list(range(len(frame.shape))), frame.placement
    if place is None or place.system != "patient":
        return [frame.axes.index(axis) for axis in sorted(frame.axes, reverse=True)], ()
    from nibabel.orientations import io_orientation

    affine = np.zeros((4, len(order) + 1))
    affine[:3, :-1], affine[3, -1] = place.steps.T, 1
    directions, signs = io_orientation(affine).T  # type: ignore[no-untyped-call]
    order.sort(key=lambda axis: -directions[axis])
    if len(order) == 3:
        steps = np.linalg.norm(place.steps, axis=1)
        order.sort(key=lambda axis: bool(steps[axis] < THICK_SLICES * np.median(steps)))
    return order, tuple(axis for axis in order[-2:] if signs[axis] > 0)


def _evenly(size: int, count: int) -> Array:
    count = max(1, count)
    return (2 * np.arange(count) + 1) * size // (2 * count)


def _fullest(volume: Array, indices: list[int]) -> int:
    """The place in `indices` that halves what is labelled, so a small organ is not missed."""
    running = np.cumsum([np.count_nonzero(volume[index]) for index in indices])
    return int(np.searchsorted(running, running[-1] / 2)) if running[-1] else len(indices) // 2


def _wrapped(labels: Array) -> Array:
    """Past a palette's size, colours repeat."""
    if labels.dtype == np.uint8:
        return labels
    return np.where(labels > 0, (labels - 1) % PALETTE_SIZE + 1, 0)


@cache
def _label_palette() -> bytes:
    return label_colours(PALETTE_SIZE).tobytes()


def _paletted(indices: Array, palette: bytes) -> Pillow.Image:
    picture = Pillow.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette[: 3 * (max(1, int(indices.max())) + 1)])
    picture.info["transparency"] = 0
    return picture


def _url(picture: Pillow.Image, lossless: bool) -> str:
    form = "png" if lossless or picture.mode == "P" else "jpeg"
    return f"data:image/{form};base64,{base64.b64encode(_encoded(picture, form)).decode()}"


def _encoded(picture: Pillow.Image, form: str) -> bytes:
    content = io.BytesIO()
    picture.save(content, form, quality=85, compress_level=3)
    return content.getvalue()


def _thumbnail(layers: dict[str, Pillow.Image], aspect: float) -> bytes:
    """The original in grey, tinted by its region if it has one, and otherwise by its labels."""
    width, height = (max(1, round(THUMBNAIL_SIDE * min(1, r))) for r in (aspect, 1 / aspect))
    tint = layers.get("roi", layers["labels"]).resize((width, height))
    if "original" not in layers:
        return _encoded(tint.convert("RGB"), "jpeg")
    small = layers["original"].resize((width, height), Pillow.Resampling.BOX)
    shown = small.convert("L").convert("RGB")
    weights = (np.asarray(tint) > 0) * np.uint8(255 * OPACITY)
    shown.paste(tint.convert("RGB"), mask=Pillow.fromarray(weights))
    return _encoded(shown, "jpeg")
