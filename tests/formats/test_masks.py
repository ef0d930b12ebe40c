import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from plic_cli.errors import ImageError
from plic_cli.formats.opening import read_labels
from tests.formats.helpers import OBLIQUE, image, save_series, scan, write_results


@pytest.fixture
def inside(rng):
    return rng.random((5, 12, 16)) < 0.5


def tiff(path, values, axes="ZYX"):
    tifffile.imwrite(path, values.astype("u1"), metadata={"axes": axes}, photometric="minisblack")
    return path


def png(path, values):
    Image.fromarray(values).save(path)
    return path


def test_a_mask_adds_to_what_the_file_excludes(tmp_path, inside):
    path = png(tmp_path / "a.png", np.dstack([inside[0], inside[1]]).astype("u1"))
    found = image(path, png(tmp_path / "m.png", inside[2]))
    np.testing.assert_array_equal(found.valid, inside[1] & inside[2])


def test_a_wrong_shape_is_an_error_that_names_both(tmp_path, inside):
    path = png(tmp_path / "a.png", inside[0])
    with pytest.raises(ImageError, match=r"mask m.png is 16x12 \(YX\), and the image is 12x16"):
        scan(path, png(tmp_path / "m.png", inside[0].T))
    with pytest.raises(ImageError, match=r"is 16x12 \(YX\), and the image is 12x16"):
        scan(tiff(tmp_path / "a.tif", inside), tmp_path / "m.png")
    with pytest.raises(ImageError, match=r"is 5x12x16 \(ZYX\), and the image is 12x16"):
        scan(path, tmp_path / "a.tif")


def test_a_damaged_or_absent_mask_is_named(tmp_path, inside):
    path, mask = png(tmp_path / "a.png", inside[0]), png(tmp_path / "m.png", inside[1])
    mask.write_bytes(mask.read_bytes()[:-30])
    with pytest.raises(ImageError, match=r"mask m.png: damaged"):
        image(path, mask)
    with pytest.raises(ImageError, match=r"mask none.png: cannot be read"):
        image(path, tmp_path / "none.png")


def test_masks_for_time_points_and_slices(tmp_path, inside):
    path = tiff(tmp_path / "a.tif", np.stack([inside, inside]), "TZYX")
    flat, deep = png(tmp_path / "m.png", inside[0]), tiff(tmp_path / "m.tif", inside)
    moving = tiff(tmp_path / "t.tif", np.stack([inside, ~inside]), "TZYX")
    np.testing.assert_array_equal(scan(path, deep).images[1].valid, inside)
    np.testing.assert_array_equal(scan(path, moving).images[1].valid, ~inside)
    for mask, expected in ((flat, inside[0]), (deep, inside[3]), (moving, ~inside[3])):
        np.testing.assert_array_equal(scan(path, mask, slices=True).images[8].valid, expected)
    with pytest.raises(ImageError, match="has 2 frames, and the image has 1"):
        scan(deep, moving)


def test_a_plain_stack_masks_a_film_frame_by_frame(tmp_path, inside):
    path, mask = tiff(tmp_path / "a.tif", inside, "TYX"), tiff(tmp_path / "m.tif", inside, "QYX")
    np.testing.assert_array_equal(scan(path, mask, axes="TYX").images[3].valid, inside[3])


def test_colour_clear_and_lossy_masks(tmp_path):
    inside = np.hypot(*(np.indices((40, 50)) - 20)) < 13
    path = png(tmp_path / "a.png", inside)
    for name, colour in (("m.png", (0, 0, 9)), ("m.png", (0, 0, 0, 255)), ("m.jpg", (255,) * 3)):
        mask = png(tmp_path / name, inside[..., None] * np.array(colour, "u1"))
        np.testing.assert_array_equal(image(path, mask).valid, inside)


def test_a_converted_mask_is_turned_to_fit_its_series(tmp_path, inside):
    folder = tmp_path / "series"
    save_series(folder, inside.astype("u2"), OBLIQUE)
    labels = write_results(tmp_path / "out", scan(folder), inside.astype("u1"))[".labels.nii.gz"]
    turned = nibabel.load(labels).as_reoriented([[2, 1], [0, -1], [1, -1]])
    nibabel.save(turned, tmp_path / "m.nii")
    for mask in (labels, tmp_path / "m.nii", folder):
        np.testing.assert_array_equal(image(folder, mask).valid, inside)
        np.testing.assert_array_equal(scan(folder, mask, slices=True).images[2].valid, inside[2])
    moved = nibabel.Nifti1Image(np.asarray(turned.dataobj), turned.affine + 99 * np.eye(4, k=3))
    nibabel.save(moved, tmp_path / "m.nii")
    with pytest.raises(ImageError, match=r"m.nii lies at .*, and the image at \(-10, 20, 30\)"):
        scan(folder, tmp_path / "m.nii")


def test_a_plane_masks_a_volume(tmp_path, inside):
    nibabel.save(nibabel.Nifti1Image(inside.T.astype("u1"), np.eye(4)), tmp_path / "a.nii")
    plane, expected = png(tmp_path / "m.png", inside[0]), np.stack([inside[0]] * 5)
    np.testing.assert_array_equal(image(tiff(tmp_path / "a.tif", inside), plane).valid, expected)
    np.testing.assert_array_equal(image(tmp_path / "a.nii", plane).valid, expected.T)


def test_a_mask_on_another_grid_is_resampled_as_by_itk(tmp_path, inside, rng):
    save_series(tmp_path / "series", inside.astype("u2"), OBLIQUE)
    mask = SimpleITK.GetImageFromArray(rng.integers(0, 2, (9, 11, 13), "u1"))
    mask.SetOrigin((1.1, -23.3, 21.7))
    mask.SetSpacing((1.7, 1.3, 1.9))
    SimpleITK.WriteImage(mask, tmp_path / "m.nrrd")
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "series"))
    laid = SimpleITK.Resample(
        mask, SimpleITK.ReadImage(names), interpolator=SimpleITK.sitkNearestNeighbor
    )
    expected = SimpleITK.GetArrayFromImage(laid)
    assert expected.mean() > 0.1
    np.testing.assert_array_equal(image(tmp_path / "series", tmp_path / "m.nrrd").valid, expected)
    sliced = scan(tmp_path / "series", tmp_path / "m.nrrd", slices=True)
    np.testing.assert_array_equal(sliced.images[3].valid, expected[3])


def test_formats_with_opposite_axis_orders_fit_each_other(tmp_path, inside):
    nibabel.save(nibabel.Nifti1Image(inside.T.astype("u1"), np.eye(4)), tmp_path / "a.nii")
    stack = tiff(tmp_path / "a.tif", inside)
    np.testing.assert_array_equal(image(stack, tmp_path / "a.nii").valid, inside)
    np.testing.assert_array_equal(image(tmp_path / "a.nii", stack).valid, inside.T)


def test_coloured_truth_is_numbered_with_black_as_zero(tmp_path, rng):
    labels = rng.integers(0, 3, (12, 16))
    colours = np.array([[0, 0, 0], [0, 9, 9], [7, 0, 0]], "u1")
    np.testing.assert_array_equal(read_labels(png(tmp_path / "a.png", colours[labels])), labels)
    lit = np.maximum(labels, 1)
    np.testing.assert_array_equal(read_labels(png(tmp_path / "a.png", colours[lit])), lit)
