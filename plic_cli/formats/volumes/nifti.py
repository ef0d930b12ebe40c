"""NIfTI in and out. Arrays keep the file's (x, y, z) order."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from plic_cli.formats.faults import damaged
from plic_cli.formats.files.signatures import is_packed, open_unpacked, pair_partner
from plic_cli.formats.files.sources import data_file
from plic_cli.formats.output.pieces import Windowed, bytes_in, slabs, write_gzipped
from plic_cli.formats.raster import Pixels, Placement, Raster, square_lengths
from plic_cli.formats.scan import Frame
from plic_cli.formats.units import METRES
from plic_cli.formats.values import rescaled, rescaled_itemsize, with_doubtful_alpha
from plic_cli.formats.volumes.raw import RawArray, raster_of
from plic_cli.types import Array

AXES = "XYZTCTT"
UNITS = {1: "m", 3: "um"}
"""By the header's code. Files that give none are in millimetres by custom."""
LONGEST_NIFTI1_AXIS = 32767

_nib: Any = nibabel  # its header classes carry no types


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    header, data_path = _header_and_data(paths[0])
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    slope, intercept = header.get_slope_inter()
    slope, intercept = (1, 0) if slope is None or dtype.names else (slope, intercept or 0)
    packing = "gzip" * is_packed(data_path)
    raw = RawArray(
        data_path, dtype, shape, header.get_data_offset(), packing, first_axis_fastest=True
    )

    def pixels(stored: Array) -> Pixels:
        if dtype.names:
            return Pixels(structured_to_unstructured(stored))
        return Pixels(rescaled(stored, slope, intercept))

    axes = AXES[: len(shape)] + "C" * bool(dtype.names)
    unit = UNITS.get(int(header["xyzt_units"]) & 7, "mm")
    affine = header.get_best_affine()
    steps = np.zeros((len(axes), 3))
    steps[: min(3, len(shape))] = affine.T[: min(3, len(shape)), :3]
    to_mm = METRES[unit] / METRES["mm"]
    # The header holds float32, and 0.7 should not come back as 0.699999988.
    lengths = [float(f"{length:.7g}") for length in square_lengths(steps[: len(shape)][:3])]
    is_placed = header["sform_code"] or header["qform_code"]
    raster = raster_of(
        raw,
        pixels,
        format="NIfTI",
        axes=axes,
        shape=(*shape, len(dtype.names)) if dtype.names else shape,
        itemsize=1 if dtype.names else rescaled_itemsize(dtype.itemsize, (slope, intercept)),
        spacing=(*lengths, *[None] * (len(axes) - len(lengths))),
        unit=unit,
        placement=Placement(affine[:3, 3] * to_mm, steps * to_mm, "patient") if is_placed else None,
        nifti_header=header,
    )
    return [with_doubtful_alpha(raster, -1, -1) if len(dtype.names or ()) == 4 else raster]


def _header_and_data(path: Path) -> tuple[Any, Path]:
    """The header, and the file with the voxels: the same one, or the .img beside a .hdr."""
    if path.suffix.lower() == ".img":
        path = pair_partner(path)
    with open_unpacked(path) as file:
        block = file.read(_nib.Nifti2Header.sizeof_hdr)
    kind = _nib.Nifti2Header if _nib.Nifti2Header.may_contain_header(block) else _nib.Nifti1Header
    header = kind(block[: kind.sizeof_hdr], check=False)
    magic = header["magic"].item()
    if magic not in (kind.single_magic, kind.pair_magic):  # Analyze, which has no orientation
        header["qform_code"] = header["sform_code"] = header["xyzt_units"] = 0
        header["magic"] = kind.pair_magic
        spm = _nib.Spm2AnalyzeHeader(block[: kind.sizeof_hdr], check=False)
        if spm["origin"][:3].any():  # where SPM has noted one, labels must keep it
            header.set_sform(spm.get_best_affine(), "aligned")
    if magic == kind.single_magic:
        header["vox_offset"] = header["vox_offset"] or kind.single_vox_offset
    elif path.suffix.lower() != ".hdr":
        raise damaged("NIfTI", "its header lacks the format's mark")
    else:
        path = data_file(path, pair_partner(path).name)
    header.check_fix()
    return header, path


def write_nifti(file: IO[bytes], array: Windowed, frame: Frame) -> None:
    """Gzipped. `array` has the frame's shape, or an axis of classes before that.

    The header is a new one, since a source's free text and extensions can name the patient.
    """
    source, count = frame.raster.nifti_header, len(frame.shape)
    classes = array.shape[:-count]
    # The frame's axes in the file's order, the fastest first.
    axes = sorted(range(count), key=lambda i: "XYZ".find(frame.axes[i]) if source is None else i)
    sizes = tuple(frame.shape[i] for i in axes)
    order = [*range(len(classes)), *(len(classes) + i for i in reversed(axes))]
    if source is None:
        sizes = (*sizes, 1)[: 3 if classes else count]
    elif max(frame.spatial) < 3:  # a slice keeps its place among x, y and z
        kept = range(3 if classes else min(3, len(source.get_data_shape())))
        sizes = tuple(frame.raster.shape[i] if i in frame.spatial else 1 for i in kept)
    is_wide = isinstance(source, _nib.Nifti2Header) or max(array.shape) > LONGEST_NIFTI1_AXIS
    header = (_nib.Nifti2Header if is_wide else _nib.Nifti1Header)()
    header.set_data_dtype(array.dtype)
    header.set_data_shape((*sizes, *classes))
    header["vox_offset"] = header.single_vox_offset
    if source is None:
        _place(header, frame, axes)
    elif max(frame.spatial) < 3:
        _copy_geometry(header, source, frame)
    head = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    write_gzipped(file, head, slabs(array, order), bytes_in(array))


def _copy_geometry(header: Any, source: Any, frame: Frame) -> None:
    for name in ("qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d"):
        header[name] = source[name]
    header["pixdim"][:4] = source["pixdim"][:4]
    header["xyzt_units"] = source["xyzt_units"] & 7
    corner = np.array([*[*frame.corner, 0][:3], 1])
    qform = source.get_qform() if source["qform_code"] else np.zeros((4, 4))
    for axis, q_row, s_row in zip("xyz", qform, source.get_sform(), strict=False):
        header[f"qoffset_{axis}"] = q_row @ corner
        header[f"srow_{axis}"] = [*s_row[:3], s_row @ corner]


def _place(header: Any, frame: Frame, axes: list[int]) -> None:
    if frame.spacing:
        to_mm = METRES[frame.raster.unit] / METRES["mm"]
        header["pixdim"][1 : len(frame.shape) + 1] = np.take(frame.spacing, axes) * to_mm
        header.set_xyzt_units("mm")
    if (place := frame.placement) is None:
        return
    steps = place.steps[axes]
    if len(steps) == 2:
        normal = np.cross(steps[0], steps[1])
        steps = np.vstack([steps, normal / np.linalg.norm(normal)])
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps.T, place.origin
    header.set_sform(affine, "scanner")
    if not place.is_sheared:
        header.set_qform(affine, "scanner")
