"""Files that a person made or changed in an output folder."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.batch.helpers import bands, contents, save, save_slice, table

LABELS = Path("out/scans/a.tif.labels.png")
EDIT = np.tile(np.repeat(np.uint8([1, 7, 2, 2]), 8), (24, 1))


@pytest.fixture
def segment(plic, workplace, without_workers):
    def run(*options, code=0):
        return plic("segment", "scans", "-o", "out", "--k", 2, *options, code=code).stderr

    save("scans/a.tif", 1)
    save("scans/b.tif", 2)
    return run


def edit(values=EDIT, path=LABELS):
    Image.fromarray(values).save(path)
    return path.read_bytes()


def classes(image="scans/a.tif"):
    return [row for row in table("classes.csv") if row["image"] == image]


@pytest.mark.parametrize("command", ["segment", "table", "report"])
def test_the_tables_describe_an_edit(segment, plic, command):
    segment()
    edit()
    segment() if command == "segment" else plic(command, "out")
    assert [(row["k"], row["edited"]) for row in table()] == [("3", "labels.png"), ("2", "")]
    for label, row in zip((1, 2, 7), classes(), strict=True):
        values = bands(1)[label == EDIT]
        assert (row["label"], row["pixels"], row["size"]) == (f"{label}", *[f"{values.size}"] * 2)
        assert [float(row["mean"]), float(row["sd"])] == pytest.approx(
            [values.mean(), values.std()], 0.01
        )
    assert not plic("segment", "scans", "-o", "out", "--k", 2, "-n").stdout


def test_the_other_files_of_an_image_follow_its_edited_labels(segment):
    segment("--format", "tif", "--roi", 2)
    tifffile.imwrite("out/scans/a.tif.labels.tif", EDIT)
    for options in ((), ("--smooth",)):
        segment("--format", "tif", "--roi", 2, *options)
        for name in ("labels", "preview"):
            np.testing.assert_array_equal(Image.open(f"out/scans/a.tif.{name}.png"), EDIT)
        np.testing.assert_array_equal(Image.open("out/scans/a.tif.roi.png"), (EDIT == 2) * 255)
        assert table()[0]["edited"] == "labels.tif"


def test_an_edited_region_is_measured_and_outlives_its_option(segment):
    segment("--roi", "bright")
    drawn = edit(np.eye(24, 32, dtype=np.uint8), path := Path("out/scans/a.tif.roi.png"))
    for options in (("--roi", "dark"), (), ("--roi", "bright")):
        segment(*options)
        assert path.read_bytes() == drawn
        assert table()[0]["roi_pixels"] == ("24" if options else "")


def test_an_edited_volume_keeps_its_units(plic, workplace):
    for z in range(4):
        save_slice(f"ct/{z}", z)
    plic("segment", "ct", "-o", "out", "--k", 2)
    stored = nibabel.load(path := Path("out", table()[0]["labels"]))
    values = np.asarray(stored.dataobj, np.float32)
    values[:, :, 0] = 0
    nibabel.save(nibabel.Nifti1Image(values, stored.affine), path)
    plic("table", "out")
    rows = table("classes.csv")
    assert [(float(row["size"]), row["unit"]) for row in rows] == [(3 * 384 * 0.5, "mm^3")] * 2
    assert [float(row["mean"]) for row in rows] == pytest.approx([60, 180], abs=1)


def test_one_edited_frame_holds_up_no_other(segment):
    save("scans/a.tif", values=bands(shape=(2, 24, 32)), axes="TYX")
    segment()
    edit(np.ones((24, 32), np.uint8), Path("out/scans/a.tif/t001.labels.png"))
    segment("--no-preview")
    assert [row["pixels"] for row in classes("scans/a.tif/t001")] == ["768", "0"]
    assert not any("preview" in name for name in contents())


def test_without_its_source_an_edit_is_counted_and_its_means_come_later(segment, plic):
    segment()
    edit()
    shutil.move("scans", "away")
    plic("report", "out")
    assert [(row["pixels"], row["mean"]) for row in classes()][:2] == [("192", ""), ("384", "")]
    shutil.move("away", "scans")
    plic("table", "out")
    assert all(row["mean"] for row in classes())


def test_force_sets_each_edit_aside_and_says_where(segment):
    segment()
    first = contents()
    for values in (EDIT, EDIT + 1):
        edited = edit(values)
        assert Path(segment("--force").split(" is now ")[1].strip()).read_bytes() == edited
    assert first.items() < contents().items()
    assert len(list(Path("out/set-aside").rglob("*.png"))) == 2


def test_an_edit_of_other_content_fails_until_it_is_set_aside(segment):
    segment()
    edited = edit()
    save("scans/a.tif", 9)
    for _ in range(2):
        assert "--force" in segment(code=1)
        assert LABELS.read_bytes() == edited
    segment("--force")


def test_pruning_spares_an_edit(segment):
    segment()
    edited = edit()
    Path("scans/a.tif").unlink()
    segment("--prune")
    assert LABELS.read_bytes() == edited
    assert "set-aside" in segment("--prune", "--force")
    assert [row["image"] for row in table()] == ["scans/b.tif"]


@pytest.mark.parametrize(
    ("values", "cause"),
    [(EDIT[:9], "is 9x32"), (np.dstack([EDIT, EDIT, 0 * EDIT]), "holds colours")],
)
def test_an_edit_that_is_no_labels_fails_until_it_is_mended(segment, plic, values, cause):
    segment()
    edited = edit(values)
    for options in ((), (), ("--no-preview",)):
        assert cause in segment(*options, code=1)
        assert LABELS.read_bytes() == edited
        assert cause in table()[0]["message"]
    edit()
    plic("table", "out")
    assert (table()[0]["status"], table()[0]["k"]) == ("ok", "3")


@pytest.mark.parametrize("options", [(), ("--force",)])
def test_a_file_that_plic_never_wrote_stays(segment, options):
    segment("--exclude", "b.tif")
    region = edit(path=Path("out/scans/b.tif.roi.png"))
    segment(*options)
    assert "b.tif.roi.png is in the way" in segment("--roi", "bright", *options, code=1)
    assert contents()["scans/b.tif.roi.png"] == region
    Path("out/scans/b.tif.roi.png").unlink()
    segment("--roi", "bright")


def test_a_strangers_table_or_report_stops_the_command(segment, plic):
    segment()
    Path("out/report").mkdir()
    for name in ("texture.csv", "report/index.html"):
        Path("out", name).write_text("image,weight\na,1\n")
    before = contents()
    assert "texture.csv" in plic("texture", "scans", "-o", "out", code=2).stderr
    assert "index.html" in plic("report", "out", code=2).stderr
    assert contents() == before


@pytest.mark.parametrize("options", [(), ("--smooth",)])
def test_an_edited_table_is_set_aside(segment, options):
    segment()
    summary = Path("out/summary.csv")
    annotated = b"\xef\xbb\xbf" + summary.read_bytes().replace(b",", b";") + b"my note\n"
    summary.write_bytes(annotated)
    assert Path(segment(*options).split(" is now ")[1].strip()).read_bytes() == annotated
    assert len(table()) == 2
