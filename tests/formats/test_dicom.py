import shutil
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.encaps import encapsulate

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources
from plic_cli.formats.opening import open_scan
from tests.formats.helpers import (
    AXIAL,
    OBLIQUE,
    SAGITTAL,
    assert_values,
    dicom,
    image,
    item,
    save_dicom,
    save_series,
    scan,
    write_results,
)

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


@pytest.fixture
def volume(rng):
    return rng.integers(0, 4096, (6, 12, 16), "u2")


@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL, OBLIQUE])
def test_labels_overlay_the_series_in_another_reader(tmp_path, volume, orientation):
    folder = tmp_path / "series"
    save_series(folder, volume, orientation)
    opened = scan(folder)
    assert_values(opened.images[0], volume)
    assert opened.images[0].spacing == pytest.approx((2.5, 0.5, 0.8))
    assert opened.notes == ()
    files = write_results(tmp_path / "out", opened, (volume % 5).astype("u1"))
    assert list(files) == [".labels.nii.gz", ".preview.png"]
    source = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    labels = SimpleITK.ReadImage(files[".labels.nii.gz"])
    for name in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(labels, name)() == pytest.approx(getattr(source, name)(), abs=1e-4)
    np.testing.assert_array_equal(*map(SimpleITK.GetArrayFromImage, (labels, source % 5)))
    assert b"Secret" not in imagecodecs.gzip_decode(files[".labels.nii.gz"].read_bytes())


def test_a_tilted_gantry_keeps_each_slice_in_its_place(tmp_path, volume):
    paths = save_series(tmp_path / "series", volume, drift=(0, 0.3, 0))
    opened = scan(tmp_path / "series")
    assert opened.images[0].spacing == pytest.approx((2.5, 0.5, 0.8))
    files = write_results(tmp_path / "out", opened, np.ones(volume.shape, "u1"))
    corner = nibabel.load(files[".labels.nii.gz"]).affine @ (0, 0, 5, 1)
    assert corner[:3] * (-1, -1, 1) == pytest.approx(pydicom.dcmread(paths[5]).ImagePositionPatient)


def test_each_slice_has_its_own_rescale(tmp_path, volume):
    for z, plane in enumerate(volume):
        save_series(tmp_path, [plane], depths=[z], prefix=f"{z}-", RescaleSlope=1 + z / 2)
    assert_values(image(tmp_path), volume * (1 + np.arange(6) / 2)[:, None, None])
    assert image(tmp_path).values.dtype == "f4"


@pytest.mark.parametrize(("top", "dtype"), [(4095, "i2"), (65535, "i4")])
def test_hounsfield_units_take_the_smallest_exact_type(tmp_path, volume, top, dtype):
    volume[0, 0, 0] = top
    save_series(tmp_path, volume, RescaleSlope=1, RescaleIntercept=-1024, SeriesNumber=7)
    assert_values(image(tmp_path), volume.astype(int) - 1024)
    assert image(tmp_path).values.dtype == dtype
    assert find_sources(tmp_path.iterdir())[0].name.startswith("series-7-")


def test_missing_slices_are_left_empty_and_reported(tmp_path, volume):
    save_series(tmp_path, volume)[2].unlink()
    opened = scan(tmp_path)
    assert opened.notes == ("1 slice is missing, and left empty: z002",)
    assert opened.images[0].valid.all((1, 2)).tolist() == [True, True, False, True, True, True]
    np.testing.assert_array_equal(opened.images[0].values[3:, ..., 0], volume[3:])
    assert scan(tmp_path, slices=True).suffixes == ("/z000", "/z001", "/z003", "/z004", "/z005")


def test_rounded_positions_are_no_gaps(tmp_path, rng):
    volume = rng.integers(0, 99, (30, 4, 4), "u2")
    save_series(tmp_path, volume, depths=np.round(0.625 * np.arange(30), 1))
    assert scan(tmp_path).notes == ()
    assert image(tmp_path).spacing[0] == pytest.approx(0.625, abs=0.002)


def test_uneven_slices_are_no_volume(tmp_path, volume):
    save_series(tmp_path, volume, depths=[0, 2, 4, 6.9, 9.8, 12.7])
    with pytest.raises(ImageError, match=r"not evenly spaced.*from 2 to 2.9.*--slices"):
        scan(tmp_path)
    assert_values(scan(tmp_path, slices=True).images[4], volume[4])


def test_doubled_slices_are_reported(tmp_path, volume):
    paths = save_series(tmp_path, volume)
    shutil.copy(paths[1], tmp_path / "89 copy")
    save_series(tmp_path, volume[:1], depths=[7.5], prefix="again", AcquisitionNumber=2)
    assert scan(tmp_path).notes == ("2 slices are doubled, and left out: 89 copy again90",)
    assert_values(image(tmp_path), volume)


