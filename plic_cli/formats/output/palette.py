"""Redraw an image in its class means: as a palette PNG, or a palette TIFF for a volume."""

import io
from typing import Any

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.output.display import to_display
from plic_cli.types import Array, Image, Segmentation

ENTRIES = 256


def palette_file(image: Image, result: Segmentation) -> tuple[str, bytes]:
    """The file's ending and content. Label n is entry n - 1, and label 0 a last, clear entry."""
    means = np.array([each.mean for each in result.classes])
    colours = _colours(image, means) if result.k else np.zeros((0, 3), np.uint8)
    indices = (result.labels - 1).astype(np.uint8, copy=False)
    options: dict[str, Any] = {}
    if not result.labels.all():
        if result.k == ENTRIES:
            raise ImageError(f"invalid pixels need a palette entry, so use --k {ENTRIES - 1}")
        indices[result.labels == 0] = options["transparency"] = result.k
        colours = np.pad(colours, ((0, 1), (0, 0)))
    file = io.BytesIO()
    if indices.ndim == 2:
        from PIL.Image import fromarray

        picture = fromarray(indices)
        picture.putpalette(colours.tobytes())
        picture.save(file, "PNG", **options)
        return "png", file.getvalue()
    import tifffile

    table = np.pad(colours.T.astype(np.uint16) * 257, ((0, 0), (0, ENTRIES - len(colours))))
    options = {"photometric": "palette", "compression": "zlib", "metadata": {"axes": "ZYX"}}
    tifffile.imwrite(file, indices, colormap=table, **options)
    return "tif", file.getvalue()


def _colours(image: Image, means: Array) -> Array:
    """The means as 8-bit colours. Deeper values are stretched, all of RGB alike to keep hues."""
    if image.channels not in (1, 3):
        return to_display(means)
    low, high = (0, 255) if image.values.dtype == np.uint8 else (means.min(), means.max())
    return to_display(means, window=(np.array([low]), np.array([high])))
