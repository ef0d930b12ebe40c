"""Images that come in several files: --group and VRT."""

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine

from plic_cli.errors import ImageError, UsageError
from plic_cli.formats.files.group_pattern import Pattern, suggest
from plic_cli.formats.files.sources import find_sources
from plic_cli.formats.opening import open_scan
from plic_cli.formats.read_options import ReadOptions
from tests.formats.helpers import (
    UTM,
    assert_refused_when_cut,
    assert_values,
    assert_windows_agree,
    image,
    save_map,
    scan,
    write_results,
)


@pytest.fixture
def volume(rng):
    return rng.integers(1, 999, (12, 10, 14), "u2")


def sources(folder, pattern):
    return Pattern(pattern).join(find_sources(folder.iterdir()))


def grouped(folder, pattern, **options):
    return open_scan(sources(folder, pattern)[0], ReadOptions.of({"group": pattern, **options}))


@pytest.mark.parametrize("name", ["rec_{}.tif", "REC_{:04}.TIF"])
@pytest.mark.parametrize("step", [1, 5])
def test_slices_come_in_the_order_of_their_numbers(tmp_path, volume, rng, name, step):
    for z, plane in enumerate(volume):
        tifffile.imwrite(tmp_path / name.format(z * step), plane)
    tifffile.imwrite(tmp_path / "rec_preview.tif", volume[0])
    assert [source.name for source in sources(tmp_path, "rec_{z}.tif")] == ["", "rec_preview.tif"]
    assert_values(grouped(tmp_path, "rec_{z}.tif").images[0], volume)
    (tmp_path / name.format(3 * step)).unlink()
    opened = grouped(tmp_path, "rec_{z}.tif")
    assert opened.notes == (f"missing, and left empty: {name.format(3 * step).lower()}",)
    assert opened.images[0].valid.all((1, 2)).tolist() == [z != 3 for z in range(12)]
    np.testing.assert_array_equal(opened.images[0].values[4:, ..., 0], volume[4:])
    assert_windows_agree(opened.frames[0], rng)
    assert "/z003" not in grouped(tmp_path, "rec_{z}.tif", slices=True).suffixes


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("2.tif", lambda a: a[0, :9], r"2\.tif is 9x14"),
        ("2.tif", lambda a: a[0].astype("u1"), r"2\.tif has 1 bytes a value, and the others 2"),
        ("2.tif", lambda a: a, r"2\.tif holds a volume"),
        ("02.tif", lambda a: a[0], r"02\.tif and 2\.tif have the same place"),
        ("900.tif", lambda a: a[0], "none is between 3 and 900"),
    ],
)
def test_a_misfit_is_named(tmp_path, volume, name, change, cause):
    for z in range(4):
        tifffile.imwrite(tmp_path / f"{z}.tif", volume[z])
    tifffile.imwrite(tmp_path / name, change(volume))
    with pytest.raises(ImageError, match=cause):
        grouped(tmp_path, "{z}.tif")


def test_times_slices_and_channels_together(tmp_path, volume):
    values = volume.reshape(2, 3, 2, 10, 14)
    for t, z, c in np.ndindex(2, 3, 2):
        tifffile.imwrite(tmp_path / f"day{t + 9}_z{z}_{('DAPI', 'GFP')[c]}.tif", values[t, z, c])
    opened = grouped(tmp_path, "{t}_z{z}_{c}.tif")
    assert opened.suffixes == ("/t000", "/t001")
    assert_values(opened.images[1], np.moveaxis(values[1], 1, -1))
    assert_values(grouped(tmp_path, "{t}_z{z}_{c}.tif", channels="gfp").images[0], values[0, :, 1])


def test_bands_come_onto_the_finest_grid_and_keep_their_numbers(tmp_path, volume, rng):
    fine, coarse = volume[:1], volume[1:2, :5, :7]
    save_map(tmp_path / "a_B04.tif", fine)
    save_map(
        tmp_path / "a_B11.tif", coarse, transform=UTM @ Affine.scale(2), nodata=coarse[0, 0, 0]
    )
    opened = grouped(tmp_path, "{image}_B{c}.tif")
    assert opened.channels == (4, 11)
    assert_values(opened.images[0], np.dstack([fine[0], np.kron(coarse[0], np.ones((2, 2)))]))
    assert not opened.images[0].valid[:2, :2].any()
    assert_windows_agree(opened.frames[0], rng)
    with rasterio.open(
        write_results(tmp_path / ".out", opened, fine[0] % 3)[".labels.tif"]
    ) as file:
        assert (file.transform, file.crs) == (UTM, "EPSG:32633")
    save_map(tmp_path / "b_B04.tif", fine)
    assert sources(tmp_path, "{image}_B{c}.tif")[1].problem.startswith("it lacks b_B11.tif")


