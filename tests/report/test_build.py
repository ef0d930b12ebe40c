"""What is drawn, drawn again and deleted."""

import os
import shutil
import time
from pathlib import Path

import pytest

from plic_cli.report import build
from plic_cli.report.privacy import without_folders
from tests.report.helpers import layers_of, listed, page_path, save_scene, text_of

PAGES = Path("out/report/plic-pages")


@pytest.fixture
def study(segment):
    for seed, name in enumerate("abc"):
        save_scene(f"in/{name}.png", seed)
    segment()


def identities():
    found = {row["name"]: page_path(row["name"]).stat() for row in listed()}
    return {name: (status.st_ino, status.st_mtime_ns) for name, status in found.items()}


def redrawn_by(action):
    before = identities()
    action()
    return [name for name, now in identities().items() if before.get(name) != now]


def contents():
    return {path: path.read_bytes() for path in Path("out/report").rglob("*.*")}


def test_only_changed_images_are_drawn_again(study, segment, plic):
    assert redrawn_by(lambda: plic("report", "out")) == []
    Path("in/a.png").touch()
    assert redrawn_by(segment) == []
    save_scene("in/b.png", 7)
    save_scene("in/aa.png", 8)
    assert redrawn_by(segment) == ["in/aa.png", "in/b.png"]
    page_path("in/c.png").with_suffix(".jpg").unlink()
    assert redrawn_by(lambda: plic("report", "out")) == ["in/c.png"]
    assert len(redrawn_by(lambda: plic("report", "out", "--force"))) == 4


@pytest.mark.parametrize("later", [False, True])
def test_a_report_is_kept_current_with_the_tables(study, plic, later):
    plic("segment", "in", "-o", "out", "--k", 1, *["--no-tables"] * later)
    assert {row["k"] for row in listed()} == {2 if later else 1}
    plic("table", "out")
    assert {row["k"] for row in listed()} == {1}
    assert time.strftime("as of %Y-") in Path("out/report/index.html").read_text()


def test_edited_labels_are_drawn_again(study, plic):
    from PIL import Image

    Image.new("L", (56, 40), 2).save("out/in/a.png.labels.png")
    assert redrawn_by(lambda: plic("report", "out")) == ["in/a.png"]
    assert (layers_of("in/a.png")["labels"] == 2).all()


@pytest.mark.parametrize("records_lost", [False, True])
def test_pages_of_vanished_records_are_deleted(study, segment, records_lost):
    (PAGES / "mine.html").write_text("kept")
    Path("in/b.png").unlink()
    if records_lost:
        shutil.rmtree("out/.plic/report")
    segment("--prune")
    assert [row["name"] for row in listed()] == ["in/a.png", "in/c.png"]
    assert not list(PAGES.glob(page_path("in/b.png").stem + "*"))
    assert (PAGES / "mine.html").read_text() == "kept"


@pytest.mark.parametrize(
    ("upset", "words"),
    [
        (lambda: Path("in/a.png").unlink(), "is no longer where"),
        (lambda: save_scene("in/a.png", 9), "has changed since"),
        (lambda: save_scene("in/a.png", 9, (20, 20)), "has changed since"),
    ],
)
def test_a_moved_or_changed_source_gives_labels_alone(study, plic, upset, words):
    upset()
    assert redrawn_by(lambda: plic("report", "out")) == ["in/a.png"]
    assert words in text_of("in/a.png")
    assert list(layers_of("in/a.png")) == ["labels"]
    assert listed()[0]["flags"][0][0] == "stale"
    assert redrawn_by(lambda: plic("report", "out")) == []
    save_scene("in/a.png", 0)
    plic("report", "out")
    assert "original" in layers_of("in/a.png")


def test_no_file_says_where_anything_lies(study, segment, plic, workplace):
    Path("in/my scans").mkdir()
    save_scene("in/my scans/d.png")
    save_scene("elsewhere/in/a.png", 9)
    plic("segment", "elsewhere/in", "-o", "out", code=1)
    Path("out/in/b.png.labels.png").write_bytes(b"not labels")
    segment(code=1)
    shutil.move("in", "moved")
    plic("report", "out")
    assert len(listed()) == 5
    assert not any(bytes(workplace.parent) in content for content in contents().values())


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/home/a b/masks cannot be listed: denied", "masks cannot be listed: denied"),
        ("KeyError: '/data/p1/a.tif'", "KeyError: 'a.tif'"),
        ("has no day1/x/a.tif, 3 / 4 / 5", "has no day1/x/a.tif, 3 / 4 / 5"),
    ],
)
def test_folders_are_taken_out_of_messages(message, shown):
    assert without_folders(message) == shown


def test_a_source_that_changes_in_mid_report_is_not_shown(study, plic, monkeypatch):
    draw = build._Report.draw

    def late(*args):
        save_scene("in/a.png", 9)
        draw(*args)

    monkeypatch.setattr(build._Report, "draw", late)
    plic("report", "out", "--force")
    assert "has changed since" in text_of("in/a.png")
    assert list(layers_of("in/a.png")) == ["labels"]


def test_missing_or_damaged_labels_leave_the_tables(study, plic):
    Path("out/in/a.png.labels.png").unlink()
    Path("out/in/b.png.labels.png").write_bytes(b"not labels")
    plic("report", "out")
    for name, words in (("in/a.png", "label file is missing"), ("in/b.png", "cannot be used")):
        assert words in text_of(name)
        assert layers_of(name) == {}
        assert not page_path(name).with_suffix(".jpg").exists()
    assert "Mean ± SD" in text_of("in/a.png")


def test_a_lack_of_memory_is_not_remembered(study, plic):
    plic("report", "out", "--force", "--max-memory", "1M")
    assert "of memory" in text_of("in/a.png")
    plic("report", "out")
    assert "original" in layers_of("in/a.png")


def test_an_image_that_now_fails_loses_its_pictures(study, segment):
    Path("in/c.png").write_bytes(b"")
    segment(code=1)
    assert listed()[0]["flags"] == [["failed", "the file is empty"]]
    assert "the file is empty" in text_of("in/c.png")
    assert not page_path("in/c.png").with_suffix(".jpg").exists()


def test_workers_draw_the_same_bytes(study, plic, monkeypatch):
    alone = contents()
    monkeypatch.setattr(build, "WORTH_WORKERS", 0)
    assert len(redrawn_by(lambda: plic("report", "out", "--force", "--jobs", 2))) == 3
    assert contents() == alone


def test_a_full_disk_leaves_whole_files_and_the_next_run_finishes(study, plic, monkeypatch):
    before, rename, calls = contents(), os.replace, iter(range(100))

    def failing(*paths):
        if next(calls) == 6:
            raise OSError(28, "No space left on device")
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        assert "No space left" in plic("report", "out", "--force", code=3).output
    assert contents() == before
    assert redrawn_by(lambda: plic("report", "out")) == ["in/b.png"]


def test_results_of_a_folder_named_report_are_left_alone(plic, workplace):
    save_scene("report/a.png")
    plic("segment", "report", "-o", "out", "--k", 2, "--report")
    plic("report", "out")
    assert Path("out/report/a.png.labels.png").exists()
    assert "original" in layers_of("report/a.png")


def test_a_folder_without_results_is_refused(plic, workplace):
    assert "holds no results" in plic("report", "out", code=2).output
    assert not Path("out").exists()
