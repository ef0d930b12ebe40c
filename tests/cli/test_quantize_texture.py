import csv

import nibabel
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from skimage.feature import graycomatrix, graycoprops

from plic_cli.cli import main
from plic_cli.measure.cooccurrence import FEATURES
from plic_cli.simulate.phantoms import colour_fields
from tests.batch.helpers import bands, save, table

LEVELS = np.random.default_rng(0).integers(0, 4, (40, 50), dtype=np.uint8)
GREY = 30 + 60 * LEVELS


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(GREY).save("grey.png")


def plic(command, code=0):
    result = CliRunner().invoke(main, [*command.split(), "-j1"])
    assert result.exit_code == code, result.output
    return result.output


def rows(name):
    with open(f"plic-out/{name}", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_the_table_describes_the_palette_picture(tmp_path):
    values = colour_fields((64, 64)).values
    Image.fromarray(values).save("fields.png")
    plic("quantize fields.png --k 7")
    (row,) = rows("quantize.csv")
    path = tmp_path / "plic-out" / row["file"]
    with Image.open(path) as picture:
        assert (picture.mode, len(picture.getcolors()), row["k"]) == ("P", 7, "7")
        indices, drawn = np.array(picture), np.array(picture.convert("RGB"), float)
    assert int(row["bytes"]) == path.stat().st_size
    assert float(row["psnr"]) == pytest.approx(
        10 * np.log10(255**2 / np.mean((drawn - values) ** 2))
    )
    assert drawn[indices == 3][0] == pytest.approx(values[indices == 3].mean(axis=0), abs=0.5)


def test_a_rerun_keeps_results_until_the_cap_changes(tmp_path):
    plic("quantize grey.png")
    path = tmp_path / "plic-out/grey.png.quantized.png"
    written = path.stat().st_mtime_ns
    plic("quantize grey.png --kmax 32")
    assert path.stat().st_mtime_ns == written
    assert [(row["k"], row["capped"]) for row in rows("quantize.csv")] == [("4", "false")]
    plic("quantize grey.png --kmax 2")
    assert [(row["k"], row["capped"]) for row in rows("quantize.csv")] == [("2", "true")]


def test_invalid_pixels_are_clear_and_deep_levels_keep_their_units():
    tifffile.imwrite("deep.tif", np.where(LEVELS > 0, LEVELS * 1000.0, np.nan))
    plic("quantize deep.tif")
    with Image.open("plic-out/deep.tif.quantized.png") as picture:
        assert np.array_equal(np.array(picture.convert("RGBA"))[..., 3] > 0, LEVELS > 0)
    assert [float(row["mean"]) for row in rows("quantize-levels.csv")] == [1000, 2000, 3000]


def test_a_volume_becomes_a_palette_stack():
    tifffile.imwrite("stack.tif", GREY.reshape(5, 8, 50), imagej=True, metadata={"axes": "ZYX"})
    plic("quantize stack.tif")
    with tifffile.TiffFile("plic-out/stack.tif.quantized.tif") as tiff:
        drawn = tiff.pages[0].colormap[0][tiff.asarray()] // 257
    assert np.array_equal(drawn, GREY.reshape(5, 8, 50))


@pytest.mark.parametrize("command", ["quantize", "texture"])
def test_a_damaged_file_fails_alone(command, tmp_path):
    (tmp_path / "cut.png").write_bytes((tmp_path / "grey.png").read_bytes()[:60])
    plic(f"{command} cut.png grey.png", code=1)
    assert [row["status"] for row in rows(f"{command}.csv")] == ["failed", "ok"]


def test_features_and_matrices_match_scikit_image():
    plic("texture grey.png --directions")
    theirs = graycomatrix(LEVELS, [1], np.radians([0, 135, 90, 45]), 4, symmetric=True)
    mean, *each = rows("texture.csv")
    assert [row["direction"] for row in each] == ["(0 1)", "(1 -1)", "(1 0)", "(1 1)"]
    assert [float(row["contrast"]) for row in each] == pytest.approx(graycoprops(theirs)[0])
    assert float(mean["energy"]) == pytest.approx(graycoprops(theirs, "energy").mean())
    assert all(mean[name] for name in FEATURES)
    counts = [int(row["count"]) for row in rows("grey.png.cooccurrence.csv")]
    assert counts == theirs[:, :, 0].transpose(2, 0, 1).ravel().tolist()


def test_a_mask_is_the_same_as_a_crop():
    Image.fromarray(GREY[:, :20]).save("left.png")
    Image.fromarray(np.broadcast_to(np.arange(50) < 20, GREY.shape)).save("mask.png")
    plic("texture left.png")
    plic("texture grey.png --mask mask.png")
    masked, cropped = rows("texture.csv")
    assert masked | {"image": "left.png"} == cropped


def test_touching_regions_get_a_row_for_each_distance():
    regions = np.zeros(GREY.shape, np.uint16)
    regions[:10, :10], regions[:10, 10:30], regions[20, 20] = 7, 900, 3
    Image.fromarray(regions).save("regions.png")
    plic("texture grey.png --regions regions.png --distance 9 --distance 1")
    found = [
        [row[c] for c in ("region", "distance", "pixels", "pairs")] for row in rows("texture.csv")
    ]
    assert np.array(found, int).tolist() == [
        [3, 1, 1, 0],
        [3, 9, 1, 0],
        [7, 1, 100, 342],
        [7, 9, 100, 22],
        [900, 1, 200, 712],
        [900, 9, 200, 152],
    ]
    assert "no two pixels" in rows("texture.csv")[0]["message"]


def test_a_flipped_region_map_is_placed_by_its_coordinates():
    values = np.full((8, 6, 4), 10, np.int16)
    values[4:] = 500
    flipped = np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 7
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), "scan.nii")
    nibabel.save(nibabel.Nifti1Image(1 + (values[::-1] > 10).astype("u1"), flipped), "regions.nii")
    plic("texture scan.nii --regions regions.nii")
    assert [(row["region"], float(row["mean"])) for row in rows("texture.csv")] == [
        ("1", 1),
        ("2", 2),
    ]