def test_contrasts_are_turned_onto_one_grid(tmp_path, volume):
    first = nibabel.Nifti1Image(volume, np.diag([1, 2, 3, 1]))
    nibabel.save(first, tmp_path / "p_1_t1.nii.gz")
    nibabel.save(first.as_reoriented([[1, -1], [0, 1], [2, 1]]), tmp_path / "p_1_t2.nii.gz")
    assert sources(tmp_path, "{image}_{c}.nii.gz")[0].name == "p_1"
    opened = grouped(tmp_path, "{image}_{c}.nii.gz")
    assert_values(opened.images[0], np.stack([volume, volume], -1))
    labels = nibabel.load(write_results(tmp_path / "out", opened, volume % 3)[".labels.nii.gz"])
    np.testing.assert_array_equal(labels.affine, first.affine)
    np.testing.assert_array_equal(labels.dataobj, volume % 3)


@pytest.mark.parametrize("text", ["a.tif", "{image}.tif", "{z}{z}.tif", "{x}.tif", "a/{z}.tif"])
def test_a_bad_pattern_is_bad_usage(text):
    with pytest.raises(UsageError, match="--group"):
        Pattern(text)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([f"core2_rec{z:04}.tif" for z in range(12)], "core2_rec{z}.tif"),
        (["LC08_T1_B2.TIF", "LC08_T1_B10.TIF", "LC08_T1_QA.TIF"], "{image}_B{c}.TIF"),
        (["p1_t1.nii.gz", "p1_flair.nii.gz"], "{image}_{c}.nii.gz"),
        ([f"IMG_{n}.jpg" for n in range(12)], ""),
        (["a1.tif", "a2.tif"], ""),
    ],
)
def test_a_pattern_is_suggested(names, expected):
    assert suggest(names) == expected


def mosaic(path, *names):
    parts = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="14" ySize="10"/>'
        f'<DstRect xOff="{14 * n}" yOff="0" xSize="14" ySize="10"/></SimpleSource>'
        for n, name in enumerate(names)
    )
    path.write_text(
        '<VRTDataset rasterXSize="28" rasterYSize="10"><SRS>EPSG:32633</SRS><GeoTransform>'
        "500000, 10, 0, 4600000, 0, -20</GeoTransform>"
        f'<VRTRasterBand dataType="UInt16" band="1">{parts}</VRTRasterBand></VRTDataset>'
    )
    return path


def test_a_vrt_is_one_image_with_the_files_that_it_draws_on(tmp_path, volume, rng):
    (tmp_path / "tiles").mkdir()
    tiles = [save_map(tmp_path / f"tiles/{n}.tif", volume[n : n + 1]) for n in range(2)]
    path = mosaic(tmp_path / "a.vrt", "tiles/0.tif", "tiles/1.tif")
    assert find_sources([path])[0].paths == (path, *tiles)
    assert_values(image(path), np.hstack(volume[:2]))
    assert_windows_agree(scan(path).frames[0], rng)
    files = write_results(tmp_path / "out", scan(path), np.ones((10, 28), "u1"))
    with rasterio.open(files[".labels.tif"]) as file:
        assert (file.transform, file.crs) == (UTM, "EPSG:32633")
    assert_refused_when_cut(path, tiles[1])
    tiles[1].unlink()
    with pytest.raises(ImageError, match=r"1\.tif, which is absent"):
        scan(path)
    with pytest.raises(ImageError, match="a server or an archive"):
        scan(mosaic(path, "/vsizip/tiles.zip/0.tif"))


def test_nifti_slices_stack_along_the_third_axis(tmp_path, volume):
    for z, plane in enumerate(volume):
        nibabel.save(nibabel.Nifti1Image(plane, np.eye(4)), tmp_path / f"{z}.nii")
    files = write_results(tmp_path / "out", grouped(tmp_path, "{z}.nii"), volume % 3)
    stacked = np.moveaxis(volume, 0, -1)
    np.testing.assert_array_equal(nibabel.load(files[".labels.nii.gz"]).dataobj, stacked % 3)