@pytest.mark.parametrize("tag", ["TemporalPositionIdentifier", "EchoNumbers", "AcquisitionNumber"])
def test_time_points_are_images_of_their_own(tmp_path, volume, tag):
    paths = [
        save_series(tmp_path, volume + t, prefix=f"{9 - t}-", **{tag: t + 1}) for t in range(3)
    ]
    assert scan(tmp_path).suffixes == ("/t000", "/t001", "/t002")
    assert_values(scan(tmp_path).images[1], volume + 1)
    paths[0][4].unlink()
    opened = scan(tmp_path)
    assert opened.notes == ("1 slice is missing, and left empty: t000/z004",)
    assert_values(opened.images[1], volume + 1)


def test_localisers_reports_and_other_series_leave_a_series_whole(tmp_path, volume):
    save_series(tmp_path, volume, SeriesNumber=2)
    save_series(tmp_path, volume[:3], SAGITTAL, prefix="s", SeriesInstanceUID="1.9", SeriesNumber=3)
    save_series(tmp_path, volume[:1], SAGITTAL, prefix="turned", SeriesNumber=2)
    save_series(
        tmp_path, volume[:1], prefix="scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    save_dicom(tmp_path / "report.dcm", None, SOPClassUID=uid.BasicTextSRStorage)
    scout, axial, sagittal, turned = find_sources(tmp_path.iterdir())
    assert (scout.name, turned.name) == ("scout90", "turned90")
    assert_values(open_scan(axial).images[0], volume)
    assert_values(open_scan(sagittal).images[0], volume[:3])
    with pytest.raises(ImageError, match=r"not an image.*Basic Text SR"):
        scan(tmp_path / "report.dcm")


def test_two_radiographs_of_a_series_are_no_volume(tmp_path, volume):
    paths = [
        save_dicom(tmp_path / f"{n}", volume[n], Modality="DX", InstanceNumber=n) for n in (1, 2)
    ]
    assert [source.name for source in find_sources(paths)] == ["1", "2"]


def test_slices_without_positions_go_by_number(tmp_path, volume):
    for z in (0, 1, 2, 4, 5):
        save_dicom(tmp_path / f"{9 - z}", volume[z], InstanceNumber=z + 1)
    opened = scan(tmp_path)
    assert "InstanceNumber" in opened.notes[0]
    assert "z003" in opened.notes[1]
    np.testing.assert_array_equal(opened.images[0].values[4:, ..., 0], volume[4:])


@pytest.mark.parametrize("keep", [140, 330, -30])
def test_a_cut_slice_is_never_passed_over(tmp_path, volume, keep):
    path = save_series(tmp_path, volume)[3]
    path.write_bytes(path.read_bytes()[:keep])
    (source,) = (source for source in find_sources(tmp_path.iterdir()) if path in source.paths)
    with pytest.raises(ImageError, match="87: damaged or cut" if keep < 0 else "damaged or cut"):
        open_scan(source).images[0]


def test_enhanced_frames_are_sorted_and_rescaled(tmp_path, volume):
    order = [3, 0, 5, 1, 4, 2]
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, 3 * z]),
            PixelValueTransformationSequence=item(RescaleSlope=z + 1, RescaleIntercept=-5),
        )[0]
        for z in order
    ]
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=list(AXIAL)),
        PixelMeasuresSequence=item(PixelSpacing=[0.5, 0.8]),
    )
    tags = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    found = image(save_dicom(tmp_path / "a", volume[order], **tags))
    assert_values(found, volume * np.arange(1, 7)[:, None, None] - 5)
    assert found.spacing == (3, 0.5, 0.8)


def test_a_film_s_frames_are_time_points(tmp_path, volume):
    assert_values(image(save_dicom(tmp_path / "a", volume)), volume)
    assert_values(scan(save_dicom(tmp_path / "a", volume, FrameTime=33)).images[4], volume[4])