def test_a_region_map_of_another_shape_is_named():
    Image.fromarray(GREY[:9]).save("regions.png")
    assert "the region map regions.png is 9x50" in plic("texture grey.png --regions regions.png", 1)


def test_roi_measures_what_segmenting_finds():
    bright = np.broadcast_to(np.arange(50) >= 30, GREY.shape)
    Image.fromarray((LEVELS + 200 * bright).astype(np.uint8)).save("halves.png")
    plic("texture halves.png --roi bright")
    assert [(row["region"], row["pixels"]) for row in rows("texture.csv")] == [("roi", "800")]
    assert min(float(row["mean"]) for row in rows("texture-levels.csv")) >= 200


def test_a_model_keeps_a_level_s_number_where_another_is_absent():
    rng = np.random.default_rng(0)
    for name, means in (("all", (40, 120, 200)), ("two", (120, 200, 200))):
        values = rng.normal(np.repeat(means, 20), 4, (60, 60))
        Image.fromarray(values.astype(np.uint8)).save(f"{name}.png")
    plic("fit all.png two.png --k 3 -o study.json")
    plic("texture all.png two.png --model study.json")
    assert [row["k"] for row in rows("texture.csv")] == ["3", "3"]
    assert {row["i"] for row in rows("two.png.cooccurrence.csv")} == {"2", "3"}
    assert "--model" in plic("texture all.png --model study.json --k 4", code=2)
    assert "model" in plic("texture all.png --model all.png", code=2)


@pytest.mark.parametrize("command", ["quantize", "texture"])
def test_slices_outside_the_mask_fail_no_volume(plic, workplace, command):
    mask = np.zeros((3, 24, 32), np.uint8)
    mask[1], mask[2, 0, :2] = 1, 1
    save("mask.tif", values=mask, axes="ZYX")
    volume = save("a.tif", values=bands(shape=mask.shape), axes="ZYX")
    plic(command, volume, "--slices", "--mask", "mask.tif", "--k", 2, "-o", "out")
    found = [(row["status"], row["k"], row["pixels"]) for row in table(f"{command}.csv")]
    assert found == [("ok", "0", "0"), ("ok", "2", "768"), ("ok", "1", "2")]
