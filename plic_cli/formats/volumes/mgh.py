"""FreeSurfer's MGH and MGZ. Arrays keep the file's (x, y, z) order."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.freesurfer import mghformat

from plic_cli.formats.files.signatures import is_packed, open_unpacked
from plic_cli.formats.raster import Placement, Raster
from plic_cli.formats.volumes.raw import RawArray, raster_of

_mgh: Any = mghformat  # its header class carries no types


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with open_unpacked(paths[0]) as file:
        header = _mgh.MGHHeader(file.read(_mgh.header_dtype.itemsize))
    shape, packing = tuple(header["dims"].tolist()), "gzip" * is_packed(paths[0])
    dtype, offset = header.get_data_dtype(), header.get_data_offset()
    raw = RawArray(paths[0], dtype, shape, offset, packing, first_axis_fastest=True)
    affine = header.get_affine().astype(float)
    placement = Placement(affine[:3, 3], np.vstack([affine.T[:3, :3], np.zeros(3)]), "patient")
    place: dict[str, Any] = {"placement": placement, "spacing": placement.spacing, "unit": "mm"}
    return [raster_of(raw, format="MGH", axes="XYZT", **place)]
