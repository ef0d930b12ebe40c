"""`plic correct`, and the file that makes a correction last."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.batch.helpers import contents, save, table
from tests.report.helpers import listed

A, FILE = "scans/a.tif", Path("out/corrections.toml")
TRUTH = np.tile(np.repeat(np.arange(4), 12), (40, 1))


def scene(levels=(40, 90, 140, 220), seed=0, frames=()):
    noise = np.random.default_rng(seed).normal(0, 4, (*frames, *TRUTH.shape))
    return (np.take(levels, TRUTH) + noise).astype(np.uint8)


def bands(name=A):
    """The label of each of the four bands, which must be nearly pure."""
    labels = np.asarray(Image.open(f"out/{name}.labels.png"))
    found = [int(np.median(labels[band == TRUTH])) for band in range(4)]
    assert (np.take(found, TRUTH) == labels).mean() > 0.97
    return found


@pytest.fixture
def segment(plic, workplace, without_workers):
    save(A, values=scene())
    save("scans/b.tif", values=scene(seed=1))
    return lambda *options, code=0: plic("segment", "scans", "-o", "out", *options, code=code)


@pytest.fixture
def correct(plic):
    return lambda *options, name=A, code=0: plic("correct", "out", name, *options, code=code)


def test_corrections_add_up_last_and_are_undone_one_by_one(segment, correct):
    segment("--report")
    first = contents()
    correct("--merge", "1,4")
    assert bands() == [2, 1, 3, 2]
    correct("--split", 2)
    assert bands() == [1, 2, 3, 4]
    correct("--undo")
    correct("--merge", "1,2")
    assert not segment("-n").stdout
    segment("--force", "--kmax", 6)
    assert (bands(), bands("scans/b.tif")) == ([1, 1, 2, 1], [1, 2, 3, 4])
    assert [(row["k"], row["correction"]) for row in table()] == [
        ("2", "merge 1,4; merge 1,2"),
        ("4", ""),
    ]
    assert {row["k"] for row in listed()} == {2, 4}
    for code in (0, 0, 2):
        correct("--undo", code=code)
    assert contents()[f"{A}.labels.png"] == first[f"{A}.labels.png"]


def test_another_k_keeps_the_table_and_the_options_of_the_last_run(segment, correct):
    save("mask.tif", values=(TRUTH < 3).astype(np.uint8))
    segment("--mask", "mask.tif", "--kmax", 4, "--roi", "2", "--format", "tif", "--no-preview")
    names = set(contents())
    correct("--k", 2)
    assert set(contents()) == {*names, FILE.name}
    assert bands() in ([1, 1, 2, 0], [1, 2, 2, 0])
    assert int(table()[0]["roi_pixels"]) == pytest.approx(480 * bands().count(2), rel=0.03)
    assert [row["chosen"] for row in table("plic.csv")][:4] == ["false", "true", "false", "false"]


def test_a_merge_follows_its_classes_or_says_that_they_are_gone(segment, correct):
    segment()
    correct("--merge", "2,3")
    save(A, values=scene((90, 140, 190, 240)))
    segment()
    assert bands() == [1, 1, 2, 3]
    save(A, values=scene((40, 90, 180, 240)))
    segment()
    assert bands() == [1, 2, 3, 4]
    assert "'merge 2,3' does not apply: no class now has a mean near 139" in table()[0]["message"]


def test_probabilities_are_merged_and_split_with_the_labels(segment, correct):
    segment("--probabilities")
    for options in (("--merge", "1,2"), ("--split", 1)):
        correct(*options)
        planes = tifffile.imread(f"out/{A}.probabilities.tif")
        np.testing.assert_allclose(planes.sum(axis=0), 1, atol=1e-4)
        assert (planes.argmax(axis=0) + 1 == np.take(bands(), TRUTH)).mean() > 0.97


def test_a_models_labels_keep_their_numbers(segment, correct, plic):
    plic("fit", "scans", "-o", "model.json", "--k", 4)
    segment("--model", "model.json")
    Path("model.json").unlink()
    correct("--merge", "1,2")
    assert bands() == [1, 1, 3, 4]
    assert "decides K" in correct("--k", 2, code=2).stderr


def test_frames_that_share_classes_share_a_correction(segment, correct):
    save(A, values=scene(frames=(2,)), axes="TYX")
    segment()
    correct("--merge", "3,4", name=f"{A}/t001")
    assert bands(f"{A}/t000") == bands(f"{A}/t001") == [1, 2, 3, 3]
    assert not segment("-n").stdout


def test_edited_labels_make_room_only_by_force(segment, correct):
    segment()
    Image.new("L", TRUTH.shape[::-1], 1).save(f"out/{A}.labels.png")
    assert "--force" in correct("--k", 2, code=2).stderr
    assert "set-aside" in correct("--k", 2, "--force").stderr
    assert max(bands()) == 2


def test_a_class_of_one_value_cannot_be_split(segment, correct):
    save(A, values=(50 * TRUTH).astype(np.uint8))
    segment()
    assert "has no two parts" in correct("--split", 2, code=1).stderr


@pytest.mark.parametrize(
    ("options", "name", "words"),
    [
        ("--merge 1,9", A, "has no class 9"),
        ("--merge 2,2", A, "different labels"),
        ("--k 2 --split 1", A, "give one of"),
        ("--k 2.5", A, "not a whole number"),
        ("--k 2", "a.tif", "is it scans/a.tif?"),
        ("--k 2", f"{A}/t000", "has no image"),
    ],
)
def test_a_wrong_wish_changes_nothing(segment, correct, options, name, words):
    segment("--k", 4)
    before = contents()
    assert words in correct(*options.split(), name=name, code=2).stderr
    assert contents() == before


def test_a_typed_file_is_obeyed_and_keeps_its_comments(segment, correct):
    FILE.parent.mkdir()
    typed = "\ufeff# mine\r\n[[correction]]\r\nimage = './scans/a.tif'\r\nmerge = '1, 2' # fat"
    FILE.write_bytes(typed.encode())
    segment()
    assert bands() == [1, 1, 2, 3]
    correct("--k", 2, name="scans/b.tif")
    assert all(comment in FILE.read_text() for comment in ("# mine", "# fat"))
    FILE.write_text(FILE.read_text() + "# next\n[[correction]]\nimage = 'scans/a.tif'\nsplit = 1")
    correct("--undo", name="scans/b.tif")
    assert "# next\n[[correction]]" in FILE.read_text()
    FILE.write_text(FILE.read_text().replace("a.tif", "aa.tif"))
    assert "scans/aa.tif" in segment().stderr
    assert bands() == bands("scans/b.tif") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[correction]]\nimage = 'a'\nk = 2\nsplit = 1", "correction 1: it needs"),
        ("[[correction]]\nimage = 'a'\nmerg = [1, 2]", "unknown key 'merg'"),
        ("[[correction]]\nimage = 'a'\nmerge = 1.4", "1.4 is not a whole number"),
        ("[[correction]]\nimage = 'a'\nmerge = 1,4", "line 3"),
        ("['scans/a.tif']\nk = 3", "[[correction]]"),
    ],
)
def test_a_faulty_file_stops_the_run_with_the_cause(segment, text, words):
    FILE.parent.mkdir()
    FILE.write_text(text)
    assert words in segment(code=2).stderr


def test_names_follow_their_classes(segment, correct):
    segment("--names", "air,fat,flesh,bone", "--roi", "bone")
    correct("--merge", "1,2")
    correct("--merge", "1,2")
    correct("--split", 1)
    correct("--split", 1)
    names = [row["name"] for row in table("classes.csv") if row["image"] == A]
    assert (bands()[3], names[0], names[3]) == (4, "air", "bone")
    assert names[1:3] == ["", ""]
    assert int(table()[0]["roi_pixels"]) == (TRUTH == 3).sum()


@pytest.mark.parametrize("wish", [("--k", 3), ("--merge", "3,4")])
def test_a_correction_may_not_lose_the_region_s_name(segment, correct, wish):
    segment("--names", "air,fat,flesh,bone", "--roi", "bone")
    assert "leaves no class named bone" in correct(*wish, code=1).stderr
    assert (table()[0]["status"], bands()) == ("ok", [1, 2, 3, 4])


def test_fractions_stay_within_the_region(segment, correct):
    segment("--roi", "3,4", "--within", "--fractions")
    correct("--merge", "1,2")
    assert np.array_equal(tifffile.imread(f"out/{A}.fractions.tif").squeeze(), TRUTH >= 2)


def test_frames_with_regions_of_their_own_are_corrected_apart(plic, workplace, correct):
    frames = np.stack([scene(), scene((10, 40, 90, 140))])
    tifffile.imwrite("a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    plic("segment", "a.tif", "-o", "out", "--method", "ddcrp")
    correct("--merge", "1,2", name="a.tif/t000")
    correct("--merge", "3,4", name="a.tif/t001")
    assert (bands("a.tif/t000"), bands("a.tif/t001")) == ([1, 1, 2, 3], [1, 2, 3, 3])
    correct("--undo", name="a.tif/t000")
    assert [row["correction"] for row in table()] == ["", "merge 3,4"]


@pytest.mark.parametrize("wish", [("--merge", "1,2"), ("--split", 2)])
def test_the_study_still_says_what_is_bright(plic, segment, correct, wish):
    save(A, values=scene((20, 40, 60, 60)))
    save("scans/b.tif", values=scene((20, 40, 60, 230)))
    plic("fit", "scans", "-o", "model.json", "--shading", "off", "--means", "20,50,230")
    segment("--model", "model.json", "--roi", "bright")
    correct(*wish)
    assert [int(row["roi_pixels"]) for row in table()] == [0, (TRUTH == 3).sum()]
