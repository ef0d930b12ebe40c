"""NRRD, MetaImage, MGH and MRC, as ITK and nibabel read them."""

import bz2
import gzip
import io

import mrcfile
import nibabel
import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources, source_at
from plic_cli.formats.opening import open_scan
from plic_cli.formats.read_options import ReadOptions
from tests.formats.helpers import (
    assert_refused_when_cut,
    assert_values,
    assert_windows_agree,
    image,
    scan,
    write_results,
)

ITK_NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"]


@pytest.fixture
def volume(rng):
    return rng.integers(-999, 999, (5, 12, 16), "i2")


def save_itk(path, values, packed=False, **options):
    picture = SimpleITK.GetImageFromArray(values, **options)
    count = picture.GetDimension()
    picture.SetSpacing((0.5, 0.7, 2)[:count])
    picture.SetOrigin((10, -20, 5)[:count])
    turn = Rotation.from_euler("zyx", [30, 10 * (count - 2), 0], degrees=True).as_matrix()
    picture.SetDirection(turn[:count, :count].ravel())
    SimpleITK.WriteImage(picture, path, packed)
    return picture


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", ITK_NAMES)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[0]], ids=["volume", "plane"])
def test_itk_finds_the_labels_where_the_source_is(tmp_path, volume, rng, name, packed, part):
    values, path = volume[part], tmp_path / name
    source = save_itk(path, values, packed)
    (found,) = find_sources(tmp_path.iterdir())
    assert len(found.paths) == 1 + name.endswith(("nhdr", "mhd"))
    assert_values(image(path), values)
    assert image(path).spacing == pytest.approx(source.GetSpacing()[::-1])
    assert_windows_agree(scan(path).frames[0], rng)
    files = write_results(tmp_path / "out", scan(path), (values % 3).astype("u1"))
    labels = SimpleITK.ReadImage(files[".labels.nii.gz"])
    for name in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(labels, name)() == pytest.approx(getattr(source, name)(), abs=1e-5)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(labels), values % 3)
    assert_refused_when_cut(path, found.paths[-1])


@pytest.mark.parametrize("name", ITK_NAMES)
def test_vectors_are_channels(tmp_path, volume, name):
    values = np.stack([volume, -volume], -1)
    save_itk(tmp_path / name, values, isVector=True)
    assert_values(image(tmp_path / name), values)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii.gz"])
def test_a_compressed_volume_gives_windows_from_scratch(tmp_path, volume, rng, name):
    save_itk(tmp_path / name, volume, packed=True)
    assert not scan(tmp_path / name).frames[0].gives_windows
    (frame,) = open_scan(source_at(tmp_path / name), ReadOptions(scratch=tmp_path)).frames
    assert frame.gives_windows
    assert_values(frame.image(), image(tmp_path / name).values)
    assert_windows_agree(frame, rng)


@pytest.mark.parametrize(
    ("fields", "pack"),
    [
        ("encoding: raw\nbyte skip: -1", lambda data: b"junk" + data),
        ("encoding: raw\nline skip: 1", lambda data: b"a line\n" + data),
        ("encoding: gz\nbyteskip: 2", lambda data: gzip.compress(b"xx" + data)),
        ("encoding: bzip2", bz2.compress),
        ("encoding: ascii", lambda data: " ".join(map(str, np.frombuffer(data, ">i2"))).encode()),
    ],
)
def test_nrrd_as_teem_and_slicer_write_it(tmp_path, volume, fields, pack):
    header = (
        "NRRD0005\ntype: signed short int\ndimension: 3\nsizes: 16 12 5\nendian: big\nspace: RAS\n"
        'space directions: (2,0,0) (0,3,0) (0,0,4)\nspace origin: (1,2,3)\nspace units: "microns" '
        f'"microns" "microns"\n{fields}\n\n'
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + pack(volume.astype(">i2").tobytes()))
    found = image(tmp_path / "a.nrrd")
    assert_values(found, volume)
    assert (found.spacing, found.unit) == ((4, 3, 2), "um")
    assert scan(tmp_path / "a.nrrd").frames[0].placement.origin == pytest.approx((1e-3, 2e-3, 3e-3))


