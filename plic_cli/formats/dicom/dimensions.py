"""What a multi-frame header says of each frame's place along its dimensions.

Nuclear medicine lists vectors in its Frame Increment Pointer (PS3.3 C.8.4.8). Enhanced files give
each frame Dimension Index Values (C.7.6.17).
"""

from typing import Any, NamedTuple

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

SLICE = "SliceVector"
APART = (
    *("EnergyWindowVector", "DetectorVector", "StackID", "ImageOrientationPatient"),
    *("FrameType", "ComplexImageComponent", "PlaneOrientationSequence", "DataType"),
)
"""Frames that differ in one of these show different things, and share no classes."""
ALONG_STACK = (
    *(SLICE, "InStackPositionNumber", "ImagePositionPatient", "ImagePositionVolume"),
    "PlanePositionSequence",
)


class Index(NamedTuple):
    """One frame's place."""

    part: tuple[Any, ...] = ()
    """Which of the file's separate images it belongs to."""
    moment: tuple[int, ...] = ()
    """Its time point, gate, echo or angle."""
    slice: int | None = None
    """From 1, where the frames have no positions of their own."""


def frame_indices(dataset: Dataset, count: int) -> list[Index]:
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    if len(own) < count:
        names = [keyword_for_tag(tag) for tag in _listed(dataset.get("FrameIncrementPointer"))]
        # Only the vectors of nuclear medicine hold indices. Others hold times or angles.
        vectors = {n: _listed(dataset.get(n)) for n in names if n and _is_nuclear(dataset, n)}
        vectors = {name: vector for name, vector in vectors.items() if len(vector) == count}
        return [_index({name: v[i] for name, v in vectors.items()}) for i in range(count)]
    pointers = (d.get("DimensionIndexPointer") for d in dataset.get("DimensionIndexSequence") or ())
    names = [keyword_for_tag(tag or 0) or f"{tag} {n}" for n, tag in enumerate(pointers)]
    indices = []
    for groups in own[:count]:
        (content, *_) = groups.get("FrameContentSequence") or [Dataset()]
        values = dict(zip(names, _listed(content.get("DimensionIndexValues")), strict=False))
        indices.append(_index({"StackID": str(content.get("StackID") or "").zfill(16)} | values))
    return indices


def _index(values: dict[str, Any]) -> Index:
    return Index(
        tuple(value for name, value in values.items() if name in APART),
        tuple(value for name, value in values.items() if name not in (*APART, *ALONG_STACK)),
        values.get(SLICE),
    )


def _is_nuclear(dataset: Dataset, keyword: str) -> bool:
    return keyword in dataset and dataset[keyword].tag.group == 0x54


def _listed(value: Any) -> list[Any]:
    """pydicom gives a lone value in place of a list of one."""
    return [] if value is None else [value] if isinstance(value, int) else list(value)
