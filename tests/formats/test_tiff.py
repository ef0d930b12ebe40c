import contextlib

import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import find_sources, source_at
from plic_cli.formats.opening import estimate_memory, open_scan, read_labels
from plic_cli.formats.read_options import ReadOptions
from tests.formats.helpers import assert_values, image, scan, write_results


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def volume(rng):
    return rng.integers(0, 4096, (5, 24, 32), "u2")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"byteorder": ">"},
        {"truncate": True},
        {"compression": "lzw", "predictor": True},
        {"bigtiff": True, "tile": (16, 16), "compression": "zstd"},
        {"volumetric": True, "tile": (2, 16, 16)},
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True, "byteorder": ">"},
        {"ome": True, "metadata": {"axes": "ZYX"}},
    ],
)
def test_stacks_whole_by_slices_and_cut(path, volume, options):
    tifffile.imwrite(path, volume, **options)
    assert_values(image(path), volume)
    sliced = scan(path, slices=True)
    assert sliced.suffixes[3] == "/z003"
    assert_values(sliced.images[3], volume[3])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match="cut"):
        image(path)


@pytest.mark.parametrize("metadata", [{}, None])
def test_slices_appended_one_by_one_are_a_volume(path, volume, metadata):
    for z, plane in enumerate(volume):
        tifffile.imwrite(path, plane, append=True, metadata=metadata, compression=(1, 8)[z % 2])
    assert_values(image(path), volume)


def test_a_hyperstack_gives_a_volume_for_each_time_point(path, rng):
    stack = rng.integers(0, 256, (3, 4, 2, 24, 32), "u1")
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2.0}
    tifffile.imwrite(path, stack, imagej=True, resolution=(4, 2), metadata=metadata)
    opened = scan(path)
    assert opened.suffixes == ("/t000", "/t001", "/t002")
    assert opened.read_as == "ImageJ TIFF TZCYX 3x4x2x24x32"
    assert_values(opened.images[2], np.moveaxis(stack[2], 1, -1))
    assert (opened.images[0].spacing, opened.images[0].unit) == ((2.0, 0.5, 0.25), "um")
    assert scan(path, slices=True).suffixes[5] == "/t001/z001"
    assert estimate_memory(source_at(path)) == 300_000_000 + (2 + 8 + 4 + 12) * 4 * 24 * 32


def test_stage_positions_are_images_of_their_own(tmp_path, volume):
    path = tmp_path / "a.ome.tif"
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    sizes |= {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(volume[0], metadata={"axes": "YX"})
        tiff.write(volume[1], metadata={"axes": "YX"})
        tiff.write(volume, metadata={"axes": "ZYX", **sizes})
    first, second, third = scan(path).positions()
    assert (first.suffixes, third.suffixes) == (("/s00",), ("/s02",))
    assert_values(second.images[0], volume[1])
    assert first.images[0].spacing is None
    assert third.images[0].spacing == pytest.approx((2, 0.5, 0.5))


def test_previews_and_pyramid_levels_are_passed_over(path, volume):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(volume[1, ::4, ::4], subfiletype=1, metadata=None)
        tiff.write(volume[0], subifds=1, metadata=None)
        tiff.write(volume[0, ::2, ::2], subfiletype=1, metadata=None)
    assert_values(image(path), volume[0])


def test_an_ome_set_is_one_image_and_needs_every_member(tmp_path, volume):
    paths = [tmp_path / f"z{z}.ome.tif" for z in range(len(volume))]
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{path.name}">urn:uuid:{z}</UUID></TiffData>'
        for z, path in enumerate(paths)
    )
    for z, path in enumerate(paths):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint16" '
            f'SizeX="32" SizeY="24" SizeZ="5" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(path, volume[z], description=xml, metadata=None)
    (source,) = find_sources(paths)
    assert (source.name, source.paths) == ("z0.ome.tif", tuple(paths))
    assert_values(open_scan(source).images[0], volume)
    for named in (*find_sources(paths[3:4], named_outright=True), source_at(paths[3])):
        assert (named.name, sorted(named.paths)) == ("z3.ome.tif", paths)
    paths.pop(2).unlink()
    with pytest.raises(ImageError, match="1 of its 5 planes are missing"):
        open_scan(find_sources(paths)[0])


