"""Write labels as a DICOM SEG that refers to their source's own slices."""

import hashlib
import io
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from itertools import product

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from plic_cli.errors import ImageError
from plic_cli.formats.dicom.headers import read_dataset
from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.scan import Frame
from plic_cli.types import Array

TISSUE = Code("85756007", "SCT", "Tissue")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "SliceThickness"),
)
"""The standard wants these present, and anonymisers delete them."""
LONGEST_NAME = 64
SERIES_NUMBER = 9000
"""Viewers list series by number, and this comes after a scanner's own."""


def seg_bytes(labels: Array, frame: Frame, names: Sequence[str]) -> bytes:
    """A segment for each name, numbered as the labels are. It carries the patient's tags."""
    planes = frame.dicom_planes
    if not planes:
        raise ImageError("--format seg needs a DICOM source, since a SEG refers to its slices")
    stack = labels.reshape(len(planes), *labels.shape[-2:])
    present = [z for z, plane in enumerate(planes) if plane]
    sources = [read_dataset(path) for path in dict.fromkeys(planes[z].path for z in present)]
    if (count := int(sources[0].get("NumberOfFrames") or 1)) > 1:
        if len(sources) > 1:
            raise ImageError("--format seg cannot refer to frames in several multi-frame files")
        pixels = np.zeros((count, *stack.shape[1:]), labels.dtype)
        pixels[[planes[z].frame for z in present]] = stack[present]
    else:
        pixels = stack[present]
    for source, tag in product(sources, MAY_BE_EMPTY):
        source.setdefault(tag, "")
    with warnings.catch_warnings(action="ignore"):
        try:
            seg = _segmentation(sources, pixels, names)
        except (AttributeError, ValueError) as error:
            raise ImageError(f"no SEG can refer to this source: {error}") from error
        stream = io.BytesIO()
        seg.save_as(stream)
    return stream.getvalue()


def _segmentation(sources: list[Dataset], pixels: Array, names: Sequence[str]) -> Dataset:
    """Build the SEG with no dates or random UIDs, so that the same labels give the same bytes."""
    content = [hashlib.sha256(pixels.data).hexdigest(), *names]
    content += [source.SOPInstanceUID for source in sources]
    series, instance, dimensions = (generate_uid(entropy_srcs=[kind, *content]) for kind in "sid")
    release, colours = version("plic-cli"), label_colours(len(names)).tolist()
    algorithm = highdicom.AlgorithmIdentificationSequence("plic", ARTIFICIAL_INTELLIGENCE, release)
    segments = [
        highdicom.seg.SegmentDescription(
            number,
            name.encode("ascii", "replace").decode().replace("\\", "/")[:LONGEST_NAME],
            TISSUE,
            TISSUE,
            "AUTOMATIC",
            algorithm,
            display_color=CIELabColor.from_rgb(*colours[number]),
        )
        for number, name in enumerate(names, 1)
    ]
    seg: Dataset = highdicom.seg.Segmentation(
        *(sources, pixels, "BINARY", segments, series, SERIES_NUMBER, instance, 1),
        *("plic", "plic", release, "0"),
        omit_empty_frames=bool(pixels.any()),
        series_description="plic segmentation",
    )
    del seg.InstanceCreationDate, seg.InstanceCreationTime
    seg.ContentDate = sources[0].StudyDate or "19700101"
    seg.ContentTime = sources[0].StudyTime or "000000"
    for item in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
        item.DimensionOrganizationUID = dimensions
    # highdicom adds itself here, with the time.
    seg.pop("ContributingEquipmentSequence", None)
    return seg
