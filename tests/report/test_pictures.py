"""Labels lie on the pixels that they belong to, whatever the format."""

import json

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from plic_cli.report import pictures
from plic_cli.report.histograms import MOST_BINS, bin_edges
from tests.formats.helpers import AXIAL, OBLIQUE, save_series
from tests.report.helpers import corner, layers_of, listed, others_of, save_scene, text_of

SHAPE = (10, 24, 32)


def assert_shows(name, truth):
    layers = layers_of(name)
    original = layers["original"].reshape(*layers["labels"].shape, -1).mean(-1)
    np.testing.assert_array_equal(layers["labels"], truth.reshape(-1, *truth.shape[-2:]))
    np.testing.assert_array_equal(original > 128, layers["labels"] == 2)


def test_a_picture_with_its_region(segment):
    truth, values = corner()
    Image.fromarray(values).save("in/a.png")
    segment("--roi", "bright")
    assert_shows("in/a.png", truth)
    np.testing.assert_array_equal(layers_of("in/a.png")["roi"][0], truth == 2)


def test_a_turned_colour_photo(segment):
    truth, exif = corner()[0], Image.Exif()
    exif[0x0112] = 6
    values = np.dstack([corner(seed=seed)[1] for seed in range(3)])
    Image.fromarray(values).save("in/a.png", exif=exif)
    segment()
    assert_shows("in/a.png", np.rot90(truth, -1))
    assert text_of("in/a.png").count('class="histogram"') == 3


@pytest.mark.parametrize("shape", [SHAPE, (16, 16, 16)])
@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE])
def test_a_dicom_series(segment, workplace, shape, orientation):
    truth, values = corner(shape)
    values[:, -3:], truth[:, -3:] = values[:, -3:] + 120, 2
    save_series(workplace / "in/ct", values.astype("i2"), orientation)
    segment()
    name = listed()[0]["name"]
    assert_shows(name, truth if orientation == AXIAL else layers_of(name)["labels"])


@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (-1, -1)])
def test_a_patient_is_shown_from_the_feet(segment, signs):
    truth, values = corner(SHAPE)  # as shown: the bright part is at the front and patient's right
    stored = values.T[:: -signs[0], :: -signs[1]]
    nibabel.save(nibabel.Nifti1Image(stored, np.diag([*signs, 1.0, 1])), "in/a.nii")
    segment()
    assert_shows("in/a.nii", truth)
    segment("--slices")
    assert_shows("in/a.nii/z002", truth[2])


@pytest.mark.parametrize("axes", ["ZYX", "YXZ"])
def test_a_stack_with_named_axes(segment, axes):
    truth, values = corner(SHAPE)
    stored = values.transpose(["ZYX".index(axis) for axis in axes])
    tifffile.imwrite("in/a.tif", stored, photometric="minisblack")
    segment("--axes", axes)
    assert_shows("in/a.tif", truth)


def test_each_time_point_has_its_own_page(segment):
    truth, values = corner()
    series = np.stack([values, values[::-1]])
    tifffile.imwrite("in/a.tif", series, imagej=True, metadata={"axes": "TYX"})
    segment()
    assert_shows("in/a.tif/t000", truth)
    assert_shows("in/a.tif/t001", truth[::-1])


@pytest.mark.parametrize("options", [(), ("--method", "classic"), ("--roi", "bright", "--within")])
def test_a_time_point_shows_what_correcting_its_movie_would_give(segment, plic, options):
    bands = np.take((20, 200, 260, 380), np.indices((40, 48))[1] // 12)
    series = np.random.default_rng(0).normal([bands, bands[:, ::-1], bands], 4).astype("f4")
    tifffile.imwrite("in/a.tif", series, imagej=True, metadata={"axes": "TYX"})
    segment("--kmax", 4, *options)
    offered = others_of("in/a.tif/t001")
    plic("correct", "out", "in/a.tif", "--k", k := max(offered))
    assert np.array_equal(offered[k], layers_of("in/a.tif/t001")["labels"][0])
    assert len(offered) == 3


def test_large_images_are_thinned_and_say_so(segment, monkeypatch):
    monkeypatch.setattr(pictures, "LONGEST_SIDE", {3: 16})
    monkeypatch.setattr(pictures, "MOST_SLICES", 5)
    truth, values = corner(SHAPE)
    tifffile.imwrite("in/a.tif", values, imagej=True, metadata={"axes": "ZYX"})
    segment()
    assert_shows("in/a.tif", truth[1::2, 1::2, 1::2])
    assert "5 of the slices" in text_of("in/a.tif")
    assert "reduced size" in text_of("in/a.tif")


@pytest.mark.parametrize(
    "values",
    [
        np.full((20, 20), 7, "u1"),
        corner()[0],
        corner()[1] * 1e-12,
        corner()[1] * 1e25,
        corner()[1] + 1e9,
        np.where(np.eye(40, 56), np.nan, corner()[1]),
    ],
    ids=["constant", "two values", "tiny", "huge", "offset", "NaN"],
)
def test_odd_values_get_a_histogram(segment, values):
    tifffile.imwrite("in/a.tif", values)
    segment("--kmax", 2)
    assert 'class="histogram"' in text_of("in/a.tif"), json.dumps(listed())


@pytest.mark.parametrize(("step", "levels"), [(1, 50), (1, 256), (257, 200), (0.1, 1000)])
def test_evenly_used_levels_give_even_bars(step, levels):
    values = np.arange(levels).repeat(2)[1:-1] * float(step)
    edges = bin_edges(values, [values[0], values[-1]])
    counts = np.histogram(values, edges)[0]
    assert counts.sum() == len(values)
    assert MOST_BINS / 2 <= len(counts) <= MOST_BINS
    assert len(set(counts[1:-1])) == 1


def test_a_hot_pixel_does_not_stretch_the_histogram():
    values = np.append(np.random.default_rng(0).normal(100, 5, 5000), 60000)
    assert bin_edges(values, [100])[-1] < 130


def test_a_class_of_a_shared_model_may_be_absent(plic, workplace, without_workers):
    save_scene("in/both.png")
    Image.fromarray(corner()[1][25:]).save("in/dark.png")
    plic("fit", "in", "--k", 2, "-o", "model.json")
    plic("segment", "in", "--model", "model.json", "-o", "out", "--report")
    assert (layers_of("in/dark.png")["labels"] == 1).all()
    assert "<td>0.0%</td>" in text_of("in/dark.png")
