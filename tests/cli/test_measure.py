import csv
import re
import shlex
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.measure import label

from tests.batch.helpers import ROOT
from tests.chests import CHEST, SPACING

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")

SPOTS = np.zeros((40, 50), bool)
SPOTS[5:15, 10:30] = SPOTS[25:35, 5:15] = SPOTS[28:, 30:42] = True


def noisy(truth, seed=0):
    return np.random.default_rng(seed).normal(200 + 600 * truth, 20).astype(np.uint16)


def rows(table="regions", out="plic-out", **where):
    with Path(out, f"{table}.csv").open(newline="") as file:
        return [r for r in csv.DictReader(file) if all(r[c] == v for c, v in where.items())]


def column(name, table="objects", **where):
    return np.array([float(row[name]) for row in rows(table, **where)])


def save_chest(path, flip=False):
    """As NIfTI, whose first axis runs to the patient's left unless it is flipped."""
    affine = np.diag([SPACING[2] * (1 if flip else -1), -SPACING[1], SPACING[0], 1])
    Path(path).parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(CHEST.values.T[:: -1 if flip else 1], affine), path)


@pytest.fixture
def spots(plic, workplace, without_workers):
    Path("scans").mkdir()
    for seed, name in enumerate("ab"):
        Image.fromarray(noisy(SPOTS, seed)).save(f"scans/{name}.png")
    plic("segment", "scans", "--k", 2, "--roi", "bright")


@pytest.fixture
def recipe(plic):
    def run(title):
        manual = (ROOT / "docs/measure.md").read_text()
        for line in re.search(f"### {title}\n\n```sh\n(.*?)```", manual, re.S)[1].splitlines():
            plic(*shlex.split(line)[1:])

    return run


def test_the_lung_study_of_the_manual(recipe):
    save_chest("ct/a.nii.gz")
    save_chest("ct/flipped.nii.gz", flip=True)
    recipe("A lung study")
    for number, side in enumerate(("left", "right"), 1):
        true = CHEST.values[CHEST.sides == number]
        volume = true.size * np.prod(SPACING)
        assert column("size", "regions", out="lungs", region=side) == pytest.approx(
            [volume] * 2, rel=0.03
        )
        shares = column("below_-950", "regions", out="lungs", region=side)
        assert shares == pytest.approx([np.mean(true < -950)] * 2, abs=0.003)
        assert {(r["unit"], r["message"]) for r in rows(out="lungs", region=side)} == {("mm^3", "")}


def test_the_plate_of_the_manual(recipe):
    y, x = np.indices((96, 128))
    Path("plate").mkdir()
    for count in (2, 3):
        centres = [(18 + 30 * row, 30 + step) for row in range(count) for step in (0, 17, 60)]
        nuclei = np.any([np.hypot(y - cy, x - cx) <= 10 for cy, cx in centres], axis=0)
        nuclei[1:3, 1:3] = True
        Image.fromarray(noisy(nuclei, count)).save(f"plate/{count}.png")
    recipe("A plate of nuclei")
    assert [row["objects"] for row in rows(out="nuclei", region="roi")] == ["6", "9"]
    assert column("diameter", out="nuclei") == pytest.approx([20] * 15, rel=0.04)


def test_the_porosity_of_the_manual(recipe):
    z, y, x = np.indices((24, 48, 80)) * np.reshape((2, 1, 1), (3, 1, 1, 1))
    pores = (np.hypot(z - 24, y - 24) < 3) & (x > 20) & (x < 55)
    for centre, radius in ((20, 10), (55, 16)):
        pores |= np.linalg.norm([z - 24, y - 24, x - centre], axis=0) < radius
    sizes = {"axes": "ZYX", "PhysicalSizeX": 1, "PhysicalSizeY": 1, "PhysicalSizeZ": 2}
    tifffile.imwrite("rock.tif", noisy(~pores), ome=True, metadata=sizes)
    recipe("Porosity and pore sizes")
    (porosity,) = column("fraction", "regions", out="pores", region="roi")
    assert porosity == pytest.approx(pores.mean(), rel=0.01)
    assert column("diameter", out="pores") == pytest.approx([32, 20], rel=0.03)
    assert column("world_z", out="pores") == pytest.approx([24, 24], abs=0.1)


