"""GeoTIFFs as GDAL writes them, and labels as GDAL reads them."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import reproject
from rasterio.warp import transform as project

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources
from tests.formats.helpers import UTM, assert_values, create, image, save_map, scan, write_results

ALBERS = "+proj=aea +lat_1=20 +lat_2=60 +lat_0=40 +lon_0=-96 +ellps=GRS80 +units=us-ft"


@pytest.fixture
def bands(rng):
    return rng.integers(1, 256, (4, 32, 48), "u1")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interleave": "band"},
        {"driver": "COG", "blocksize": 128, "overview_count": 1},
        {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
        {"crs": ALBERS, "transform": UTM @ Affine.rotation(20)},
        {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 12, 0, 1e-4, 50)},
    ],
)
def test_results_lie_where_the_scene_does(tmp_path, bands, rng, options):
    path = save_map(tmp_path / ("a.jp2" if "quality" in options else "a.tif"), bands, **options)
    assert_values(image(path), np.moveaxis(bands, 0, -1))
    labels, chances = bands[0] % 3, rng.random((2, 32, 48), "f4")
    files = write_results(
        tmp_path / "out", scan(path), labels, probabilities=chances, roi=labels > 1
    )
    assert next(iter(files)) == ".labels.png"
    for suffix, expected, no_data in (
        (".labels.tif", [labels], 0),
        (".roi.tif", [255 * (labels > 1)], None),
        (".probabilities.tif", chances, None),
    ):
        with rasterio.open(path) as source, rasterio.open(files[suffix]) as result:
            assert (result.crs, result.nodata) == (source.crs, no_data)
            assert result.transform.almost_equals(source.transform)
            np.testing.assert_array_equal(result.read(), expected)


def test_control_points_are_given_back(tmp_path, bands):
    points = [
        GroundControlPoint(r, c, 10 + c / 99, 50 - r / 99) for r, c in ((0, 0), (9, 0), (0, 9))
    ]
    path = save_map(tmp_path / "a.tif", bands, transform=None, crs="EPSG:4326", gcps=points)
    files = write_results(tmp_path / "out", scan(path), bands[0] % 3)
    with rasterio.open(files[".labels.tif"]) as result:
        assert [(p.x, p.y) for p in result.gcps[0]] == [(p.x, p.y) for p in points]
    assert image(path).spacing is None


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", UTM @ Affine.rotation(30)),
        ("EPSG:2263", Affine(3, 0, 1e6, 0, -3, 2e5)),
        ("EPSG:4326", Affine(1e-4, 0, 12, 0, -2e-4, 60)),
        ("EPSG:3857", Affine(10, 0, 1e6, 0, -10, 8e6)),
    ],
)
def test_pixel_sizes_are_metres_on_the_ground(tmp_path, bands, crs, transform):
    found = image(save_map(tmp_path / "a.tif", bands, crs=crs, transform=transform))
    xs, ys = zip(*(transform @ at for at in ((24, 16), (24, 17), (25, 16))), strict=True)
    (lon,), (lat,) = project(crs, "EPSG:4326", xs[:1], ys[:1])
    local = f"+proj=aeqd +lat_0={lat} +lon_0={lon} +datum=WGS84"
    _, down, across = np.transpose(project(crs, local, xs, ys))
    assert found.unit == "m"
    area = abs(np.linalg.det([down, across]))
    assert np.prod(found.spacing) == pytest.approx(area, rel=1e-3)
    assert found.spacing[1] == pytest.approx(np.linalg.norm(across), rel=1e-3)


@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [("u2", 0), ("i2", -9999), ("f4", -9999.9), ("f4", -3.4028234663852886e38), ("f4", np.nan)],
)
def test_no_data_excludes_pixels_and_an_empty_band(tmp_path, bands, dtype, no_data, interleave):
    bands = bands.astype(dtype)
    bands[:, :5] = bands[2, 9, 9] = bands[1] = no_data
    opened = scan(save_map(tmp_path / "a.tif", bands, nodata=no_data, interleave=interleave))
    expected = np.ones((32, 48), bool)
    expected[:5] = expected[9, 9] = False
    np.testing.assert_array_equal(opened.images[0].valid, expected)
    assert opened.channels == (1, 3, 4)
    assert_values(opened.images[0], np.moveaxis(bands[[0, 2, 3]], 0, -1))


def test_the_omitted_tiles_of_a_sparse_file_are_no_data(tmp_path, bands):
    band, lowest = bands[:1].astype("f4"), float(np.finfo("f4").min)
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}
    with create(tmp_path / "a.tif", band, nodata=lowest, **tiles) as file:
        file.write(band[:, :16, :16], window=((0, 16), (0, 16)))
    assert image(tmp_path / "a.tif").valid.sum() == 16 * 16


@pytest.mark.parametrize("interleave", ["band", "pixel"])
def test_an_internal_mask_and_a_scale_are_applied(tmp_path, bands, interleave):
    with create(tmp_path / "a.tif", bands[:2], interleave=interleave) as file:
        file.write(bands[:2])
        file.write_mask(bands[3] > 50)
        file.scales, file.offsets = (0.5, 2), (-1, 3)
        file.build_overviews([2])
    found = image(tmp_path / "a.tif")
    np.testing.assert_array_equal(found.valid, bands[3] > 50)
    assert_values(found, np.moveaxis(bands[:2], 0, -1) * (0.5, 2) + (-1, 3))
    assert found.values.dtype == "f4"


def test_a_mask_must_lie_on_the_scene(tmp_path, bands):
    path, mask = save_map(tmp_path / "a.tif", bands), bands[:1] % 2
    np.testing.assert_array_equal(image(path, save_map(tmp_path / "m.tif", mask)).valid, mask[0])
    with create(tmp_path / "m.tif", mask) as file:
        file.update_tags(AREA_OR_POINT="Point")
        file.write(mask)
    np.testing.assert_array_equal(image(path, tmp_path / "m.tif").valid, mask[0])
    shifted = save_map(tmp_path / "m.tif", mask, transform=UTM @ Affine.translation(1, 0))
    np.testing.assert_array_equal(image(path, shifted).valid[:, 1:], mask[0, :, :-1])
    assert "lies elsewhere" in scan(path, shifted).notes[0]
    far = save_map(tmp_path / "m.tif", mask, transform=UTM @ Affine.translation(99, 0))
    with pytest.raises(ImageError, match=r"m.tif lies at \(500995, .* image at \(500005, "):
        scan(path, far)
    with pytest.raises(ImageError, match=r"EPSG:32634.*EPSG:32633"):
        scan(path, save_map(tmp_path / "m.tif", mask, crs="EPSG:32634"))


@pytest.mark.parametrize(
    ("crs", "grid"),
    [
        ("EPSG:32633", Affine(37, 0, 499_950, 0, -23, 4_599_900)),
        ("EPSG:32633", UTM @ Affine.rotation(20)),
        ("EPSG:4326", Affine(2.1e-4, 0, 14.999, 0, -1.3e-4, 41.552)),
    ],
)
def test_a_mask_on_another_grid_is_resampled_as_by_gdal(tmp_path, bands, crs, grid):
    mask, expected = bands[:1, :25, :30] % 2, np.zeros((32, 48), "u1")
    onto = {"dst_transform": UTM, "dst_crs": "EPSG:32633"}
    reproject(mask[0], expected, src_transform=grid, src_crs=crs, **onto)
    path = save_map(tmp_path / "m.tif", mask, crs=crs, transform=grid)
    found = image(save_map(tmp_path / "a.tif", bands), path).valid
    assert expected.mean() > 0.1
    assert np.mean(found != expected) < 0.01


def assert_as_gdal_reads(path):
    with rasterio.open(path) as file:
        values = np.moveaxis(file.read(), 0, -1) * file.scales + file.offsets
        valid = file.read_masks().all(0)
    found = image(path)
    assert_values(found, values)
    assert not valid.all()
    np.testing.assert_array_equal(found.valid, valid)


@pytest.mark.parametrize("compress", ["lerc", "lerc_zstd"])
@pytest.mark.parametrize(
    "layout", [{}, {"interleave": "band"}, {"tiled": True, "blockxsize": 32, "blockysize": 16}]
)
@pytest.mark.parametrize("count", [1, 3])
def test_lerc_keeps_its_nan(tmp_path, bands, compress, layout, count):
    values = bands[:count].astype("f4")
    values[:, 5:20, 30:40] = values[0, 25, :9] = np.nan
    path = save_map(tmp_path / "a.tif", values, compress=compress, nodata=np.nan, **layout)
    assert_as_gdal_reads(path)


@pytest.mark.parametrize(("dtype", "tag"), [("f4", -3.40282e38), ("f8", np.finfo("f8").min)])
def test_the_lowest_float_is_no_data_even_if_its_tag_is_rounded(tmp_path, bands, dtype, tag):
    values = np.where(bands < 30, np.finfo(dtype).min, bands).astype(dtype)
    assert_as_gdal_reads(save_map(tmp_path / "a.tif", values, nodata=tag))


@pytest.mark.parametrize("profile", ["GDALGeoTIFF", "GeoTIFF"], ids=["inside", "beside"])
def test_a_blank_colour_needs_every_band(tmp_path, bands, profile):
    bands[:, :4] = bands[0, :9] = 0
    with create(tmp_path / "a.tif", bands[:3], profile=profile) as file:
        file.write(bands[:3])
        file.update_tags(NODATA_VALUES="0 0 0")
        file.scales, file.offsets = (0.5, 2, 3), (0, -1, 0)
    assert_as_gdal_reads(tmp_path / "a.tif")


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_no_data_in_a_side_file(tmp_path, bands):
    options = {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100, "nodata": 7}
    assert_as_gdal_reads(save_map(tmp_path / "a.jp2", bands[:3].astype("u2"), **options))
    for name, driver in (("a.tif", "GTiff"), ("a.png", "PNG"), ("a.jpg", "JPEG")):
        path = save_map(
            tmp_path / name, bands[:1] * 0 + (np.arange(48) > 15) * np.uint8(9), driver=driver
        )
        (tmp_path / f"{name}.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><NoDataValue>9</NoDataValue>'
            "</PAMRasterBand></PAMDataset>"
        )
        assert_as_gdal_reads(path)
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset><PAMRaster")
    with pytest.raises(ImageError, match=r"a\.tif\.aux\.xml: damaged"):
        image(tmp_path / "a.tif")


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_side_mask_is_part_of_its_image(tmp_path, bands, interleave):
    path = tmp_path / "a.tif"
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        create(path, bands[:3], interleave=interleave) as file,
    ):
        file.write(bands[:3])
        file.write_mask(bands[3] > 99)
    assert_as_gdal_reads(path)
    for sources in (find_sources(tmp_path.iterdir()), find_sources([path], named_outright=True)):
        assert [source.paths for source in sources] == [(path, tmp_path / "a.tif.msk")]
    save_map(tmp_path / "b.tif", bands[:1, :9]).replace(tmp_path / "a.tif.msk")
    with pytest.raises(ImageError, match=r"a\.tif\.msk: it is 9x48.*32x48"):
        image(path)


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("options", [{}, {"photometric": "minisblack"}])
def test_jpeg_compression_leaves_bands_as_they_are(tmp_path, bands, count, interleave, options):
    path = save_map(
        tmp_path / "a.tif", bands[:count], compress="jpeg", interleave=interleave, **options
    )
    with rasterio.open(path) as file:
        assert np.allclose(image(path).values, np.moveaxis(file.read(), 0, -1), atol=1)
