"""Sizes and places of maps, as GDAL and PROJ have them."""

import os

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image
from rasterio import Affine
from rasterio.warp import transform as project

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources
from tests.formats.helpers import UTM, assert_values, create, image, save_map, scan, write_results

WORLD = "12\n0\n0\n-12\n500256\n4000394\n"
MOVED = "<GeoTransform>500250, 12, 0, 4000400, 0, -12</GeoTransform>"


@pytest.fixture
def band(rng):
    return rng.integers(1, 256, (1, 32, 48), "u1")


def assert_placed(tmp_path, path):
    opened = scan(path)
    files = write_results(tmp_path / "out", opened, opened.images[0].values[..., 0] % 3)
    with rasterio.open(path) as source, rasterio.open(files[".labels.tif"]) as labels:
        assert not source.transform.is_identity
        assert labels.transform.almost_equals(source.transform)
        assert labels.crs == source.crs
        np.testing.assert_array_equal(labels.read(1), source.read(1) % 3)


@pytest.mark.parametrize("crs", ["EPSG:2263", "EPSG:2263+6360"])
def test_feet_become_metres(tmp_path, band, crs):
    path = save_map(tmp_path / "a.tif", band, crs=crs, transform=Affine(10, 0, 1e6, 0, -10, 2e5))
    assert image(path).spacing == pytest.approx([12000 / 3937] * 2)


@pytest.mark.parametrize(
    ("crs", "x", "y"),
    [
        ("EPSG:3395", 1e6, 8e6),
        ("EPSG:3413", 0, -3.5e6),
        ("EPSG:4087", 0, 6e6),
        ("EPSG:4807", 2, 54),
    ],
)
def test_a_map_that_stretches_the_ground_is_undone(tmp_path, band, crs, x, y):
    step = 1e-4 if crs == "EPSG:4807" else 10  # that one is in grads
    grid = Affine(step, 0, x, 0, -step, y)
    xs, ys = zip(*(grid @ at for at in ((24, 16), (24, 17), (25, 16))), strict=True)
    (lon,), (lat,) = project(crs, "EPSG:4326", xs[:1], ys[:1])
    local = np.transpose(project(crs, f"+proj=laea +lat_0={lat} +lon_0={lon} +datum=WGS84", xs, ys))
    found = image(save_map(tmp_path / "a.tif", band, crs=crs, transform=grid))
    assert np.prod(found.spacing) == pytest.approx(abs(np.linalg.det(local[1:] - local[0])), 1e-3)


def test_a_scene_of_unequal_pixels_has_no_size(tmp_path, band):
    path = save_map(tmp_path / "a.tif", band, crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 70))
    assert image(path).spacing is None
    assert "equal-area" in scan(path).notes[0]


def test_a_side_file_moves_a_geotiff(tmp_path, band):
    path = save_map(tmp_path / "a.tif", band)
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{MOVED}</PAMDataset>")
    assert_placed(tmp_path, path)
    assert image(path).spacing == (12, 12)


@pytest.mark.parametrize(
    ("name", "side"),
    [
        *(("a.tif", "a.tfw"), ("a.TIF", "a.TFW"), ("a.tif", "a.wld"), ("a.png", "a.pgw")),
        *(("a.jpg", "a.jgw"), ("a.bmp", "a.bpw"), ("a.jp2", "a.j2w"), ("a.png", "a.png.aux.xml")),
    ],
)
def test_a_side_file_places_any_picture(tmp_path, band, name, side):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(band[0]).save(tmp_path / name, **{"exif": exif} if name == "a.jpg" else {})
    described = f"<PAMDataset><SRS>EPSG:32633</SRS>{MOVED}</PAMDataset>"
    (tmp_path / side).write_text(described if side.endswith("xml") else WORLD)
    assert [len(source.paths) for source in find_sources(tmp_path.iterdir())] == [2]
    assert_placed(tmp_path, tmp_path / name)
    (tmp_path / side).write_text("12\n0\n")
    with pytest.raises(ImageError, match=f"{side}: damaged"):
        scan(tmp_path / name)


def test_gml_places_a_jpeg_2000(tmp_path, band):
    options = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "GeoJP2": False}
    assert_placed(tmp_path, save_map(tmp_path / "a.jp2", band, **options))


def test_a_mask_appended_to_a_jpeg(tmp_path, band):
    with create(tmp_path / "a.tif", band) as file:
        file.write(band)
        file.write_mask(np.indices((32, 48))[0] > 4)
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "a.jpg", driver="JPEG")
    assert image(tmp_path / "a.jpg").valid.all(1).tolist() == [False] * 5 + [True] * 27


def test_a_name_that_is_not_utf_8(tmp_path, band):
    path = save_map(tmp_path / "a.tif", band).rename(tmp_path / os.fsdecode(b"for\xeat.tif"))
    path.with_name(path.name + ".aux.xml").write_text(f"<PAMDataset>{MOVED}</PAMDataset>")
    assert_values(image(path), band[0])
    assert image(path).spacing == (12, 12)


def test_labels_open_at_once_in_a_gis(tmp_path, rng):
    labels = rng.integers(0, 4, (1100, 2100), "u1")
    opened = scan(save_map(tmp_path / "a.tif", labels[None]))
    path = write_results(tmp_path / "out", opened, labels)[".labels.tif"]
    with rasterio.open(path) as file:
        assert (file.block_shapes, file.overviews(1)) == ([(512, 512)], [2, 4, 8])
        assert (file.colormap(1)[1], file.transform) == ((0, 0x72, 0xB2, 255), UTM)
        np.testing.assert_array_equal(file.read(1, out_shape=(275, 525)), labels[::4, ::4])
    np.testing.assert_array_equal(tifffile.imread(path), labels)


def test_a_unit_or_a_scale_declares_calibration(tmp_path, band):
    assert not image(save_map(tmp_path / "a.tif", band)).calibrated
    for name, value in (("units", "K"), ("scales", 1e-4)):
        with create(tmp_path / "a.tif", band) as file:
            file.write(band)
            setattr(file, name, [value])
        assert image(tmp_path / "a.tif").calibrated


@pytest.mark.parametrize("options", [{}, {"compress": "jpeg"}, {"driver": "COG"}])
@pytest.mark.parametrize("share", [0.1, 0.6, 0.97])
def test_a_cut_map_is_refused(tmp_path, band, options, share):
    path = save_map(tmp_path / "a.tif", band, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImageError, match="damaged or cut"):
        image(path)
