"""Draw a DICOM SEG or RTSTRUCT onto an image, by the patient's coordinates."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset
from skimage.draw import polygon2mask

from plic_cli.errors import ImageError
from plic_cli.formats.dicom.headers import read_dataset
from plic_cli.formats.dicom.planes import planes_of
from plic_cli.formats.layers.regridding import OFF_GRID
from plic_cli.formats.raster import LPS_TO_RAS
from plic_cli.formats.scan import Frame
from plic_cli.types import Array

Patch = tuple[int, int, Array]
"""A shape's number, a slice of the image, and the pixels of that slice which the shape covers."""


class _Slices:
    """An image as slices along the axis that is nearest to a drawing's normal."""

    def __init__(self, frame: Frame, normal: Array) -> None:
        """A lone slice counts as a millimetre thick."""
        assert frame.placement
        steps = frame.placement.steps * LPS_TO_RAS
        self.labels = np.zeros(frame.shape, np.uint16)
        if len(steps) == 2:
            across = np.cross(*steps)
            steps = np.array([across / np.linalg.norm(across), *steps])
            self.stack = self.labels[None]
        else:
            axis = int(np.argmax(abs(steps @ normal) / np.linalg.norm(steps, axis=1)))
            steps = steps[[axis, *(other for other in range(3) if other != axis)]]
            self.stack = np.moveaxis(self.labels, axis, 0)
        self.origin, self.steps = frame.placement.origin * LPS_TO_RAS, steps

    def indices(self, points: Array) -> Array:
        return np.asarray((points - self.origin) @ np.linalg.inv(self.steps))

    def project(self, z: int, origin: Array, direction: Array) -> Array:
        """For each pixel of a slice, how far it lies from a point along a direction."""
        rows, columns = np.arange(self.stack.shape[1])[:, None], np.arange(self.stack.shape[2])
        start, (_, down, along) = self.origin + z * self.steps[0] - origin, self.steps @ direction
        return np.asarray(start @ direction + rows * down + columns * along)


def draw_dicom(path: Path, frame: Frame) -> Array:
    """Segments and structures keep their numbers. Where a SEG has no frame, it is empty."""
    dataset = read_dataset(path, pixels=True)
    _check_same_patient_space(dataset, frame)
    if frame.placement is None or frame.placement.system != "patient":
        return _as_stored(dataset, path, frame)
    is_seg = dataset.Modality == "SEG"
    slices, patches = _segments(dataset, path, frame) if is_seg else _structures(dataset, frame)
    packed, sizes = [], defaultdict[int, int](int)
    for number, z, inside in patches:
        packed.append((number, z, np.packbits(inside)))
        sizes[number] += int(np.count_nonzero(inside))
    for number, z, bits in sorted(packed, key=lambda patch: -sizes[patch[0]]):
        plane = slices.stack[z]
        plane[np.unpackbits(bits, count=plane.size).reshape(plane.shape) > 0] = number
    if not packed and len(frame.shape) == 3:
        raise ImageError("it lies wholly outside the image")
    return slices.labels


def _check_same_patient_space(dataset: Dataset, frame: Frame) -> None:
    """Refuse a drawing made on another scan, whose coordinates may overlap this one's by chance."""
    if not (planes := [plane for plane in frame.dicom_planes if plane]):
        return
    ours = read_dataset(planes[0].path).get("FrameOfReferenceUID")
    holders = (dataset, *dataset.get("ReferencedFrameOfReferenceSequence", ()))
    theirs = {holder.get("FrameOfReferenceUID") for holder in holders} - {None, ""}
    if ours and theirs and ours not in theirs:
        raise ImageError("it was drawn on another scan: its Frame of Reference UID differs")


