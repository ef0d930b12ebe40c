"""Describe a DICOM file or series as one raster of (time, slice, row, column, channel)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset

from plic_cli.errors import ImageError
from plic_cli.formats.dicom.headers import Bookmark, read_header
from plic_cli.formats.dicom.membership import PROJECTIONS, has_pixels, object_class
from plic_cli.formats.dicom.pixels import decode_planes, palette
from plic_cli.formats.dicom.planes import Plane, planes_of
from plic_cli.formats.dicom.stacking import PlaneGrid, separate, stack
from plic_cli.formats.faults import damaged
from plic_cli.formats.files.sources import SAME_DIRECTION
from plic_cli.formats.raster import LPS_TO_RAS, WHOLE, Key, Pixels, Placement, Raster
from plic_cli.formats.values import rescaled_itemsize

CINE_TAGS = ("FrameTime", "FrameTimeVector", "CineRate")
UNCALIBRATED = ("US", "CNTS", "CPS", "PROPCNTS", "PROPCPS", "NONE")
"""Rescale types and units that stand for no physical quantity."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    dataset, first = read_header(paths[0])
    _check_is_image(dataset)
    planes, files = planes_of(dataset, paths[0]), {paths[0]: first}
    for path in paths[1:]:
        header, files[path] = read_header(path)
        planes += planes_of(header, path)
    if "ConcatenationUID" in dataset and len(paths) < dataset.get("InConcatenationTotalNumber", 0):
        raise ImageError(
            f"only {len(paths)} of its {dataset.InConcatenationTotalNumber} files are here"
        )
    return [_raster(dataset, part, files, indices) for part in separate(planes)]


def _raster(
    dataset: Dataset, planes: list[Plane], files: dict[Path, Bookmark], indices: bool
) -> Raster:
    in_series = len(files) > 1
    if not in_series and _is_film(dataset, planes):
        grid = PlaneGrid(
            [[plane] for plane in sorted(planes, key=lambda plane: plane.index.moment)]
        )
    else:
        grid = stack(planes)
    cells = np.array(grid.planes, object)
    colours = None if indices else palette(dataset)
    channels = dataset.get("SamplesPerPixel", 1) if colours is None else 3
    plane_shape = (dataset.Rows // planes[0].tiles, dataset.Columns // planes[0].tiles, channels)

    def decode(key: Key) -> Pixels:
        wanted = np.asarray(cells[key[:2]])
        pixels = decode_planes(wanted.ravel().tolist(), files, plane_shape, colours)
        return pixels.map(lambda array: array.reshape(wanted.shape + array.shape[1:]))

    first = planes[0]
    rescales = [(plane.slope, plane.intercept) for plane in planes]
    holes = np.argwhere(np.equal(cells, np.array(None))).tolist()
    return Raster(
        format="DICOM",
        axes="TZYXC",
        shape=cells.shape + plane_shape,
        itemsize=rescaled_itemsize(-(-dataset.BitsAllocated // 8), rescales),
        decode=decode,
        lazy_axes=(0, 1) if in_series else (),
        spacing=(None, _slice_spacing(grid, first), *(first.spacing or (None, None)), None),
        unit="mm",
        placement=_placement(grid, first),
        dicom_planes=cells if first.tiles == 1 else None,
        calibrated=_is_calibrated(dataset),
        notes=(*grid.notes, *_oddities(dataset, grid, first)),
        holes=tuple((t, z, WHOLE, WHOLE, WHOLE) for t, z in holes),
        volume_doubt=grid.doubt,
    )


def _check_is_image(dataset: Dataset) -> None:
    kind = object_class(dataset)
    if not has_pixels(dataset) and kind and "Image Storage" not in kind.name:
        raise ImageError(f"not an image: a DICOM object without pixels ({kind.name})")
    if not all(dataset.get(tag) for tag in ("Rows", "Columns", "BitsAllocated")):
        raise damaged("DICOM", "its header describes no pixels")
    if "TotalPixelMatrixRows" in dataset and int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ImageError("tiled whole-slide DICOM is not supported; convert it to TIFF")


def _is_calibrated(dataset: Dataset) -> bool:
    """Whether the values are on a physical scale: Hounsfield units, activity, uptake or dose."""
    modality = dataset.get("Modality")
    if modality == "CT":
        is_scout = "LOCALIZER" in (dataset.get("ImageType") or ())
        is_rescaled = "RescaleSlope" in dataset or "SharedFunctionalGroupsSequence" in dataset
        return is_rescaled and not is_scout and dataset.get("RescaleType") not in UNCALIBRATED
    if modality == "PT":
        return dataset.get("Units") not in UNCALIBRATED
    return bool(modality == "RTDOSE" or dataset.get("Units") == "BQML")


def _is_film(dataset: Dataset, planes: list[Plane]) -> bool:
    """Whether one file's frames follow each other in time or angle, and not in depth."""
    if all(plane.orientation and plane.position for plane in planes):
        directions = np.array([plane.orientation for plane in planes])
        turns = np.ptp(directions, axis=0).max() > SAME_DIRECTION
        if turns or "PerFrameFunctionalGroupsSequence" in dataset:
            return bool(turns)
    if dataset.get("Modality") == "NM":  # only a reconstruction has slices
        return "RECON" not in str(dataset.get("ImageType")) and planes[0].index.slice is None
    is_projection = dataset.get("Modality") in PROJECTIONS and planes[0].position is None
    return len(planes) > 1 and (is_projection or any(dataset.get(tag) for tag in CINE_TAGS))


def _slice_spacing(grid: PlaneGrid, plane: Plane) -> float | None:
    """The distance between slices along their normal, which is right under a tilted gantry too."""
    if grid.step is None:
        return plane.depth and abs(plane.depth)
    return float(grid.step @ plane.normal if len(grid.step) == 3 else grid.step[0])


def _placement(grid: PlaneGrid, plane: Plane) -> Placement | None:
    if grid.origin is None or len(grid.origin) < 3 or not (plane.orientation and plane.spacing):
        return None
    steps = np.zeros((5, 3))
    steps[1] = 0 if grid.step is None else grid.step
    # Rounded cosines are not quite at right angles, so take the nearest that are.
    left, _, right = np.linalg.svd(np.reshape(plane.orientation, (2, 3)), full_matrices=False)
    steps[2:4] = (left @ right)[::-1] * np.array(plane.spacing)[:, None]
    return Placement(grid.origin * LPS_TO_RAS, steps * LPS_TO_RAS, "patient")


def _oddities(dataset: Dataset, grid: PlaneGrid, plane: Plane) -> list[str]:
    notes = []
    if "MOSAIC" in (dataset.get("ImageType") or ()) and plane.tiles == 1:
        notes.append("a mosaic without Siemens's private header, so it is segmented as one picture")
    if grid.step is not None and len(grid.step) == 3:
        sideways = np.linalg.norm(np.cross(grid.step, plane.normal))
        tilt = np.degrees(np.arctan2(sideways, grid.step @ plane.normal))
        if not np.isclose(tilt, 0):
            notes.append(f"the gantry is tilted by {tilt:.3g} degrees: the labels' grid is sheared")
    return notes