@pytest.mark.parametrize(("kind", "value"), [("SS", -2000), ("US", 63536)])
def test_padding_is_found_before_the_rescale(tmp_path, volume, kind, value):
    stored = np.where(volume[0] < 999, -2000, volume[0].astype("i2"))
    dataset = dicom(stored, RescaleSlope=2, RescaleIntercept=-24)
    dataset.PhotometricInterpretation = "MONOCHROME1"
    dataset.add_new("PixelPaddingValue", kind, value)
    dataset.save_as(tmp_path / "a", enforce_file_format=True)
    assert_values(image(tmp_path / "a"), 2 * stored - 24)
    np.testing.assert_array_equal(image(tmp_path / "a").valid, stored != -2000)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, level=0, codecformat="j2k")),
        (uid.HTJ2KLossless, lambda a: imagecodecs.htj2k_encode(a, reversible=True)),
    ],
)
def test_compressed_signed_values_are_exact_and_a_cut_stream_fails(tmp_path, rng, syntax, encode):
    signed = rng.integers(-1000, 1000, (32, 48), "i2")
    stream = bytes(encode(signed.view("u2")))
    dataset = dicom(signed)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset["PixelData"].VR = "OB"
    for name, data in (("whole", stream), ("cut", stream[: len(stream) // 2])):
        dataset.PixelData = encapsulate([data])
        dataset.save_as(tmp_path / name, enforce_file_format=True)
    assert_values(image(tmp_path / "whole"), signed)
    with pytest.raises(ImageError, match="damaged or cut"):
        image(tmp_path / "cut")


def test_a_file_without_preamble_or_extension_is_found(tmp_path, volume):
    dataset = dicom(volume[0])
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=True, little_endian=True)
    assert_values(image(tmp_path), volume[0])


@pytest.mark.parametrize(
    "name",
    [
        *("CT_small", "MR_small_RLE", "MR_small_bigendian", "MR_small_jpeg_ls_lossless"),
        *("MR_small_jp2klossless", "693_J2KI", "JPGExtended", "image_dfl", "ExplVR_BigEnd"),
        *("SC_rgb_jls_lossy_line", "SC_rgb_rle_2frame", "examples_jpeg2k", "SC_rgb_jpeg_gdcm"),
        *("SC_rgb_dcmtk_+eb+cr", "SC_rgb_dcmtk_+eb+cy+n1", "SC_rgb_dcmtk_+eb+cy+s2"),
    ],
)
def test_real_files_match_another_reader(capfd, name):
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(SAMPLES / f"{name}.dcm")).squeeze()
    capfd.readouterr()
    lossy = "dcmtk" in name or name == "JPGExtended"
    found = image(SAMPLES / f"{name}.dcm").values.squeeze()
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=3 * lossy)


def test_a_dose_grid_is_in_grays_and_spaced_by_its_offsets():
    dataset, found = pydicom.dcmread(SAMPLES / "rtdose.dcm"), image(SAMPLES / "rtdose.dcm")
    expected = dataset.pixel_array * float(dataset.DoseGridScaling)
    np.testing.assert_allclose(found.values[..., 0], expected, rtol=1e-6)
    assert found.spacing == pytest.approx((5, 10, 10))


def test_files_that_nothing_orders_stay_apart(tmp_path, volume):
    paths = [save_dicom(tmp_path / f"{n}", volume[n], InstanceNumber=1) for n in (1, 2)]
    assert [source.name for source in find_sources(paths)] == ["1", "2"]


def test_an_ultrasound_palette_gives_its_colours():
    path = SAMPLES / "examples_palette.dcm"
    expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))[0]
    np.testing.assert_array_equal(image(path).values >> 8, expected)


def test_a_slice_that_changes_after_opening_is_refused(tmp_path, volume):
    save_series(tmp_path, volume, RescaleSlope=1, RescaleIntercept=-1024)
    opened = scan(tmp_path)
    save_series(tmp_path, volume, RescaleSlope=1, RescaleIntercept=-2048)
    with pytest.raises(ImageError, match="changed while it was being read"):
        opened.images[0]
    assert_values(image(tmp_path), volume.astype(int) - 2048)


def test_decoding_parses_no_header_again(tmp_path, volume, monkeypatch):
    save_series(tmp_path, volume)
    opened = scan(tmp_path)
    monkeypatch.delattr("plic_cli.formats.dicom.headers._parse")
    assert_values(opened.images[0], volume)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("implicit", [False, True])
def test_a_file_is_read_in_the_syntax_that_it_has_and_not_the_stated_one(tmp_path, implicit):
    pixels = np.arange(10_020, dtype="u2").reshape(60, -1)  # its length in bytes spells "HN"
    dataset = dicom(pixels)
    stated = uid.ExplicitVRLittleEndian if implicit else uid.ImplicitVRLittleEndian
    dataset.file_meta.TransferSyntaxUID, dataset.preamble = stated, bytes(128)
    dataset.save_as(tmp_path / "a", implicit_vr=implicit, little_endian=True, force_encoding=True)
    assert_values(image(tmp_path / "a"), pixels)


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian],
)
@pytest.mark.parametrize("delimited", [False, True])
def test_a_lookup_table_and_padding_apply_in_any_syntax(tmp_path, syntax, delimited):
    stored, table = np.array([[-2, -1], [0, 1]], "i2"), np.array([9, 700, 5, 300], "<u2")
    (lookup,) = item()
    lookup.add_new("LUTDescriptor", "SS", [4, -2, 16])
    lookup.add_new("LUTData", "OW", table.tobytes())
    dataset = dicom(stored, ModalityLUTSequence=[lookup])
    dataset["ModalityLUTSequence"].is_undefined_length = delimited
    dataset.add_new("PixelPaddingValue", "SS", -2)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "a", enforce_file_format=True)
    assert_values(image(tmp_path / "a"), table.reshape(2, 2))
    assert image(tmp_path / "a").valid.tolist() == [[False, True], [True, True]]


def test_a_slice_cut_between_rows_and_columns_fails_alone(tmp_path, volume):
    path = save_series(tmp_path, volume)[3]
    path.write_bytes(path.read_bytes().partition(b"\x28\0\x11\0US")[0])
    cut, series = find_sources(tmp_path.iterdir())
    assert (cut.paths, len(series.paths)) == ((path,), len(volume) - 1)
