from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from skimage.measure import label, regionprops_table
from sklearn.metrics import adjusted_rand_score

from plic_cli.measure import separation
from plic_cli.measure.objects import Objects

GRIDS = [((70, 60), (0.5, 0.8)), ((22, 30, 26), (2.0, 0.7, 1.0))]


def blobs(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)


def objects(kinds, spacing=None, values=None, slab=None, **options):
    values = np.zeros((*kinds.shape, 1)) if values is None else values
    with patch("plic_cli.measure.slabs.SLAB", slab or kinds.size), TemporaryDirectory() as scratch:
        found = Objects(
            lambda rows: (kinds[rows], values[rows]), kinds.shape, spacing, Path(scratch), **options
        )
        numbers = found[:,]
        assert np.array_equal(found[3::4, 2:20], numbers[3::4, 2:20])
    return found, numbers


def balls(shape, centres, radii, spacing):
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    inside = [
        np.linalg.norm((places - c) / r, axis=-1) <= 1 for c, r in zip(centres, radii, strict=True)
    ]
    return np.any(inside, axis=0)


@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
@pytest.mark.parametrize("slab", [1, 2500, None])
@pytest.mark.parametrize("classes", [False, True])
def test_measures_are_scikit_images_however_the_image_is_cut(shape, spacing, slab, classes):
    field = blobs(shape) / blobs(shape).std()
    kinds = np.digitize(field, (0.8, 1.4)) if classes else field > 1.2
    values = np.random.default_rng(1).integers(-500, 500, (*shape, 2), np.int16)
    found, numbers = objects(kinds, spacing, values, slab=slab)
    assert np.array_equal(numbers, label(kinds))
    names = "area", "centroid", "equivalent_diameter_area", "intensity_mean", "intensity_max"
    table = regionprops_table(numbers, values, (*names, "axis_major_length"), spacing=spacing)
    shapes, sums = found.shapes(), found.sums
    assert np.allclose(shapes["size"], table["area"])
    assert np.allclose(shapes["diameter"], table["equivalent_diameter_area"])
    assert np.allclose(shapes["major_axis"], table["axis_major_length"], atol=1e-5)
    for axis, step in enumerate(spacing):
        assert np.allclose(sums.centre[axis] * step, table[f"centroid-{axis}"])
    assert np.allclose(sums.total[1] / sums.pixels, table["intensity_mean-1"])
    assert np.array_equal(sums.peak[0], table["intensity_max-0"])
    assert np.array_equal(np.append(0, found.kinds)[numbers], kinds)

    image = sitk.GetImageFromArray(numbers)
    image.SetSpacing(spacing[::-1])
    itk = sitk.LabelShapeStatisticsImageFilter()
    itk.Execute(image)
    assert [*sums.on_border] == [itk.GetNumberOfPixelsOnBorder(n) > 0 for n in itk.GetLabels()]
    assert np.allclose(sums.surface, objects(kinds, spacing)[0].sums.surface)


@pytest.mark.parametrize("shape", [(60, 50), (20, 22, 24)])
def test_surfaces_are_itks(shape):
    found, numbers = objects(blobs(shape) > 0.1)
    itk = sitk.LabelShapeStatisticsImageFilter()
    itk.Execute(sitk.GetImageFromArray(numbers))
    assert np.allclose(found.sums.surface, [*map(itk.GetPerimeter, itk.GetLabels())], rtol=0.01)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((100, 60), (0.5, 0.8)), ((25, 70, 50), (2, 0.7, 1))]
)
def test_shapes_of_known_size_on_unequal_pixels(shape, spacing):
    ball = objects(balls(shape, [24], [20], spacing), spacing)[0].shapes()
    for column in ("diameter", "major_axis", "minor_axis"):
        assert ball[column] == pytest.approx([40], rel=0.01)
    assert ball["roundness"] == pytest.approx([1], abs=0.02)
    egg = objects(balls(shape, [24], [(20, 10, 15)[: len(shape)]], spacing), spacing)[0].shapes()
    assert (*egg["major_axis"], *egg["minor_axis"]) == pytest.approx((40, 20), rel=0.02)


