"""What a DICOM header says of each of its frames, be it a classic or an enhanced one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from plic_cli.formats.dicom.dimensions import Index, frame_indices
from plic_cli.formats.dicom.mosaic import layout_of
from plic_cli.formats.dicom.sizes import Numbers, pixel_spacing
from plic_cli.formats.dicom.tags import value_of

MOMENT_TAGS = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("SegmentIdentificationSequence", "ReferencedSegmentNumber"),
    ("", "EchoNumbers"),
    ("MREchoSequence", "EffectiveEchoTime"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "TriggerTime"),
    ("", "FrameReferenceTime"),
    ("", "AcquisitionNumber"),
)
"""What can tell apart the images at one position, the most telling first."""


@dataclass(frozen=True, eq=False)
class Plane:
    """One frame. Lengths are in millimetres, in DICOM's patient coordinates (LPS)."""

    path: Path
    frame: int
    instance: str
    number: float | None
    position: Numbers | None
    orientation: Numbers | None
    """The direction along a row, then that down a column."""
    location: float | None
    spacing: Numbers | None
    """Between rows, then between columns."""
    depth: float | None
    """The stated distance between slices."""
    slope: float
    intercept: float
    moment: Numbers
    tiles: int = 1
    """How many slices lie along each side of the picture, if that is a mosaic."""
    index: Index = Index()  # noqa: RUF009

    @property
    def normal(self) -> Any:
        assert self.orientation is not None
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return normal / np.linalg.norm(normal)


def planes_of(dataset: Dataset, path: Path) -> list[Plane]:
    count = int(value_of(dataset, "NumberOfFrames") or 1)
    shared = list(value_of(dataset, "SharedFunctionalGroupsSequence") or ())
    own = value_of(dataset, "PerFrameFunctionalGroupsSequence") or ()
    indices = frame_indices(dataset, count) if count > 1 else [Index()]
    if len(own) >= count:
        planes = [_plane(dataset, [own[frame], *shared], path) for frame in range(count)]
    else:
        planes = _spread(_plane(dataset, shared, path), indices, dataset)
    if count == 1:
        if not (mosaic := layout_of(dataset)):
            return planes
        tile = replace(planes[0], tiles=mosaic.side)
        return [replace(tile, frame=n, position=at) for n, at in enumerate(mosaic.positions)]
    before = int(value_of(dataset, "ConcatenationFrameOffsetNumber") or 0)
    return [
        replace(plane, frame=n, number=index.slice or before + n, location=None, index=index)
        for n, (plane, index) in enumerate(zip(planes, indices, strict=True))
    ]


def _spread(first: Plane, indices: list[Index], dataset: Dataset) -> list[Plane]:
    """Place the frames of a classic multi-frame file, whose header places only the first."""
    if (count := len(indices)) == 1:
        return [first]
    places = np.array([index.slice or n for n, index in enumerate(indices, 1)]) - 1
    stated = np.array(value_of(dataset, "GridFrameOffsetVector") or (), float)
    offsets = stated - stated[0] if len(stated) else places * (first.depth or np.nan)
    if first.position is None or len(offsets) != count or not np.isfinite(offsets).all():
        return [replace(first, position=None)] * count
    return [replace(first, position=tuple(first.position + z * first.normal)) for z in offsets]


def _plane(dataset: Dataset, groups: list[Dataset], path: Path) -> Plane:
    def numbers(sequence: str, keyword: str, count: int = 1) -> Numbers | None:
        holders = (*groups, dataset) if sequence else ()
        items = [item for group in holders for item in value_of(group, sequence) or ()]
        for item in (*items, dataset):
            if found := _numbers(item, keyword, count):
                return found
        return None

    def number(sequence: str, keyword: str) -> float | None:
        found = numbers(sequence, keyword)
        return found[0] if found else None

    detector, measures = "DetectorInformationSequence", "PixelMeasuresSequence"
    position, orientation = (
        numbers(sequence, keyword, count) or numbers(detector, keyword, count)
        for sequence, keyword, count in (
            ("PlanePositionSequence", "ImagePositionPatient", 3),
            ("PlaneOrientationSequence", "ImageOrientationPatient", 6),
        )
    )
    if not (position and orientation and any(orientation[:3]) and any(orientation[3:])):
        position = orientation = None
    rescale = "PixelValueTransformationSequence"
    return Plane(
        path=path,
        frame=0,
        instance=str(value_of(dataset, "SOPInstanceUID") or path),
        number=number("", "InstanceNumber"),
        position=position,
        orientation=orientation,
        location=number("", "SliceLocation"),
        spacing=pixel_spacing(dataset, numbers),
        depth=number(measures, "SpacingBetweenSlices") or number(measures, "SliceThickness"),
        slope=number(rescale, "RescaleSlope") or number("", "DoseGridScaling") or 1.0,
        intercept=number(rescale, "RescaleIntercept") or 0.0,
        moment=tuple(number(*tag) or 0.0 for tag in MOMENT_TAGS),
    )


def _numbers(dataset: Dataset, keyword: str, count: int) -> Numbers | None:
    """None for a tag that is absent, empty or of another length."""
    value = value_of(dataset, keyword)
    if value is None or value == "":
        return None
    found = (value,) if isinstance(value, int | float | str) else tuple(value)
    return tuple(map(float, found)) if len(found) == count else None