def test_an_absent_data_file_is_named(tmp_path, volume):
    save_itk(tmp_path / "a.mhd", volume)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(ImageError, match=r"should be in a\.raw, which is absent"):
        scan(tmp_path / "a.mhd")


@pytest.mark.parametrize("header", ["a.mhd", "a.nhdr"])
@pytest.mark.parametrize("data", ["LISTERIA.raw", "50%_dose.raw"])
def test_a_data_file_s_name_is_not_taken_for_a_list(tmp_path, volume, header, data):
    save_itk(path := tmp_path / header, volume)
    path.write_text(path.read_text().replace("a.raw", data))
    (tmp_path / "a.raw").rename(tmp_path / data)
    assert_values(image(path), volume)
    path.write_text(path.read_text().replace(data, "slice%02d.raw 1 5 1"))
    with pytest.raises(ImageError, match="spread over several files"):
        scan(path)


def test_nrrd_in_hexadecimal_is_not_read_as_decimal(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nencoding: hex\n\n"
    (tmp_path / "a.nrrd").write_text(header + "10 20 30 40")
    with pytest.raises(ImageError, match="only raw, text"):
        scan(tmp_path / "a.nrrd")


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh"])
def test_freesurfer_s_labels_lie_on_their_source(tmp_path, volume, name):
    affine = np.array([[-1, 0, 0, 12], [0, 0, 2, -9], [0, -1.5, 0, 7], [0, 0, 0, 1]])
    nibabel.save(nibabel.MGHImage(volume, affine), path := tmp_path / name)
    assert_values(image(path), volume)
    assert image(path).spacing == pytest.approx((1, 1.5, 2))
    files = write_results(tmp_path / "out", scan(path), (volume % 3).astype("u1"))
    labels = nibabel.load(files[".labels.nii.gz"])
    np.testing.assert_allclose(labels.affine, affine)
    np.testing.assert_array_equal(labels.dataobj, volume % 3)
    assert_refused_when_cut(path)


@pytest.mark.parametrize("name", ["a.mrc", "a.rec", "a.map.gz"])
def test_mrc_labels_keep_the_cell_and_the_origin(tmp_path, volume, name):
    path = tmp_path / name
    with mrcfile.new(path, volume, compression="gzip" if "gz" in name else None) as file:
        file.voxel_size, file.header.origin = (5, 6, 8), (10, 20, 30)
        file.set_extended_header(np.zeros(3, "V8"))
        file.add_label("Secret")
    assert len(find_sources([path])) == 1
    assert_values(image(path), volume)
    assert (image(path).spacing, image(path).unit) == ((8, 6, 5), "angstrom")
    result = write_results(tmp_path / "out", scan(path), (volume % 3).astype("u1"))[".labels.mrc"]
    labels = SimpleITK.ReadImage(result)
    assert (labels.GetSpacing(), labels.GetOrigin()) == ((5, 6, 8), (10, 20, 30))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(labels), volume % 3)
    assert b"Secret" not in result.read_bytes()
    assert mrcfile.validate(result, io.StringIO())
    assert_refused_when_cut(path)


def test_imod_s_bytes_are_unsigned(tmp_path, volume):
    mrcfile.write(tmp_path / "a.mrc", volume.astype("i1"))
    assert_values(image(tmp_path / "a.mrc"), volume.astype("i1"))
    data = bytearray((tmp_path / "a.mrc").read_bytes())
    data[152:156] = b"IMOD"
    (tmp_path / "a.mrc").write_bytes(data)
    assert_values(image(tmp_path / "a.mrc"), volume.astype("u1"))


def test_a_header_beyond_the_limit_is_refused_at_once(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 99999 99999 9999\nencoding: gz\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(ImageError, match=r"limit is 1e\+13"):
        scan(tmp_path / "a.nrrd")
