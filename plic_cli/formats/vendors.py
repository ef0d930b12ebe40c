"""The files of microscope makers, through bioio: CZI, ND2 and LIF."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from plic_cli.formats.faults import damaged, plain_errors
from plic_cli.formats.files.addresses import reaching
from plic_cli.formats.files.signatures import sniff
from plic_cli.formats.raster import Key, Pixels, Raster

AXES = dict(zip("TZYXCS", "TZYXCC", strict=True))
"""Any other of bioio's letters, such as that of tiles or views, counts positions."""
ND2_END, ND2_TAIL = b"ND2 CHUNK MAP SIGNATURE 0000001!", 40
"""The last bytes of an ND2 are this mark, and the offset of its table of contents."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    kind = str(sniff(paths[0]))
    with reaching(paths[0]):
        if kind == "ND2":
            _check_nd2(paths[0])
        reader = import_module(f"bioio_{kind.lower()}").Reader(str(paths[0]))
        return [_raster(reader, scene, kind, paths[0]) for scene in range(len(reader.scenes))]


def _raster(reader: Any, scene: int, kind: str, path: Path) -> Raster:
    reader.set_scene(scene)
    is_mosaic = "M" in reader.dims.order
    lazy = reader.mosaic_xarray_dask_data if is_mosaic else reader.xarray_dask_data
    axes = "".join(AXES.get(letter, "P") for letter in lazy.dims)
    sizes = dict(zip("ZYX", reader.physical_pixel_sizes, strict=True))
    return Raster(
        format=kind,
        axes=axes,
        shape=tuple(lazy.shape),
        itemsize=lazy.dtype.itemsize,
        decode=partial(_decode, lazy.data, kind, path),
        lazy_axes=tuple(i for i, axis in enumerate(axes) if axis != "C"),
        chunk=tuple(lazy.data.chunksize),
        spacing=tuple(size and abs(size) for size in map(sizes.get, axes)),
        unit="um",
        channel_names=tuple(map(str, reader.channel_names or ())),
    )


def _check_nd2(path: Path) -> None:
    """Refuse a file that lacks planes, which the library would fill with zeros."""
    from nd2 import ND2File

    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - ND2_TAIL, 0))
        if not file.read().startswith(ND2_END):
            raise damaged("ND2", "it stops before its end mark")
        file.seek(0)
        with ND2File(file) as opened:
            reader: Any = opened._rdr  # nothing public says which planes are stored
            count = len(opened.loop_indices)
            if missing := len(set(range(count)) - set(reader._frame_offsets)):
                raise damaged("ND2", f"it holds {count - missing} of its {count} planes")


def _decode(lazy: Any, kind: str, path: Path, key: Key) -> Pixels:
    # On a Dask worker, the default scheduler would send the reading back to the cluster.
    with plain_errors(kind, path), reaching(path):
        return Pixels(np.asarray(lazy[key].compute(scheduler="synchronous")))