def _segment_frames(dataset: Dataset) -> Iterator[list[tuple[int, Array]]]:
    """For each frame of a SEG, the segments in it."""
    frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    shared = dataset.get("SharedFunctionalGroupsSequence", ())
    least = (int(dataset.get("MaximumFractionalValue") or 1) + 1) // 2
    for pixels, own in zip(frames, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        if dataset.SegmentationType == "LABELMAP":
            yield [(number, pixels == number) for number in np.unique(pixels).tolist() if number]
        else:
            found = (g for g in (own, *shared) if "SegmentIdentificationSequence" in g)
            number = next(found).SegmentIdentificationSequence[0].ReferencedSegmentNumber
            yield [(int(number), pixels >= least)]


def _as_stored(dataset: Dataset, path: Path, frame: Frame) -> Array:
    """Without coordinates, only one plane of the same shape can be laid over an image."""
    if dataset.Modality != "SEG" or frame.shape != (dataset.Rows, dataset.Columns):
        raise ImageError("it is in the patient's coordinates, and the image has none")
    found = [segment for segments in _segment_frames(dataset) for segment in segments]
    places = {plane.position for plane in planes_of(dataset, path)}
    if len(places) > 1 or len(found) > len({number for number, _ in found}):
        raise ImageError("it has several slices, and the image has no coordinates")
    labels = np.zeros(frame.shape, np.uint16)
    for number, inside in sorted(found, key=lambda segment: -segment[1].sum()):
        labels[inside] = number
    return labels


def _segments(dataset: Dataset, path: Path, frame: Frame) -> tuple[_Slices, Iterator[Patch]]:
    """Draw a SEG. Each pixel takes the SEG's nearest one, so the two grids may differ."""
    planes = planes_of(dataset, path)
    first = planes[0]
    if not (first.orientation and first.spacing and all(plane.position for plane in planes)):
        raise ImageError("its frames do not say where they lie")
    normal, positions = first.normal, np.array([plane.position for plane in planes])
    heights = np.unique((positions @ normal).round(2))
    slices = _Slices(frame, normal)
    # Find how thick a frame is. Slices may overlap or have gaps, so where the frames lie on the
    # image's own slices, the image's spacing counts for more than the stated thickness.
    is_flat = len(frame.shape) == 2
    own = abs(slices.steps[0] @ normal)
    at = slices.indices(positions)[:, 0]
    on_grid = not is_flat and abs(at - at.round()).max() < OFF_GRID
    stated = abs(first.depth or 0)
    depth = own if on_grid and stated < 2 * own else stated or own
    depth = np.diff(heights).min(initial=depth)
    down, along = np.reshape(first.orientation, (2, 3))[::-1] / np.array(first.spacing)[:, None]
    last = np.array(slices.stack.shape[1:]) - 1
    tilt = (slices.steps[1:] @ normal) * last

    def patches() -> Iterator[Patch]:
        for position, segments in zip(positions, _segment_frames(dataset), strict=True):
            above = (slices.origin - position) @ normal
            above = above + np.arange(len(slices.stack)) * (slices.steps[0] @ normal)
            near = (above + tilt.clip(max=0).sum() <= depth / 2) & (
                above + tilt.clip(0).sum() >= -depth / 2
            )
            for z in np.flatnonzero(near).tolist():
                rows, columns = (
                    np.floor(slices.project(z, position, way) + 0.5).astype(int)
                    for way in (down, along)
                )
                covered = abs(slices.project(z, position, normal)) <= depth / 2
                covered &= (rows >= 0) & (rows < dataset.Rows)
                covered &= (columns >= 0) & (columns < dataset.Columns)
                flat = (rows * dataset.Columns + columns) * covered
                for number, inside in segments or [(0, np.zeros(1, bool))]:
                    if covered.any():
                        yield number, z, inside.take(flat, mode="clip") & covered

    return slices, patches()


def _structures(dataset: Dataset, frame: Frame) -> tuple[_Slices, Iterator[Patch]]:
    """A pixel belongs to a structure if its centre lies within an odd number of contours."""
    contours = [
        (int(structure.ReferencedROINumber), np.array(contour.ContourData, float).reshape(-1, 3))
        for structure in dataset.get("ROIContourSequence", ())
        for contour in structure.get("ContourSequence", ())
        if contour.ContourGeometricType.startswith("CLOSED")
    ]
    if not contours:
        raise ImageError("it has no closed contour")
    # Structures may be numbered from 0, which here stands for none.
    shift = min(number for number, _ in contours) == 0
    largest = max((points for _, points in contours), key=len)
    normal = np.linalg.svd(largest - largest.mean(axis=0), full_matrices=False)[2][-1]
    slices = _Slices(frame, normal)
    by_level: dict[float, list[tuple[int, Array]]] = defaultdict(list)
    for number, points in contours:
        at = slices.indices(points)
        if np.ptp(at[:, 0]) > 2 * OFF_GRID:
            raise ImageError("its contours are not parallel to the image's slices")
        by_level[round(float(at[:, 0].mean()), 2)].append((number + shift, at[:, 1:]))
    levels = np.array(sorted(by_level))
    # Contours from another grid, such as a CT's on its PET, reach halfway to each other.
    on_grid = abs(levels - levels.round()).max() < OFF_GRID or len(levels) == 1
    reach = 0.5 if on_grid else max(0.5, np.diff(levels).min() / 2)

    def patches() -> Iterator[Patch]:
        for z, plane in enumerate(slices.stack):
            level = levels[abs(levels - z).argmin()]
            covered: dict[int, Array] = {}
            for number, points in by_level[level] if abs(level - z) <= reach else ():
                inside = polygon2mask(plane.shape, points)  # type: ignore[no-untyped-call]
                covered[number] = covered.get(number, False) ^ inside
            yield from ((number, z, inside) for number, inside in covered.items())

    return slices, patches()