def test_without_an_orientation_the_convention_is_named(plic):
    tifffile.imwrite("a.tif", CHEST.values[22])
    plic("segment", "a.tif", "--k", 2, "--roi", "lung")
    plic("measure")
    (left,) = rows(region="left")
    assert int(left["pixels"]) == pytest.approx(np.sum(CHEST.sides[22] == 1), rel=0.05)
    assert "patient's left" in left["message"]


def test_a_volume_read_in_slabs_has_its_objects_in_place(plic, monkeypatch):
    monkeypatch.setattr("plic_cli.measure.slabs.SLAB", 3000)
    monkeypatch.setattr("plic_cli.formats.slab_reader.WORTH_UNPACKING", 0)
    truth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 34, 20)), 2) > 0.05
    affine = np.array([[0, -2, 0, 5], [1, 0, 0, -7], [0, 0, 3, 11], [0, 0, 0, 1.0]])
    nibabel.save(nibabel.Nifti1Image(values := noisy(truth), affine), "a.nii.gz")
    plic("segment", "a.nii.gz", "--k", 2)
    # An editor may store the labels with other axes.
    labels = nibabel.load("plic-out/a.nii.gz.labels.nii.gz")
    classes = np.asarray(labels.dataobj)
    nibabel.save(labels.as_reoriented([[1, -1], [2, 1], [0, -1]]), labels.get_filename())
    plic("measure", "--objects", "--above", 500)
    stored = nibabel.load("plic-out/a.nii.gz.objects.nii.gz")
    numbers = np.asarray(stored.dataobj)
    assert np.array_equal(numbers, label(classes.T).T)
    assert np.allclose(stored.affine, affine)
    every = column("object").astype(int)
    centres = np.array(ndimage.center_of_mass(numbers > 0, numbers, every))
    assert np.allclose([column(axis) for axis in "xyz"], centres.T)
    world = nibabel.affines.apply_affine(affine, centres)
    assert np.allclose([column(f"world_{axis}") for axis in "xyz"], world.T)
    assert np.allclose(column("mean_1"), ndimage.mean(values, numbers, every))
    assert np.array_equal(column("region"), ndimage.maximum(classes, numbers, every))
    assert column("objects", "regions").sum() == len(every)
    assert column("p15", "regions", region="2") == np.percentile(values[classes == 2], 15)
    assert column("above_500", "regions", region="2") == np.mean(values[classes == 2] > 500)


def test_a_map_has_its_bands_its_ground_and_no_missing_values(plic):
    bands = np.stack([noisy(SPOTS), 2 * noisy(SPOTS, 1)])
    bands[:, 5:10, 10:30] = 9999
    place = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)
    with rasterio.open("a.tif", "w", "GTiff", 50, 40, 2, "EPSG:32633", place, "uint16", 9999) as f:
        f.write(bands)
    Image.fromarray(noisy(SPOTS)).save("b.png")
    plic("segment", "a.tif", "b.png", "--k", 2, "--roi", "bright")
    plic("measure", "--objects")
    first, plain = rows("objects", object="1")
    assert [first[c] for c in ("size", "unit", "world_x", "world_y", "max_2")] == [
        *("10000", "m^2", "500200", "3999875", str(bands[1, 10:15, 10:30].max()))
    ]
    assert [plain[c] for c in ("size", "unit", "world_x", "max_2")] == ["200", "pixels", "", ""]
    assert [row["on_border"] for row in rows("objects")] == ["false", "false", "true"] * 2
    with rasterio.open("plic-out/a.tif.objects.tif") as file:
        assert file.transform == place


