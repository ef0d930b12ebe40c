"""An image that is taken in parts gets the results that it would as a whole."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile

from plic_cli.batch.parts import budget
from plic_cli.batch.parts.progress import Progress
from plic_cli.batch.parts.saved import SavedParts
from plic_cli.formats.files.sources import REAL_VALUED
from plic_cli.formats.opening import read_labels
from plic_cli.model.grid import Grid, mosaic
from tests.batch.helpers import table
from tests.formats.helpers import save_map, save_series, save_zarr, scan

pytestmark = pytest.mark.usefixtures("workplace")


@pytest.fixture
def in_parts(monkeypatch):
    """Once called, makes every image large, with many parts, and lists those that are done."""

    def switch(part_bytes=600_000):
        for name in ("LARGE", "SHARED_BYTES", "SURVEYED", "LABELLED"):
            monkeypatch.setattr(budget, name, 0)
        monkeypatch.setattr(budget, "PART_BYTES", part_bytes)
        monkeypatch.setattr("plic_cli.formats.output.pieces.PIECE_BYTES", 100_000)
        put, done = SavedParts.put, []
        monkeypatch.setattr(SavedParts, "put", lambda *args: (put(*args), done.append([*args[2]])))
        return done

    return switch


def scene(*shape):
    """Stripes of three levels, and a fourth in the last corner alone."""
    truth = sum(np.ix_(*(np.arange(size) // 23 for size in shape))) % 3
    truth[(slice(-30, -5),) * len(shape)] = 3
    return np.random.default_rng(0).normal(1000 + 300 * truth, 70).astype("u2")


def a_map():
    values = scene(1500, 1550).astype("f4")
    values[:90] = values[700:800, 30:900] = np.nan
    save_map(Path("in/a.tif"), np.stack([values, 3000 - values / 2]), tiled=True)
    return ["--roi", "bright", "--smooth"]


def slices():
    for z, plane in enumerate(scene(140, 128, 130)):
        tifffile.imwrite(f"in/{z}.tif", plane, compression="zlib")
    tifffile.imwrite("disc.tif", (np.hypot(*np.indices((128, 130)) - 70) < 90).astype("u1"))
    return ["--group", "{z}.tif", "--mask", "disc.tif"]


def packed_nifti():
    nibabel.save(nibabel.Nifti1Image(scene(90, 100, 70), np.diag([1, 1, 2, 1])), "in/a.nii.gz")
    return ["--probabilities", "--crop", "5:,:,:-3"]


def series():
    save_series(Path("in"), scene(40, 130, 150), RescaleIntercept=-1024)
    return ["--k", 2]


def film():
    save_zarr(Path("in/a.zarr"), np.stack([scene(1, 2, 200, 310), 2 * scene(1, 2, 200, 310)]))
    return ["--probabilities"]


def marked():
    tifffile.imwrite("in/a.tif", values := scene(700, 900), compression="zlib")
    marks = np.zeros(values.shape, "u2")
    marks[250:270, 400:520] = np.where(values[250:270, 400:520] > 1150, 300, 2)
    tifffile.imwrite("marks.tif", marks)
    return ["--marks", "marks.tif", "--names", "a,b", "--roi", "b", "--fractions", "--corrected"]


def with_atlas():
    values = scene(40, 130, 150)
    tifffile.imwrite("in/a.tif", values * np.linspace(0.8, 1.2, 150, dtype="f4"))
    atlas = np.stack([values > 1150, values <= 1150], -1).astype("f4") + 0.2
    tifffile.imwrite("atlas.tif", np.moveaxis(atlas, -1, 1), imagej=True)
    return ["--priors", "atlas.tif", "--fractions", "--corrected"]


def blank():
    tifffile.imwrite("in/a.tif", np.full((500, 600), 7, "u1"))
    return ["--probabilities"]


@pytest.mark.parametrize(
    "make", [a_map, slices, packed_nifti, series, film, marked, with_atlas, blank]
)
def test_parts_give_what_the_whole_does(plic, in_parts, make):
    Path("in").mkdir()
    flags = make()
    plic("segment", "in", "-o", "whole", "-j", 1, *flags)
    done = in_parts()
    plic("segment", "in", "-o", "out", "-j", 2, *flags)
    assert len(done) > 5
    assert not list(Path("out/.plic/parts").iterdir())
    for name in ("summary.csv", "plic.csv"):
        assert table(name) == table(name, "whole")
    for ours, theirs in zip(table("classes.csv"), table("classes.csv", "whole"), strict=True):
        for column in ("pixels", "mean", "sd"):
            assert float(ours[column] or 0) == pytest.approx(float(theirs[column] or 0), rel=1e-5)
    for theirs in Path("whole").rglob("*.*.*"):
        ours = Path("out", *theirs.parts[1:])
        if any(f".{role}." in theirs.name for role in REAL_VALUED):
            planes = ([each.values for each in scan(path).images] for path in (ours, theirs))
            np.testing.assert_allclose(*planes, atol=1e-6, rtol=1e-5)
        elif ".labels." in theirs.name or ".roi." in theirs.name:
            np.testing.assert_array_equal(read_labels(ours), read_labels(theirs))


def test_a_model_is_the_same_from_parts(plic, in_parts):
    tifffile.imwrite("a.tif", scene(400, 500))
    plic("fit", "a.tif", "-o", "whole.json")
    assert in_parts() == []
    plic("fit", "a.tif", "-o", "parts.json")
    assert Path("parts.json").read_text() == Path("whole.json").read_text()


def test_a_stopped_run_goes_on_from_the_parts_that_are_done(plic, in_parts, monkeypatch):
    tifffile.imwrite("a.tif", scene(900, 1000))
    done, note = in_parts(), Progress.note

    def stop(progress, staging):
        note(progress, staging)
        if progress.step == "labelling" and progress.done == 3:
            raise KeyboardInterrupt

    plic("segment", "a.tif", "-o", "unbroken")
    needed = len(done)
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "note", stop)
        plic("segment", "a.tif", "-o", "out", "-j", 1, code=1)
    assert needed < len(done) < 2 * needed
    plic("segment", "a.tif", "-o", "out")
    assert len(done) == 2 * needed
    assert (
        Path("out/a.tif.labels.png").read_bytes() == Path("unbroken/a.tif.labels.png").read_bytes()
    )


@pytest.mark.parametrize("flags", [["--method", "dp"], ["--roi", "lung"], ["--format", "geojson"]])
def test_what_needs_the_whole_is_refused_with_both_figures(plic, flags):
    tifffile.imwrite("a.tif", shape=(20_000, 20_000), dtype="u1")
    said = plic("segment", "a.tif", "--max-memory", "1G", *flags, code=1).output
    assert "of memory, and --max-memory is 1000 MB" in said


def test_any_window_of_a_mosaic_is_that_of_its_array():
    rng = np.random.default_rng(0)
    whole, grid = np.zeros((40, 50), int), Grid([[3, 10, 11, 38], [0, 20, 45]])
    for block in grid.blocks():
        whole[block] = rng.integers(1, 99, whole[block].shape)
    lazy = mosaic(whole.shape, int, grid, [{"a": whole[block]} for block in grid.blocks()], "a")
    for _ in range(100):
        window = tuple(slice(*sorted(rng.integers(0, 55, 2)), rng.integers(1, 14)) for _ in "yx")
        np.testing.assert_array_equal(lazy[window], whole[window])
    assert lazy.sum() == whole.sum()