def test_axes_override_the_file(path, volume):
    tifffile.imwrite(path, volume[:3], photometric="rgb", planarconfig="separate")
    assert_values(image(path), np.moveaxis(volume[:3], 0, -1))
    assert_values(image(path, axes="zyx"), volume[:3])
    assert_values(scan(path, axes="TYX").images[1], volume[1])
    assert scan(path, axes="ZYX").read_as == "TIFF ZYX 3x24x32"
    with pytest.raises(ImageError, match="--axes TZYX names 4 axes, and the file's are 3x24x32"):
        scan(path, axes="TZYX")


def test_unnamed_axes_are_guessed_aloud_or_refused(path, volume):
    bands = np.moveaxis(volume, 0, -1)
    tifffile.imwrite(path, bands)
    assert_values(image(path), bands)
    assert "--axes" in scan(path).notes[0]
    assert not scan(path, axes="YXC").notes
    tifffile.imwrite(path, np.stack([volume, volume + 1]))
    assert_values(image(path), np.stack([volume, volume + 1], -1))
    tifffile.imwrite(path, np.stack([volume] * 6))
    with pytest.raises(ImageError, match=r"does not name its axes \(6x5x24x32\)"):
        scan(path)
    assert len(scan(path, axes="TZYX").images) == 6


@pytest.mark.parametrize("planar", [False, True])
def test_a_fourth_band_is_alpha_only_if_it_looks_like_it(path, rng, planar):
    def save(pixels):
        stored = np.moveaxis(pixels, -1, 0) if planar else pixels
        tifffile.imwrite(path, stored, photometric="rgb", planarconfig=2 if planar else 1)

    pixels = rng.integers(0, 256, (24, 32, 4), "u1")
    save(pixels)
    assert_values(image(path), pixels)
    assert image(path).valid is None
    pixels[..., 3] = 255 * (pixels[..., 3] > 99)
    save(pixels)
    assert_values(image(path), pixels[..., :3])
    np.testing.assert_array_equal(image(path).valid, pixels[..., 3] > 0)


def test_a_display_table_is_ignored_and_a_true_palette_applied(path, rng):
    indices = rng.integers(0, 256, (24, 32), "u1")
    tifffile.imwrite(path, indices, colormap=np.outer([0, 257, 0], range(256)).astype("u2"))
    assert_values(image(path), indices)
    colours = rng.integers(0, 256, (256, 3), "u1")
    picture = Image.fromarray(indices)
    picture.putpalette(colours.tobytes())
    picture.save(path)
    assert_values(image(path), colours[indices])
    np.testing.assert_array_equal(read_labels(path), indices)


def test_imagej_s_signed_values_come_back(path, volume):
    description = "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\nvunit=Gray Value\n"
    tifffile.imwrite(path, volume[0] + 31744, description=description, metadata=None)
    assert_values(image(path), volume[0].astype(int) - 1024)
    assert image(path).values.dtype == "i2"


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "f2", "f8"])
def test_every_real_type_is_kept(path, volume, dtype):
    pixels = (volume[0] % 7).astype(dtype)
    tifffile.imwrite(path, pixels)
    assert_values(image(path), pixels)
    assert image(path).values.dtype == {"?": "u1", "f2": "f4"}.get(dtype, dtype)


def test_complex_values_are_refused(path, volume):
    tifffile.imwrite(path, volume[0].astype("c8"))
    with pytest.raises(ImageError, match="complex"):
        image(path)


@pytest.mark.parametrize(
    ("dots", "unit", "spacing"),
    [(72, "INCH", None), (118.11, "CENTIMETER", None), (5000, "CENTIMETER", (2e-4, 2e-4))],
)
def test_a_print_resolution_is_no_pixel_size(path, volume, dots, unit, spacing):
    tifffile.imwrite(path, volume[0], resolution=(dots, dots), resolutionunit=unit)
    assert image(path).spacing == spacing


def test_text_in_a_unit_goes_no_further(path, volume):
    tifffile.imwrite(path, volume[0], imagej=True, resolution=(2, 2), metadata={"unit": "@SUM(1)"})
    assert (image(path).spacing, image(path).unit) == (None, "")


def test_a_maker_s_malformed_tag_does_not_lose_the_image(path, volume):
    tifffile.imwrite(path, volume[0], extratags=[(65000, "H", 1, 7, True)])
    path.write_bytes(path.read_bytes().replace(b"\xe8\xfd\x03\0\1\0", b"\xe8\xfd\x63\0\1\0"))
    assert_values(image(path), volume[0])


