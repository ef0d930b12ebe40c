import os
from pathlib import Path

import numpy as np
import pytest

from plic_cli.errors import UsageError
from tests.batch.helpers import contents, names, run, save, save_slice, table

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")


@pytest.mark.parametrize(
    ("given", "root", "name"),
    [
        ("data/scans", None, "scans/day1/a.tif"),
        ("data/scans/day1/..", None, "scans/day1/a.tif"),
        ("data/scans/day1/a.tif", None, "a.tif"),
        ("data/scans/day1/a.tif", "data", "scans/day1/a.tif"),
        ("data/scans", "data/scans", "day1/a.tif"),
        ("latest", None, "latest/day1/a.tif"),
        ("latest", "data", "scans/day1/a.tif"),
    ],
)
def test_names(given, root, name):
    save("data/scans/day1/a.tif")
    Path("latest").symlink_to("data/scans")
    run(given, root=root and Path(root))
    assert names() == [name]
    assert Path("out", f"{name}.labels.png").exists()


def test_an_input_outside_the_root_is_refused():
    save("scans/a.tif")
    with pytest.raises(UsageError, match="not under --root"):
        run(root=Path("other"))


def test_clutter_and_hidden_files_are_passed_over():
    for name in ("A.TIF", "bare", ".a.tif", "._a.tif", ".git/a.tif", "__MACOSX/a.tif"):
        save(f"scans/{name}")
    Path("scans/notes.txt").write_text("hello")
    Path("scans/README").write_text("hello")
    os.mkfifo("scans/pipe.tif")
    assert not run().failures
    assert names() == ["scans/A.TIF", "scans/bare"]


def test_files_named_outright_have_to_be_images():
    Path("notes.txt").write_text("hello")
    os.mkfifo("pipe.tif")
    failures = run("notes.txt", "pipe.tif").failures
    assert "not an image" in failures["notes.txt"]
    assert "not a regular file" in failures["pipe.tif"]


def test_links_are_followed_once_and_folders_keep_their_real_names():
    save("scans/z/a.tif")
    save("elsewhere/b.tif")
    links = {"alias": "z", "z/loop": "..", "up": "..", "self": "self", "far": "../elsewhere"}
    for link, target in (links | {"dead.tif": "nowhere"}).items():
        Path("scans", link).symlink_to(target)
    assert list(run().failures) == ["scans/dead.tif"]
    assert names() == ["scans/dead.tif", "scans/far/b.tif", "scans/z/a.tif"]


def test_an_unreadable_folder_is_reported_and_stops_pruning(monkeypatch):
    gone = save("scans/gone.tif")
    for name in ("scans/a.tif", "scans/locked/b.tif"):
        save(name)
    run()
    gone.unlink()
    scandir = os.scandir

    def refuse(path):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert run(prune=True).failures == {"scans/locked": "cannot be listed: Permission denied"}
    assert len(names()) == 3


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"include": ("*.TIFF",)}, ["day2/c.tiff"]),
        ({"include": ("s*",)}, ["day2/scout.tif"]),
        ({"include": ("day1",)}, ["day1/b.tif"]),
        ({"include": ("scans/day1/*",)}, ["day1/b.tif"]),
        ({"exclude": ("day2/", "a.*")}, ["day1/b.tif"]),
        ({"include": ("day2",), "exclude": ("scout*",)}, ["day2/c.tiff"]),
    ],
)
def test_globs(options, found):
    for name in ("a.tif", "day1/b.tif", "day2/c.tiff", "day2/scout.tif"):
        save(f"scans/{name}")
    assert run(**options).done == [f"scans/{name}" for name in found]


def test_overlapping_inputs_give_each_name_once():
    save("scans/a.tif")
    notes = run("scans", "scans/a.tif", "./scans/", root=Path())
    assert (notes.done, notes.failures) == (["scans/a.tif"], {})


def test_slices_named_outright_are_one_series():
    for z in range(3):
        save_slice(f"scans/{z}.dcm", z)
    (name,) = run(*Path("scans").iterdir()).done
    assert name.startswith("series-1-")


def test_images_in_an_output_folder_are_walked_and_its_results_are_not():
    run(save("scans/p1/raw/a.tif"), out="scans/p1")
    for name in ("b.tif", "set-aside/1/c.tif", "report/plic-pages/d.jpg"):
        save(f"scans/p1/{name}")
    assert run().done == ["scans/p1/b.tif", "scans/p1/raw/a.tif"]


