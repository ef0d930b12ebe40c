"""What Pillow reads rightly: JPEG, BMP, GIF, WebP, PBM, and palette or animated PNG."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.values import split_alpha
from plic_cli.types import Array

Image.MAX_IMAGE_PIXELS = None  # plic's own check of memory takes this limit's place

NAMES = {"MPO": "JPEG", "WEBP": "WebP", "PPM": "PNM"}
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
GREY_MODES = ("1", "L", "LA", "I;16")


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with _open(paths[0]) as picture:
        name = NAMES.get(picture.format or "", picture.format or "")
        # The further pictures in a phone's JPEG are previews, depth maps and gain maps.
        count = 1 if name == "JPEG" else getattr(picture, "n_frames", 1)
        keeps_indices = indices and picture.mode == "P" and count == 1
        # Each frame of a GIF can bring colours of its own.
        grey = keeps_indices or (_is_grey(picture) and (count == 1 or name != "GIF"))
        shape = (count, picture.height, picture.width, 1 if grey else 3)
        itemsize = 2 if picture.mode == "I;16" else 1
        exif = picture.info.get("exif", b"")

    def decode(_: Key) -> Pixels:
        if name == "JPEG":
            _check_finished(paths[0].read_bytes())
        with _open(paths[0]) as picture:
            as_stored = keeps_indices or picture.mode in ("1", "I;16")
            alpha = "A" * (picture.has_transparency_data or (name == "GIF" and count > 1))
            mode = picture.mode if as_stored else ("L" if grey else "RGB") + alpha
            frames = islice(ImageSequence.Iterator(picture), count)
            values = np.stack([_values(frame, mode) for frame in frames])
        return split_alpha(values) if values.shape[-1] in (2, 4) else Pixels(values)

    lossy = name == "JPEG" or (name == "WebP" and _is_lossy_webp(paths[0]))
    raster = Raster(
        format=name, axes="TYXC", shape=shape, itemsize=itemsize, decode=decode, lossy=lossy
    )
    if name == "JPEG" and _has_appended_mask(paths[0]):
        from plic_cli.formats.gis.annotations import annotated

        raster = annotated(raster, paths, name)
    return [with_exif(raster, exif)]


def with_exif(raster: Raster, exif: bytes) -> Raster:
    """Note the EXIF orientation. With broken EXIF, a photo stays as stored, as in viewers."""
    tags = Image.Exif()
    try:
        tags.load(exif)
        return replace(raster, orientation=tags.get(ExifTags.Base.Orientation))
    except (SyntaxError, struct.error):
        return raster


@contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file) as picture:
            yield picture
    except UnidentifiedImageError as error:
        raise ImageError("its header is damaged, cut, or of an unsupported variant") from error


def _has_appended_mask(path: Path) -> bool:
    """Whether GDAL has appended a mask to a JPEG. It then ends with the picture's own length."""
    with path.open("rb") as file:
        size = file.seek(-4, os.SEEK_END)
        length = int.from_bytes(file.read(), "little")
        file.seek(max(length - 2, 0))
        return size / 2 <= length < size and file.read(2) == END_OF_IMAGE


def _check_finished(jpeg: bytes) -> None:
    """An interrupted copy can leave zeros up to the full length, and those decode as pixels."""
    is_open = jpeg.endswith(bytes(16)) and jpeg.rfind(END_OF_IMAGE) < jpeg.rfind(START_OF_SCAN)
    if is_open and b"ftyp" not in jpeg:  # a motion photo's video can end in any bytes
        raise damaged("JPEG", "zeros stand in place of its end")


def _is_lossy_webp(path: Path) -> bool:
    """Lossy pixels lie in "VP8 " chunks and lossless ones in "VP8L". Pillow does not say which."""
    with path.open("rb") as file:
        file.seek(12)
        while len(header := file.read(8)) == 8:
            name, size = struct.unpack("<4sI", header)
            if name == b"VP8 ":
                return True
            file.seek(16 if name == b"ANMF" else size + size % 2, 1)  # a frame holds chunks too
    return False


def _is_grey(picture: Image.Image) -> bool:
    if picture.mode != "P" or picture.palette is None:
        return picture.mode in GREY_MODES
    layout, data = picture.palette.getdata()
    colours = np.frombuffer(bytes(data), np.uint8).reshape(-1, len(layout))[:, :3]
    return bool((colours == colours[:, :1]).all())


def _values(picture: Image.Image, mode: str) -> Array:
    """(rows, columns, channels), where a second or fourth channel is alpha."""
    values = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    return np.atleast_3d(values != 0 if mode == "1" else values)  # Pillow's True is the byte 255
