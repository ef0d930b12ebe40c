"""GeoTIFF, georeferenced JPEG 2000 and VRT, window by window."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp, Compression, Interleaving

from plic_cli.formats.gis.annotations import annotated, window_of
from plic_cli.formats.gis.datasets import opened
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.values import with_doubtful_alpha


def open_raster(paths: Sequence[Path], kind: str, indices: bool) -> Raster:
    """A palette is never applied: on a map, its indices are the data."""
    with opened(paths, kind) as dataset:
        is_planar = kind != "JPEG 2000" and dataset.interleaving != Interleaving.pixel
        axes = "CYX" if is_planar else "YXC"
        sizes = dict(zip("CYX", (dataset.count, *dataset.shape), strict=True))
        block = sizes | dict(zip("YX", dataset.block_shapes[0], strict=True))
        dtypes = [np.dtype(name.replace("complex_int16", "complex64")) for name in dataset.dtypes]
        dtype = np.result_type(*dtypes)
        roles, lossy = dataset.colorinterp, dataset.compression == Compression.jpeg

    def decode(key: Key) -> Pixels:
        window = window_of(raster, key)
        with opened(paths, kind) as dataset:
            if len(set(dtypes)) == 1:
                values = dataset.read(window=window)
            else:
                values = np.stack([dataset.read(n, window=window) for n in dataset.indexes])
        return Pixels(values if is_planar else np.moveaxis(values, 0, -1))

    raster = Raster(
        format=kind,
        axes=axes,
        shape=tuple(sizes[axis] for axis in axes),
        itemsize=dtype.itemsize,
        decode=decode,
        lazy_axes=(axes.index("Y"), axes.index("X")),
        chunk=tuple(block[axis] for axis in axes),
        lossy=lossy,
    )
    if ColorInterp.alpha in roles and len(roles) > 1:
        raster = with_doubtful_alpha(raster, axes.index("C") - 3, roles.index(ColorInterp.alpha))
    raster = annotated(raster, paths, kind)
    return replace(raster, format="GeoTIFF") if kind == "TIFF" and raster.geo_tags else raster
