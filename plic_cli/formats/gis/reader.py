"""GeoTIFF, georeferenced JPEG 2000 and VRT, window by window."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp, Compression, Interleaving

from plic_cli.formats.gis.annotations import annotated, window_of
from plic_cli.formats.gis.datasets import opened
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.values import with_doubtful_alpha


def open_raster(
    paths: Sequence[Path], kind: str, only: tuple[int, ...] = (), no_data: float | None = None
) -> Raster:
    """Describe a file through GDAL. No palette is applied: a map's indices are its data."""
    with opened(paths, kind) as dataset:
        is_planar = kind != "JPEG 2000" and dataset.interleaving != Interleaving.pixel
        axes = "CYX" if is_planar else "YXC"
        roles = dict(enumerate(dataset.colorinterp, 1))
        bands = [
            n for n, role in roles.items() if not only or n in only or role == ColorInterp.alpha
        ]
        sizes = dict(zip("CYX", (len(bands), *dataset.shape), strict=True))
        block = sizes | dict(zip("YX", dataset.block_shapes[0], strict=True))
        dtypes = [np.dtype(name.replace("complex_int16", "complex64")) for name in dataset.dtypes]
        dtype = np.result_type(*dtypes)
        lossy = dataset.compression == Compression.jpeg
        names = tuple(dataset.descriptions[n - 1] or "" for n in bands)

    def decode(key: Key) -> Pixels:
        window = window_of(raster, key)
        with opened(paths, kind) as dataset:
            if len(set(dtypes)) == 1:
                values = dataset.read(bands, window=window)
            else:
                values = np.stack([dataset.read(n, window=window) for n in bands])
        return Pixels(values if is_planar else np.moveaxis(values, 0, -1), None, tuple(bands))

    raster = Raster(
        format=kind,
        axes=axes,
        shape=tuple(sizes[axis] for axis in axes),
        itemsize=dtype.itemsize,
        decode=decode,
        lazy_axes=(axes.index("Y"), axes.index("X")),
        chunk=tuple(block[axis] for axis in axes),
        lossy=lossy,
        channel_names=names,
        channel_numbers=tuple(bands),
        narrowed=partial(open_raster, paths, kind),
    )
    alphas = [i for i, band in enumerate(bands) if roles[band] == ColorInterp.alpha]
    if alphas and len(bands) > 1:
        raster = with_doubtful_alpha(raster, axes.index("C") - 3, alphas[0])
    raster = annotated(raster, paths, kind, no_data)
    return replace(raster, format="GeoTIFF") if kind == "TIFF" and raster.geo_tags else raster