@pytest.mark.parametrize("name", ["a.raw", "a.vol", "a.h5", "a.zarr/0/0", "a.n5/0"])
def test_image_data_that_cannot_be_read_fails_aloud(name):
    (path := Path("scans", name)).parent.mkdir(parents=True)
    path.write_bytes(b"\1" * 600)
    (cause,) = run().failures.values()
    assert "not supported" in cause
    assert names() == [f"scans/{name.partition('/')[0]}"]


def test_results_are_never_inputs():
    save("scans/a.tif")
    run(out="scans/first")
    save("scans/first/scans/a.tif.labels.tif")
    assert run(out="scans/second").done == ["scans/a.tif"]
    for given in ("scans/first", "scans/first/scans"):
        with pytest.raises(UsageError, match="no image found"):
            run(given)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("given", "out"),
    [
        ("scans", "scans"),
        ("scans", "."),
        ("scans", "alias"),
        ("scans/day1/a.tif", "scans/day1"),
    ],
)
def test_outputs_never_land_among_the_inputs(given, out):
    save("scans/day1/a.tif")
    Path("alias").symlink_to("scans")
    before = sorted(Path().rglob("*"))
    with pytest.raises(UsageError, match="choose another -o"):
        run(given, out=out)
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("name", ["summary.csv", "deep/b.tif.labels.png", "report/index.html"])
def test_an_unmarked_folder_with_files_like_ours_is_refused(name):
    save("scans/a.tif")
    save(f"out/{name}")
    with pytest.raises(UsageError, match=name):
        run(force=True)
    assert list(contents()) == [name]


def test_other_files_in_the_output_folder_stay():
    image = save("scans/a.tif")
    save("scans/b.tif")
    theirs = save("out/scans/a.tif.notes")
    run()
    image.unlink()
    run(prune=True)
    assert theirs.exists()


def mask(pixels):
    values = np.zeros((24, 32), np.uint8)
    values.flat[:pixels] = 1
    return values


@pytest.mark.parametrize(
    "name", ["day1/a.tif", "day1/A.tiff", "day1/a.tif.tiff", "scans/day1/a.tif.roi.tif"]
)
@pytest.mark.parametrize("given", ["scans", "scans/day1/a.tif"])
def test_masks_are_paired_by_name(name, given):
    save("scans/day1/a.tif")
    save(f"masks/{name}", values=mask(100))
    save("masks/a.tif", values=mask(5))
    run(given, root=Path(), companions={"mask": Path("masks")})
    assert table()[0]["pixels"] == "100"


def test_a_series_goes_by_its_folder_for_a_mask():
    for z in range(5):
        save_slice(f"scans/p1/{z}.dcm", z)
    save("masks/p1.tif", values=np.stack([mask(10)] * 5), axes="ZYX")
    run(companions={"mask": Path("masks")})
    assert table()[0]["pixels"] == "50"


def test_a_missing_or_ambiguous_mask_fails_that_image():
    for name in ("scans/a.tif", "scans/b.tif", "scans/c.tif", "masks/b.tiff", "masks/b.png"):
        save(name)
    save("masks/c.tif")
    assert run(companions={"mask": Path("masks")}).failures == {
        "scans/a.tif": "the mask folder has no a.tif in any format",
        "scans/b.tif": "its mask could be b.png or b.tiff",
    }


@pytest.mark.parametrize("given", ["scans/masks", "scans/masks/a.tif"])
def test_masks_inside_an_input_are_no_images(given):
    save("scans/a.tif")
    save("scans/masks/a.tif")
    assert run(companions={"mask": Path(given)}).done == ["scans/a.tif"]


def test_a_series_takes_loose_slices_as_its_mask_but_not_another_images():
    for z in range(5):
        save_slice(f"p1/{z}.dcm", z)
        save_slice(f"slices/{z}.dcm", z, series="1.2.4")
    save("masks/p2.tif", values=np.stack([mask(10)] * 5), axes="ZYX")
    [cause] = run("p1", companions={"mask": Path("masks")}).failures.values()
    assert cause.startswith("the mask folder has no")
    assert not run("p1", companions={"mask": Path("slices")}).failures


def test_outputs_never_land_in_another_output_folder():
    run(save("a.tif", 1), out="out/scans")
    before = contents()
    save("scans/a.tif", 2)
    with pytest.raises(UsageError, match="in the output folder"):
        run()
    assert contents() == before