def test_an_object_that_a_crop_cuts_is_on_the_border(plic):
    Image.fromarray(noisy(SPOTS)).save("a.png")
    plic("segment", "a.png", "--k", 2, "--roi", "bright", "--crop", ":27,:")
    plic("measure", "--objects")
    assert [row["on_border"] for row in rows("objects")] == ["false", "true"]


def test_frames_under_one_mask_give_a_time_curve(plic):
    movie = np.stack([noisy(SPOTS * t / 2, t) for t in range(3)])
    tifffile.imwrite("a.tif", movie, imagej=True, metadata={"axes": "TYX"})
    Image.fromarray(SPOTS).save("mask.png")
    plic("segment", "a.tif", "--mask", "mask.png", "--k", 1)
    plic("measure")
    assert [(row["source"], row["time"]) for row in rows()] == [("a.tif", t) for t in "012"]
    assert column("mean", "regions") == pytest.approx(movie[:, SPOTS].mean(axis=1))


def test_each_source_is_read_as_it_was_segmented(plic):
    for name, flags in (("a.tif", ["--slices"]), ("b.tif", [])):
        tifffile.imwrite(name, noisy(np.stack([SPOTS] * 2)), imagej=True, metadata={"axes": "ZYX"})
        plic("segment", name, "--k", 2, *flags)
    plic("measure")
    found = [(row["slice"], int(row["pixels"])) for row in rows(region="2")]
    assert found == [("0", SPOTS.sum()), ("1", SPOTS.sum()), ("", 2 * SPOTS.sum())]


def test_more_objects_than_16_bits_hold_stay_out_of_the_records(plic):
    dots = np.zeros((520, 520), np.uint8)
    dots[::2, ::2] = 255
    Image.fromarray(dots).save("a.png")
    plic("segment", "a.png", "--k", 2, "--phi", 0, "--roi", "bright")
    Image.fromarray(dots).save("plic-out/a.png.roi.png")
    plic("measure", "--objects")
    assert tifffile.imread("plic-out/a.png.objects.tif").max() == len(rows("objects")) == 260**2
    assert sum(path.stat().st_size for path in Path("plic-out/.plic/measure").iterdir()) < 5000


@pytest.mark.usefixtures("spots")
def test_only_what_changed_is_measured_again_and_edits_count(plic):
    plic("measure", "--objects")
    plic("segment", "scans", "--k", 2, "--roi", "bright")
    assert plic("measure", "--objects", "-n").stdout == ""
    labels = np.array(Image.open("plic-out/scans/a.png.labels.png"))
    labels[25:35, 5:15] = 1
    Image.fromarray(labels).save("plic-out/scans/a.png.labels.png")
    assert plic("measure", "--objects", "-n").stdout == "scans/a.png: the labels changed\n"
    plic("measure", "--objects")
    found = [(row["objects"], row["message"]) for row in rows(region="roi")]
    assert found == [("2", "the labels were edited"), ("3", "")]
    plic("measure")
    assert not rows("objects")
    assert not [*Path("plic-out").rglob("*.objects.*")]


@pytest.mark.usefixtures("spots")
def test_a_source_that_changed_moved_or_was_pruned_keeps_no_row_of_figures(plic):
    plic("measure", "--objects")
    Image.fromarray(noisy(~SPOTS)).save("scans/a.png")
    assert "it has changed" in plic("measure", "--objects", code=1).stderr
    assert [row["status"] for row in rows(image="scans/a.png")] == ["failed"]
    assert {row["image"] for row in rows("objects")} == {"scans/b.png"}
    Path("scans/a.png").unlink()
    plic("segment", "scans", "--k", 2, "--roi", "bright", "--prune")
    plic("measure", "--objects")
    assert {row["image"] for row in rows()} == {"scans/b.png"}
    shutil.move("scans", "elsewhere")
    assert "where it was segmented" in plic("measure", code=1).stderr


@pytest.mark.parametrize("flags", [(), ("--below", "nan"), ("--min-size", "-1")])
def test_bad_usage_writes_nothing(plic, flags):
    plic("measure", *flags, code=2)
    assert not Path("plic-out").exists()
