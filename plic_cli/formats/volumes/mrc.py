"""MRC in and out: the maps, tomograms and stacks of electron microscopy."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from mrcfile import utils
from mrcfile.constants import MAP_ID, VOLUME_SPACEGROUP
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.mrcinterpreter import MrcInterpreter

from plic_cli.formats.faults import damaged
from plic_cli.formats.files.signatures import is_packed, open_unpacked
from plic_cli.formats.output.pieces import Windowed, slabs
from plic_cli.formats.raster import Raster
from plic_cli.formats.scan import Frame
from plic_cli.formats.volumes.raw import RawArray, raster_of

GEOMETRY = ("mx", "my", "mz", "cella", "cellb", "mapc", "mapr", "maps", "origin")
STARTS = ("nxstart", "nystart", "nzstart")
IMOD_STAMP, IMOD_SIGNED_BYTES = 1146047817, 1


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with open_unpacked(paths[0]) as file:
        header = MrcInterpreter(file, permissive=True, header_only=True).header
    if header is None:
        raise damaged("MRC", "it ends within its header")
    shape = tuple(map(int, utils.data_shape_from_header(header)))
    offset = header.nbytes + int(header.nsymbt)
    raw = RawArray(paths[0], _dtype(header), shape, offset, "gzip" * is_packed(paths[0]))
    # Tomograms often lack the space group that marks a volume, so only the name can tell.
    axes = "TYX" if paths[0].name.lower().endswith((".mrcs", ".st")) else "TZYX"
    axes = ("T" + axes)[-len(shape) :]
    cells = [int(header[name]) for name in ("mx", "my", "mz")]
    sides = [
        float(f"{side / n:.7g}") if n else 0
        for side, n in zip(header.cella.item(), cells, strict=True)
    ]
    # The columns, rows and sections may each run along any of the cell's axes.
    along = [int(header[name]) - 1 for name in ("mapc", "mapr", "maps")]
    lengths = dict(
        zip(
            "XYZ",
            (sides[i] for i in (along if sorted(along) == [0, 1, 2] else range(3))),
            strict=True,
        )
    )
    place = {"spacing": tuple(map(lengths.get, axes)), "unit": "angstrom", "mrc_header": header}
    return [raster_of(raw, format="MRC", axes=axes, **place)]


def write_mrc(file: IO[bytes], array: Windowed, frame: Frame) -> None:
    """Write a volume with the source's cell and origin, and none of its text."""
    mode = utils.mode_from_dtype(array.dtype)
    fields = {
        **{name: frame.raster.mrc_header[name] for name in (*GEOMETRY, *STARTS)},
        **dict(zip(("nz", "ny", "nx"), array.shape, strict=True)),
        **{"mode": mode, "ispg": VOLUME_SPACEGROUP, "map": MAP_ID, "nversion": 20140},
        **{"dmax": -1, "dmean": -2, "rms": -1},  # the mark of statistics that are not known
        "machst": utils.machine_stamp_from_byte_order("="),
    }
    header = np.zeros((), HEADER_DTYPE)
    for name, value in fields.items():
        header[name] = value
    file.write(header.tobytes())
    for slab in slabs(array):
        file.write(slab.astype(utils.dtype_from_mode(mode), copy=False).data)


def _dtype(header: Any) -> np.dtype[Any]:
    """Bytes are signed by the standard, and unsigned in IMOD's files unless a flag says not."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, 152)
    if header.mode == 0 and stamp == IMOD_STAMP and not flags & IMOD_SIGNED_BYTES:
        return np.dtype(np.uint8)
    dtype: np.dtype[Any] = utils.data_dtype_from_header(header)
    return dtype