@pytest.mark.parametrize(("shape", "spacing"), GRIDS)
def test_a_window_of_a_wide_map_decodes_only_its_own_columns(shape, spacing, tmp_path, monkeypatch):
    monkeypatch.setattr("plic_cli.measure.compressed_slabs.CHUNK_WIDTH", 8)
    region, outer = blobs(shape) > 0.1, (slice(None),) * (len(shape) - 1)
    found = Objects(lambda rows: (region[rows], region[rows][..., None]), shape, spacing, tmp_path)
    for columns, chunks in ((np.s_[8:16], 1), (np.s_[7:20:3], 3), (np.s_[-2:], 1)):
        with patch("imagecodecs.zstd_decode", wraps=imagecodecs.zstd_decode) as decode:
            assert np.array_equal(found[*outer, columns], label(region)[..., columns])
        assert decode.call_count == chunks


def test_specks_are_dropped_by_their_size_and_the_rest_renumbered():
    region = np.zeros((9, 9), bool)
    region[0, 0] = region[2, 2:5] = region[5:7, 5:7] = True
    found, numbers = objects(region, (0.1, 0.7), min_size=0.21)
    assert [*found.sums.pixels] == [3, 4]
    assert (numbers[0, 0], numbers[2, 2], numbers[5, 5]) == (0, 1, 2)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("slab", [1, None])
def test_an_empty_map_has_no_object_and_a_full_one_has_one(separate, slab):
    for count in (0, 1):
        found, numbers = objects(np.full((40, 5, 5), bool(count)), separate=separate, slab=slab)
        assert len(found) == len(found.shapes()["size"]) == count
        assert (numbers == count).all()


@pytest.mark.parametrize("radius", [4, 11, 60])
def test_touching_discs_are_parted_at_any_size_and_an_ellipse_is_not(radius):
    centres = np.array([(2, 2), (2.3, 3.65), (6, 4)]) * radius
    region = balls((8 * radius,) * 2, centres, [radius, radius, (radius, 3 * radius)], 1)
    assert len(objects(region)[0]) == 2
    found, numbers = objects(region, separate=True)
    assert np.array_equal(numbers > 0, region)
    assert len(found) == 3
    assert found.sums.pixels[0] == pytest.approx(found.sums.pixels[1], rel=0.15)


def test_the_work_of_parting_does_not_grow_with_the_number_of_classes():
    kinds = np.arange(1, 101, dtype=np.uint16).reshape(10, 10).repeat(20, 0).repeat(20, 1)
    with patch.object(separation, "watershed", wraps=separation.watershed) as flood:
        assert np.array_equal(objects(kinds, separate=True)[1], kinds)
    assert sum(call.args[0].size for call in flood.call_args_list) < 2 * kinds.size


def test_small_holes_do_not_part_a_grain():
    grain = balls((100, 100), [50], [45], 1) & ~balls((100, 100), [(50, 40), (50, 62)], [3, 3], 1)
    assert len(objects(grain, separate=True)[0]) == 1


@pytest.mark.parametrize(("shape", "spacing"), [((200, 150), (1, 1)), ((30, 50, 70), (2, 1, 1))])
def test_a_network_is_parted_alike_in_tiles(shape, spacing):
    centres = np.random.default_rng(0).random((100, len(shape))) * shape * spacing
    region = balls(shape, centres, [7] * len(centres), spacing)
    whole, numbers = objects(region, spacing, separate=True)
    with patch.dict("plic_cli.measure.tiled_separation.TILES", {2: (40, 16), 3: (17, 14)}):
        cut, in_tiles = objects(region, spacing, separate=True, slab=3000)
    assert len(whole) > 1.3 * len(objects(region)[0])
    assert len(cut) == pytest.approx(len(whole), abs=1)
    assert adjusted_rand_score(numbers[region], in_tiles[region]) > 0.98
