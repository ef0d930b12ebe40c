import csv
import io
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from sklearn.metrics import adjusted_rand_score

from plic_cli.cli import main

TRUTH = np.repeat([[0, 0, 0, 100, 100, 100, 200, 200]], 6, axis=0).astype(np.uint8)
RIGHT = (3 - TRUTH // 100).astype(np.uint8)
FLAWED = RIGHT.copy()
FLAWED[:, 0] = 1


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def save(name, values):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(tmp_path / name)

    return save


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *arguments], catch_exceptions=False)


def scores(*arguments):
    result = evaluate(*arguments, "--csv", "-")
    assert (result.exit_code, result.stderr) == (0, "")
    return {row["image"]: row for row in csv.DictReader(io.StringIO(result.stdout))}


def test_two_files_give_a_table_and_a_csv(save, tmp_path):
    save("=a.png", FLAWED)
    save("truth.png", TRUTH)
    result = evaluate("=a.png", "truth.png", "--csv", "scores.csv")
    assert "0.1250" in result.stdout
    assert "0:0.800 100:1.000 200:0.800" in result.stdout
    [row] = csv.DictReader(io.StringIO((tmp_path / "scores.csv").read_text()))
    assert row["image"] == "./=a.png"
    assert float(row["ari"]) == pytest.approx(adjusted_rand_score(TRUTH.ravel(), FLAWED.ravel()))
    assert (row["pixel_error"], row["dice_100"]) == ("0.125", "1.0")


def test_a_mask_and_ignored_values_limit_the_pixels(save):
    save("a.png", FLAWED)
    save("truth.png", TRUTH)
    save("mask.png", FLAWED == RIGHT)
    for flags, pixels in ((("--mask", "mask.png"), "42"), (("--ignore", "0"), "30")):
        row = scores("a.png", "truth.png", *flags)["a.png"]
        assert (row["pixels"], row["ari"]) == (pixels, "1.0")


@pytest.mark.parametrize(
    "name", ["d/A.png", "scans/d/a.tif", "d/a.tif.png", "d/a.truth.png", "d/a_gt.bmp"]
)
def test_an_output_folder_finds_its_truth_by_name(save, tmp_path, name):
    save("out/scans/d/a.tif.labels.png", RIGHT)
    save("out/scans/d/a.tif.preview.png", FLAWED)
    save(f"truth/{name}", TRUTH)
    assert {k: row["ari"] for k, row in scores("out", "truth").items()} == {"scans/d/a.tif": "1.0"}


def test_images_truth_and_masks_may_share_a_folder(save):
    save("out/a.png.labels.png", FLAWED)
    save("data/a.png", TRUTH[:, ::-1])
    save("data/a.truth.png", TRUTH)
    save("data/a.mask.png", FLAWED == RIGHT)
    assert scores("out", "data", "--mask", "data")["a.png"]["ari"] == "1.0"


def test_each_fault_is_named_and_the_rest_are_scored(save):
    for name in ("good", "lonely", "small", "twice", "lossy"):
        save(f"out/{name}.labels.png", RIGHT)
    for name in ("good.png", "twice.png", "twice.tif", "lossy.jpg", "forgotten.png"):
        save(f"truth/{name}", TRUTH)
    save("truth/small.png", TRUTH[:3])
    result = evaluate("out", "truth")
    assert result.exit_code == 1
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["image", "good"]
    causes = ("has no lonely", "lossy compression", "3x8", "could be", "forgotten.png")
    lines = result.stderr.splitlines()
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


def test_a_volume_is_compared_in_place_whatever_its_axes():
    truth = np.random.default_rng(0).integers(3, size=(5, 6, 7)).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(truth, np.eye(4)), "a.nii.gz")
    flipped = np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 4
    nibabel.save(nibabel.Nifti1Image(truth[::-1], flipped), "flipped.nii.gz")
    tifffile.imwrite("stack.tif", truth.T, photometric="minisblack", metadata={"axes": "ZYX"})
    for name in ("flipped.nii.gz", "stack.tif"):
        assert scores("a.nii.gz", name)["a.nii.gz"]["ari"] == "1.0"


def test_bad_usage_writes_nothing(save, tmp_path):
    save("a.png", RIGHT)
    before = (tmp_path / "a.png").read_bytes()
    (tmp_path / "empty").mkdir()
    assert evaluate("a.png", "a.png", "--csv", "a.png").exit_code == 2
    assert evaluate("empty", "a.png").exit_code == 2
    assert (tmp_path / "a.png").read_bytes() == before


def test_a_long_table_is_whole_and_ends_with_the_mean(save):
    for number in range(20):
        save(f"out/{number}.png", RIGHT)
    save("truth.png", TRUTH)
    lines = evaluate("out", "truth.png").stdout.splitlines()
    assert len(lines) == 22
    assert lines[-1].startswith("mean of 20")


@pytest.mark.parametrize("impostor", ["b.png", "b.labels.png"])
def test_neither_an_image_nor_its_labels_stand_in_for_missing_truth(save, impostor):
    for name in ("a.png", "a.truth.png", "a.labels.png", "b.labels.png", impostor):
        save(f"data/{name}", TRUTH)
    result = evaluate("data", "data")
    assert (result.exit_code, result.stderr.count("truth folder has no")) == (1, 1)


def test_a_csv_in_a_missing_folder_is_refused_before_the_work(save):
    save("a.png", TRUTH)
    result = evaluate("a.png", "a.png", "--csv", "nowhere/scores.csv")
    assert (result.exit_code, result.stdout) == (2, "")


def test_images_are_not_taken_for_truth_that_lies_elsewhere_in_the_folder(save):
    for name in ("out/images/a.labels.png", "data/images/a.png", "data/truth/a.truth.png"):
        save(name, TRUTH)
    assert "truth folder has no" in evaluate("out", "data").stderr


@pytest.mark.parametrize(("lossless", "code"), [(True, 0), (False, 1)])
def test_webp_is_scored_if_it_is_lossless(plic, workplace, lossless, code):
    for name in ("a.png", "a.webp"):
        Image.fromarray(np.eye(16, dtype=np.uint8)).save(name, lossless=lossless)
    plic("evaluate", "a.png", "a.webp", code=code)


def test_only_earlier_scores_are_replaced(plic, workplace):
    for name in ("a.png", "b.png"):
        Image.fromarray(np.eye(16, dtype=np.uint8)).save(name)
    for _ in range(2):
        plic("evaluate", "a.png", "b.png", "--csv", "scores.csv")
    Path("mine.csv").write_text(mine := Path("scores.csv").read_text().replace("\n", ",note\n"))
    plic("evaluate", "a.png", "b.png", "--csv", "mine.csv", code=2)
    assert Path("mine.csv").read_text() == mine


def test_a_slice_with_nothing_to_score_is_passed_over(plic, workplace):
    for folder in ("labels/a", "truth/a"):
        Path(folder).mkdir(parents=True)
        for z in range(2):
            Image.fromarray(z * np.eye(16, dtype=np.uint8)).save(f"{folder}/z00{z}.png")
    lines = plic("evaluate", "labels", "truth", "--ignore", 0, "--csv", "-").stdout.splitlines()
    assert [line.partition(",")[0] for line in lines] == ["image", "a/z001.png"]
