"""Sizes, places and dimensions of DICOM, as ITK and the standard have them."""

import gzip
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from scipy.spatial.transform import Rotation

from plic_cli.errors import ImageError
from tests.formats.helpers import (
    AXIAL,
    SAGITTAL,
    assert_values,
    image,
    item,
    save_dicom,
    save_series,
    scan,
    write_results,
)

STACK, PLACE, TIME, PRIVATE = 0x00209056, 0x00209057, 0x00209128, 0x20051429


@pytest.fixture
def frames(rng):
    return rng.integers(0, 4096, (12, 8, 10), "u2")


@pytest.mark.parametrize(("decimals", "cosines"), [(1, 3), (2, 6), (3, 4)])
@pytest.mark.parametrize("seed", range(3))
def test_itk_opens_the_labels_of_rounded_positions(tmp_path, frames, decimals, cosines, seed):
    axes = Rotation.random(random_state=seed).as_matrix()
    points = np.array([-101.237, -88.414, 20.116]) + np.outer(2.0 * np.arange(12), axes[2])
    for z, plane in enumerate(frames):
        place = {
            "ImagePositionPatient": points[z].round(decimals).tolist(),
            "ImageOrientationPatient": axes[:2].round(cosines).ravel().tolist(),
        }
        save_dicom(tmp_path / f"mr/{z}", plane, PixelSpacing=[0.2, 0.2], **place)
    opened = scan(tmp_path / "mr")
    files = write_results(tmp_path / "out", opened, np.ones(frames.shape, "u1"))
    assert (opened.notes, list(files)) == ((), [".labels.nii.gz", ".preview.png"])
    corner = SimpleITK.ReadImage(files[".labels.nii.gz"]).TransformIndexToPhysicalPoint((9, 0, 11))
    assert corner == pytest.approx(points[11] + 1.8 * axes[0], abs=2 * 10**-decimals)


def test_itk_opens_the_labels_of_a_tilted_gantry(tmp_path, frames):
    save_series(tmp_path / "ct", frames, drift=(0, 0.3, 0))
    labels = (frames % 4).astype("u1")
    found = SimpleITK.ReadImage(
        write_results(tmp_path / "out", scan(tmp_path / "ct"), labels)[".labels.nrrd"]
    )
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(found), labels)
    assert found.TransformIndexToPhysicalPoint((1, 0, 4)) == pytest.approx((10.8, -17, 40))


def nuclear(path, frames, kind, **vectors):
    return save_dicom(
        path,
        frames,
        SOPClassUID=uid.NuclearMedicineImageStorage,
        Modality="NM",
        ImageType=["ORIGINAL", "PRIMARY", kind],
        FrameIncrementPointer=list(vectors),
        PixelSpacing=[4, 4],
        SpacingBetweenSlices=5,
        DetectorInformationSequence=item(
            ImagePositionPatient=[0, 0, 0], ImageOrientationPatient=list(AXIAL)
        ),
        **{name: vector.tolist() for name, vector in vectors.items()},
    )


def test_the_gates_of_a_spect_are_time_points(tmp_path, frames):
    slots, slices = np.indices((3, 4)).reshape(2, -1) + 1
    path = nuclear(
        tmp_path / "a", frames, "RECON GATED TOMO", TimeSlotVector=slots, SliceVector=slices
    )
    opened = scan(path)
    assert (opened.suffixes, opened.notes) == (("/t000", "/t001", "/t002"), ())
    assert_values(opened.images[1], frames[4:8])
    assert opened.images[1].spacing == (5, 4, 4)


def test_energy_windows_and_detectors_share_no_classes(tmp_path, frames):
    windows, detectors, times = np.indices((2, 2, 3)).reshape(3, -1) + 1
    vectors = {"EnergyWindowVector": windows, "DetectorVector": detectors, "TimeSliceVector": times}
    views = scan(nuclear(tmp_path / "a", frames, "DYNAMIC", **vectors)).positions()
    assert views[2].suffixes == ("/s02/t000", "/s02/t001", "/s02/t002")
    assert_values(views[2].images[1], frames[7])


def enhanced(path, frames, pointers, indices, depths, orientations=(AXIAL,) * 12, **tags):
    groups = [
        item(
            FrameContentSequence=item(DimensionIndexValues=list(map(int, index))),
            PlaneOrientationSequence=item(ImageOrientationPatient=list(cosines)),
            PlanePositionSequence=item(
                ImagePositionPatient=(z * np.cross(cosines[:3], cosines[3:])).tolist()
            ),
        )[0]
        for index, z, cosines in zip(indices, depths, orientations, strict=False)
    ]
    return save_dicom(
        path,
        frames,
        DimensionIndexSequence=[item(DimensionIndexPointer=tag)[0] for tag in pointers],
        PerFrameFunctionalGroupsSequence=groups,
        **tags,
    )


