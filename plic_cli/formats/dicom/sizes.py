"""The size of a pixel in the patient, where a header gives that of the detector or none."""

from collections.abc import Callable
from typing import Any

from pydicom import Dataset

Numbers = tuple[float, ...]
Lookup = Callable[[str, str, int], Numbers | None]
"""Gives a tag's numbers, from its functional group's name, its keyword and their count."""
CENTIMETRES = 3
"""The code of that unit in an ultrasound region."""


def pixel_spacing(dataset: Dataset, numbers: Lookup) -> Numbers | None:
    """Between rows, then between columns, in millimetres (PS3.3 10.7)."""
    stated = numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    detector = numbers("FramePixelDataPropertiesSequence", "ImagerPixelSpacing", 2)
    # Equal to the detector's, the stated spacing has not been corrected for magnification.
    if stated and (stated != detector or dataset.get("PixelSpacingCalibrationType")):
        return stated
    calibration = "ProjectionPixelCalibrationSequence"
    if in_beam := numbers(calibration, "ObjectPixelSpacingInCenterOfBeam", 2):
        return in_beam
    if detector := detector or numbers("", "ImagePlanePixelSpacing", 2):
        return tuple(length / _magnification(numbers) for length in detector)
    return _ultrasound_spacing(dataset)


def _magnification(numbers: Lookup) -> float:
    """How much larger the shadow on the detector is than the patient, since the beam spreads."""

    def number(keyword: str) -> float:
        return (numbers("XRayGeometrySequence", keyword, 1) or (0,))[0]

    if (factor := number("EstimatedRadiographicMagnificationFactor")) >= 1:
        return factor
    far = number("DistanceSourceToDetector") or number("RTImageSID")
    patient = ("DistanceSourceToPatient", "DistanceSourceToIsocenter", "RadiationMachineSAD")
    near = next(filter(None, map(number, patient)), 0)
    return far / near if 0 < near < far else 1


def _ultrasound_spacing(dataset: Dataset) -> Numbers | None:
    """The pixel size, if all regions have the same one. A Doppler trace has none: it shows time."""
    scales: set[tuple[Any, Any]] = {
        (r.get("PhysicalDeltaY"), r.get("PhysicalDeltaX"))
        if r.get("PhysicalUnitsXDirection") == r.get("PhysicalUnitsYDirection") == CENTIMETRES
        else (None, None)
        for r in dataset.get("SequenceOfUltrasoundRegions") or ()
        if r.get("PhysicalUnitsXDirection") or r.get("PhysicalUnitsYDirection")
    }
    if len(scales) != 1 or not all(scale := scales.pop()):
        return None
    return tuple(10 * abs(length) for length in scale)