def test_slices_fit_where_the_volume_does_not(path, volume):
    tifffile.imwrite(path, volume)
    limit = estimate_memory(source_at(path), ReadOptions(slices=True))
    assert len(scan(path, slices=True, max_memory=limit).images) == 5
    with pytest.raises(ImageError, match="memory"):
        scan(path, max_memory=limit)


def test_a_stack_s_results_keep_its_voxel_size(tmp_path, path, volume, rng):
    metadata = {"axes": "ZYX", "unit": "nm", "spacing": 30}
    tifffile.imwrite(path, volume, imagej=True, resolution=(0.25, 0.5), metadata=metadata)
    labels, chances = (volume % 3).astype("u1"), rng.random((3, *volume.shape), "f4")
    files = write_results(tmp_path / "out", scan(path), labels, probabilities=chances)
    assert list(files) == [".labels.tif", ".probabilities.tif", ".preview.png"]
    np.testing.assert_array_equal(tifffile.imread(files[".labels.tif"]), labels)
    np.testing.assert_array_equal(tifffile.imread(files[".probabilities.tif"]), chances)
    assert image(files[".labels.tif"]).spacing == (30, 2, 4)
    assert image(files[".probabilities.tif"]).spacing == pytest.approx((0.03, 0.002, 0.004))
    again = write_results(tmp_path / "again", scan(path), labels, probabilities=chances)
    assert all(files[suffix].read_bytes() == again[suffix].read_bytes() for suffix in files)


def test_axes_named_in_lower_case(tmp_path, rng):
    values = rng.integers(0, 99, (6, 2, 40, 50), "u1")
    tifffile.imwrite(tmp_path / "a.tif", values, metadata={"axes": "tcyx"})
    assert scan(tmp_path / "a.tif").read_as == "TIFF TCYX 6x2x40x50"


def test_itk_s_millimetres_come_back(tmp_path):
    picture = SimpleITK.Image(50, 40, SimpleITK.sitkUInt8)
    picture.SetSpacing((0.5, 0.8))
    SimpleITK.WriteImage(picture, tmp_path / "a.tif")
    found = image(tmp_path / "a.tif")
    assert (found.spacing, found.unit) == (pytest.approx((0.8, 0.5)), "mm")


@pytest.mark.parametrize("orientation", [3, 6])
def test_the_orientation_tag_turns_nothing(path, volume, orientation):
    tifffile.imwrite(path, volume[0], extratags=[(274, "H", 1, orientation, True)], metadata=None)
    assert_values(image(path), tifffile.imread(path))


def test_a_scan_has_its_own_pixel_size_and_not_its_overview_s(tmp_path, volume):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for name, size in (("overview", 8), ("scan", 0.25), ("scan", 0.5)):
            sizes = {"PhysicalSizeX": size, "PhysicalSizeY": size}
            tiff.write(volume[0], metadata={"Name": name, "axes": "YX", **sizes})
    assert [each.spacing[0] for each in scan(tmp_path / "a.ome.tif").images] == [0.25, 0.5]


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"imagej": True}, {"ome": True, "metadata": {"axes": "ZYX"}}],
)
def test_a_stack_cut_anywhere_fails_or_is_whole(path, volume, options, compression):
    volume = volume[:, :6, :8]
    tifffile.imwrite(path, volume, compression=compression, **options)
    data, whole = path.read_bytes(), image(path).values
    for size in range(4, len(data), 23):
        path.write_bytes(data[:size])
        with contextlib.suppress(ImageError):
            assert_values(image(path), whole)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rowsperstrip": 5, "compression": "lzw", "predictor": True, "byteorder": ">"},
        {"tile": (16, 16), "compression": "zstd"},
        {"volumetric": True, "tile": (2, 16, 16)},
    ],
)
def test_windows_are_parts_of_the_whole(path, volume, rng, options):
    tifffile.imwrite(path, volume, **options)
    raster = scan(path).frames[0].raster
    assert raster.lazy_axes == (0, 1, 2)
    assert not raster.chunk or raster.chunk[1] in (5, 16)
    for _ in range(20):
        key = tuple(slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in volume.shape)
        np.testing.assert_array_equal(raster.decode(key).values, volume[key])