def test_enhanced_frames_follow_their_indices_in_any_order(tmp_path, frames, rng):
    indices, order = np.indices((3, 4)).reshape(2, -1).T + 1, rng.permutation(12)
    path = enhanced(tmp_path / "a", frames[order], [PRIVATE, PLACE], indices[order], order % 4)
    for t, found in enumerate(scan(path).images):
        assert_values(found, frames[4 * t : 4 * t + 4])


def test_stacks_and_stations_are_images_of_their_own(tmp_path, frames):
    indices = np.indices((2, 6)).reshape(2, -1).T + 1
    turned = [AXIAL] * 6 + [SAGITTAL] * 6
    stacks = enhanced(tmp_path / "a", frames, [STACK, PLACE], indices, np.arange(12) % 6, turned)
    for path in (stacks, enhanced(tmp_path / "b", frames, [TIME, PLACE], indices, range(12))):
        assert scan(path).suffixes == ("/s00", "/s01")
        assert_values(scan(path).images[1], frames[6:])


def test_an_index_that_counts_frames_parts_nothing(tmp_path, frames):
    counts = np.arange(1, 13)[:, None]
    assert_values(image(enhanced(tmp_path / "a", frames, [PRIVATE], counts, range(12))), frames)


def test_the_files_of_a_concatenation_are_one_volume(tmp_path, frames):
    for number, part in enumerate((range(6), range(6, 12)), 1):
        tags = {"ConcatenationUID": "1.2.9", "InConcatenationTotalNumber": 2}
        tags["InConcatenationNumber"] = number
        path = enhanced(tmp_path / f"{number}", frames[part], [PLACE], np.c_[part], part, **tags)
    assert_values(image(tmp_path), frames)
    with pytest.raises(ImageError, match="only 1 of its 2 files"):
        scan(path)


DETECTOR = {"ImagerPixelSpacing": [0.2, 0.4]}
FACTOR = DETECTOR | {"EstimatedRadiographicMagnificationFactor": 2}
REGION = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}


@pytest.mark.parametrize(
    "tags",
    [
        FACTOR,
        FACTOR | {"PixelSpacing": [0.2, 0.4]},
        FACTOR | {"PixelSpacing": [0.1, 0.2], "EstimatedRadiographicMagnificationFactor": 3},
        DETECTOR | {"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 500},
        {"ImagePlanePixelSpacing": [0.15, 0.3], "RTImageSID": 1500, "RadiationMachineSAD": 1000},
        {"SequenceOfUltrasoundRegions": item(PhysicalDeltaY=0.01, PhysicalDeltaX=0.02, **REGION)},
    ],
)
def test_sizes_are_those_in_the_patient(tmp_path, frames, tags):
    found = image(save_dicom(tmp_path / "a", frames[0], Modality="DX", **tags))
    assert found.spacing == pytest.approx((0.1, 0.2))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"RescaleSlope": 1, "RescaleIntercept": -1024}, True),
        ({"RescaleSlope": 1, "RescaleType": "US"}, False),
        ({"Modality": "PT", "Units": "BQML"}, True),
        ({"Modality": "PT", "Units": "CNTS"}, False),
        ({"Modality": "MR", "RescaleSlope": 2}, False),
    ],
)
def test_physical_units_are_calibrated(tmp_path, frames, tags, expected):
    assert image(save_dicom(tmp_path / "a", frames[0], **tags)).calibrated is expected


def test_itk_reads_the_pixel_size_of_a_label_tiff(tmp_path, frames):
    opened = scan(save_dicom(tmp_path / "a", frames[0], PixelSpacing=[0.5, 0.8]))
    path = write_results(tmp_path / "out", opened, np.ones((8, 10), "u1"), tif=True)[".labels.tif"]
    assert SimpleITK.ReadImage(path).GetSpacing() == pytest.approx((0.8, 0.5))


@pytest.mark.filterwarnings("ignore:The DICOM readers are highly experimental")
def test_a_siemens_mosaic_is_a_volume(tmp_path, rng):
    from nibabel.nicom import dicomwrappers

    with gzip.open(Path(dicomwrappers.__file__).parent / "tests/data/siemens_dwi_0.dcm.gz") as file:
        dataset = pydicom.dcmread(file)
    dataset.PixelData = rng.integers(0, 4096, (dataset.Rows, dataset.Columns), "u2").tobytes()
    dataset.save_as(tmp_path / "a.dcm")
    expected, opened = dicomwrappers.wrapper_from_data(dataset), scan(tmp_path / "a.dcm")
    assert_values(opened.images[0], np.moveaxis(expected.get_data(), 2, 0))
    place = opened.frames[0].placement
    corner = (place.origin + np.array([47, 5, 9]) @ place.steps) * (-1, -1, 1)
    assert corner == pytest.approx((expected.affine @ (5, 9, 47, 1))[:3], abs=0.01)
    assert opened.notes == ()
