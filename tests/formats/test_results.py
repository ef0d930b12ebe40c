import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Picture

from plic_cli.formats.files.sources import RESULT_SUFFIXES
from plic_cli.formats.opening import read_labels
from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.output.display import to_display
from plic_cli.formats.output.preview import CUT_SIZE, GAP, three_cuts
from plic_cli.formats.pictures.png import write_png
from plic_cli.formats.values import rescaled
from plic_cli.types import Image
from tests.formats.helpers import scan, write_results


@pytest.mark.parametrize(("k", "dtype"), [(1, "u1"), (5, "u1"), (300, "u2")])
def test_flat_results_read_back_as_they_are(tmp_path, rng, k, dtype):
    labels = rng.integers(0, k + 1, (30, 40), dtype)
    Picture.new("L", (40, 30)).save(tmp_path / "a.png")
    more = {"roi": labels > 0, "probabilities": rng.random((min(k, 3), 30, 40), "f4")}
    files = write_results(tmp_path / "out", scan(tmp_path / "a.png"), labels, tif=True, **more)
    assert next(iter(files)) == ".labels.tif"
    assert set(files) <= set(RESULT_SUFFIXES)
    for suffix, expected in (
        (".labels.png", labels),
        (".labels.tif", labels),
        (".roi.png", 255 * more["roi"]),
    ):
        with Picture.open(files[suffix]) as picture:
            assert picture.mode != "P"
            np.testing.assert_array_equal(picture, expected)
    with Picture.open(files[".preview.png"]) as preview:
        np.testing.assert_array_equal(preview.convert("RGB"), label_colours(k)[labels])
    chances = tifffile.imread(files[".probabilities.tif"])
    np.testing.assert_array_equal(chances, more["probabilities"].squeeze())


def test_labels_have_distinct_colours_whatever_k_is():
    assert len(np.unique(label_colours(255), axis=0)) == 256
    np.testing.assert_array_equal(label_colours(3), label_colours(64)[:4])


def test_cuts_have_true_proportions():
    volume = Image(np.zeros((10, 40, 80, 1), "u1"), spacing=(4, 1, 1))
    cuts = three_cuts(volume, np.ones((10, 40, 80), "u1"))
    assert cuts.shape == (CUT_SIZE // 2, 2 * CUT_SIZE + CUT_SIZE // 2 + 2 * GAP, 3)


def test_a_patient_looks_the_same_however_the_array_is_stored(rng):
    labels = rng.integers(1, 4, (3, 3, 3), "u1")
    steps = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]])
    turned = labels.T[::-1]
    np.testing.assert_array_equal(
        three_cuts(Image(labels[..., None]), labels, steps),
        three_cuts(Image(turned[..., None]), turned, steps[::-1] * [[-1], [1], [1]]),
    )


def test_display_ignores_stuck_and_invalid_pixels():
    values = np.linspace(0, 1, 10_000).reshape(100, 100, 1)
    values[0, :3, 0] = 1e9, np.nan, -np.inf
    values[-1] = -9999
    shown = to_display(values, values[..., 0] != -9999)
    assert 120 < shown[49, 50, 0] < 135
    assert not shown[-1].any()


def test_a_rescale_takes_float64_only_where_float32_would_blur_the_steps():
    stored = np.array([0, 1, 2, 4095], "u2")
    assert rescaled(stored, 0.001, 5).dtype == "f4"
    np.testing.assert_array_equal(rescaled(stored, 0.001, 1e6), stored * 0.001 + 1e6)


@pytest.mark.parametrize(
    ("stored", "slope", "intercept"),
    [((40_000, 65_535), 1, -40_000), ((0, 60_000), -1, 60_000), ((0, 65_535), 3, -70_000)],
)
def test_a_whole_rescale_is_exact_though_its_steps_overflow(stored, slope, intercept):
    found = rescaled(np.array(stored, ">u2"), slope, intercept)
    assert found.tolist() == [slope * value + intercept for value in stored]


def test_what_is_too_large_for_the_usual_file_gets_one_that_opens(tmp_path, rng, monkeypatch):
    for module in ("output.results", "tiff.writer"):
        monkeypatch.setattr(f"plic_cli.formats.{module}.LARGEST_PICTURE", 100_000)
    monkeypatch.setattr("plic_cli.formats.tiff.writer.CLASSIC_BYTES", 100_000)
    for shape, is_tiled in (((300, 600), True), ((9, 100, 120), False)):
        labels = rng.integers(0, 4, shape, "u1")
        tifffile.imwrite(tmp_path / "a.tif", labels)
        files = write_results(tmp_path / "out", scan(tmp_path / "a.tif"), labels)
        assert list(files) == [".labels.tif", ".preview.png"]
        with tifffile.TiffFile(files[".labels.tif"]) as tiff:
            assert (tiff.is_bigtiff, tiff.pages.first.is_tiled) == (True, is_tiled)
            np.testing.assert_array_equal(tiff.asarray(), labels)
        np.testing.assert_array_equal(read_labels(files[".labels.tif"]), labels)


@pytest.mark.parametrize("kind", ["u1", "u2"])
@pytest.mark.parametrize("piece", [500, 50_000])
def test_a_png_holds_its_labels_whether_packed_whole_or_in_pieces(monkeypatch, rng, kind, piece):
    monkeypatch.setattr("plic_cli.formats.output.pieces.PIECE_BYTES", piece)
    labels = rng.integers(0, np.iinfo(kind).max, (40, 50), kind)
    write_png(file := io.BytesIO(), labels.T)
    np.testing.assert_array_equal(imagecodecs.png_decode(file.getvalue()), labels.T)
