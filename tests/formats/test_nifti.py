import gzip

import nibabel
import numpy as np
import pytest

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources
from plic_cli.formats.opening import open_scan
from tests.formats.helpers import assert_values, image, scan, write_results

AFFINE = np.array([[0, -0.6, 2.4, 5], [0.7, 0, 0, -6], [0, 0.8, 1.8, 7], [0, 0, 0, 1]])


def save(path, values, kind=nibabel.Nifti1Image, order="<", slope=None, unit="mm"):
    volume = kind(values, AFFINE, kind.header_class(endianness=order), dtype=values.dtype)
    volume.set_qform(AFFINE + np.eye(4, k=3), "scanner")
    volume.header.set_xyzt_units(unit)
    volume.header["descrip"] = b"Secret Name"
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Secret Name"))
    if slope:
        volume.header.set_slope_inter(slope, -1024)
    nibabel.save(volume, path)
    return path


@pytest.fixture
def values(rng):
    return rng.integers(0, 4096, (16, 12, 5), "i2")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_labels_keep_the_geometry_and_nothing_else(tmp_path, values, name, kind, order):
    path = save(tmp_path / name, values, kind, order, slope=0.5, unit="micron")
    found = image(path)
    assert_values(found, values / 2 - 1024)
    assert (found.values.dtype, found.spacing, found.unit) == ("f4", (0.7, 1, 3), "um")
    labels = (values % 3).astype("u1")
    result = write_results(tmp_path / "out", scan(path), labels)[".labels.nii.gz"]
    ours, theirs = nibabel.load(result), nibabel.load(path)
    np.testing.assert_array_equal(np.asarray(ours.dataobj), labels, strict=True)
    np.testing.assert_equal(ours.get_qform(coded=True), theirs.get_qform(coded=True))
    np.testing.assert_equal(ours.get_sform(coded=True), theirs.get_sform(coded=True))
    assert ours.header.get_xyzt_units()[0] == "micron"
    assert b"Secret" not in gzip.decompress(result.read_bytes())
    assert result.read_bytes()[4:8] == bytes(4)  # gzip's time stamp


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_time_points_and_slices_keep_their_place(tmp_path, values, rng, name):
    path = save(tmp_path / name, np.stack([values, values + 1], -1))
    assert_values(scan(path).images[1], values + 1)
    assert_values(image(path, axes="XYZC"), np.stack([values, values + 1], -1))
    sliced = scan(path, slices=True)
    assert sliced.suffixes[8] == "/t001/z003"
    assert_values(sliced.images[8], values[..., 3] + 1)
    chances = rng.random((2, 16, 12), "f4")
    files = write_results(
        tmp_path / "out", sliced, np.ones((16, 12), "u1"), 8, probabilities=chances
    )
    labels = nibabel.load(files[".labels.nii.gz"])
    assert labels.shape == (16, 12, 1)
    np.testing.assert_allclose(labels.affine[:, 3], AFFINE @ (0, 0, 3, 1), atol=1e-5)
    stored = nibabel.load(files[".probabilities.nii.gz"]).get_fdata()
    np.testing.assert_array_equal(stored[:, :, 0, 1], chances[1])


@pytest.mark.parametrize("shape", [(16, 12), (16, 1, 12), (16, 12, 1, 1), (16, 12, 5, 1)])
def test_axes_of_length_one_go_and_come_back(tmp_path, rng, shape):
    values = rng.integers(1, 4, shape, "u1")
    path = save(tmp_path / "a.nii", values)
    assert_values(image(path), values.squeeze())
    files = write_results(tmp_path / "out", scan(path), values.squeeze())
    assert nibabel.load(files[".labels.nii.gz"]).shape == shape[:3]


def test_colours_and_vectors_are_channels(tmp_path, rng):
    colours = rng.integers(0, 256, (16, 12, 5, 3), "u1")
    packed = colours.view([(name, "u1") for name in "RGB"])[..., 0]
    assert_values(image(save(tmp_path / "a.nii", packed)), colours)
    assert_values(image(save(tmp_path / "b.nii", colours[:, :, :, None])), colours)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.AnalyzeImage])
def test_a_header_and_its_data_are_one_image(tmp_path, values, kind):
    nibabel.save(kind(values, np.diag([2, 2, 3, 1])), tmp_path / "a.img")
    (source,) = find_sources(tmp_path.iterdir())
    assert len(source.paths) == 2
    assert_values(open_scan(source).images[0], values)
    assert image(tmp_path / "a.img").spacing == (2, 2, 3)


def test_a_wrong_name_does_not_matter(tmp_path, values):
    assert_values(image(save(tmp_path / "a.nii", values).rename(tmp_path / "b.nii.gz")), values)
    assert_values(image(save(tmp_path / "a.nii.gz", values).rename(tmp_path / "c")), values)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_cut_file_is_refused(tmp_path, values, name):
    path = save(tmp_path / name, values)
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(ImageError, match="damaged or cut NIfTI"):
        image(path)


def test_a_flipped_bit_in_a_packed_file_is_noticed(tmp_path, rng):
    plain = save(tmp_path / "a.nii", rng.integers(0, 99, (40, 40, 40), "u1"))
    data = bytearray(gzip.compress(plain.read_bytes(), 0))
    data[30_000] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(data)
    with pytest.raises(ImageError, match="CRC"):
        image(tmp_path / "a.nii.gz")
