"""The pages as a reader meets them: in Chromium and Firefox, from the disk, with no network."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.report.browser import CHROMIUM, FIREFOX, Chromium, Firefox
from tests.report.helpers import corner, listed, page_path, save_bands, save_scene

NAMES = [
    "<img src=x onerror=alert(1)>.png",
    "<b>bold</b>.png",
    "<!--<script>.png",
    'it\'s "quoted" & {{ 1 }}\\.png',
    "#1 why? 100%25.png",
    "größe 肺 🫁.png",
]
BLUE, ORANGE, RED = (0x00, 0x72, 0xB2), (0xE6, 0x9F, 0x00), (0xFF, 0x3B, 0x6B)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    kind, program = (Chromium, CHROMIUM) if request.param == "chromium" else (Firefox, FIREFOX)
    if program is None:
        pytest.skip(f"there is no {request.param} on the PATH")
    with kind.start() as reader:
        yield reader


@pytest.fixture
def page(browser):
    browser.faults.clear()
    browser.resize(1200)
    yield browser
    browser.open("about:blank")
    assert browser.faults == []


@pytest.fixture
def volume(segment, page):
    """The page of a volume with 30 slices, at slice 7, and the volume's truth."""
    truth, values = corner((30, 24, 32))
    tifffile.imwrite("in/a.tif", values, imagej=True, metadata={"axes": "ZYX"})
    segment("--roi", "bright", "--kmax", 3)
    page.visit(page_path("in/a.tif"))
    assert slice_of(page) == 7
    return truth


def names(page):
    return page.each("td.name")


def slice_of(page):
    number = int(page.text("#slice-name").split()[1])
    assert page.each("#slice", "e.valueAsNumber") == [number]
    return number


def share(picture, colour):
    return (picture == colour).all(-1).mean()


def test_names_and_messages_stay_text(segment, page):
    for name in NAMES:
        save_scene(f"in/{name}")
    save_scene("masks/other.png")
    shutil.copytree("in", "masks", dirs_exist_ok=True)
    save_scene("in/<i>no mask.png")
    segment("--mask", "masks", code=1)
    shutil.move("out", "o#u?t %20é")
    page.visit("o#u?t %20é/report/index.html")
    order = names(page)
    assert order == ["in/<i>no mask.png", *sorted(f"in/{name}" for name in NAMES)]
    assert "has no <i>no mask.png" in page.text("td.notes")
    first = page.follow(page.click, "td.name a")
    assert "has no <i>no mask.png" in page.text(".banner")
    assert [first, *(page.follow(page.press, "ArrowRight") for _ in NAMES)] == order
    assert page.each("#next", "e.hasAttribute('href')") == [False]
    assert page.follow(page.press, "ArrowLeft") == order[-2]


def test_a_name_that_is_not_utf8(segment, page):
    try:
        save_scene(os.fsdecode(b"in/caf\xe9.png"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    segment()
    page.visit()
    assert names(page) == ["in/caf\\xe9.png"]
    assert page.follow(page.click, "td.name a") == "in/caf\\xe9.png"


def test_arrow_keys_follow_the_sorted_and_filtered_list(segment, page):
    for name in ("a2", "a10", "a1", "b1"):
        save_scene(f"in/{name}.png")
    Path("in/z.png").touch()
    segment(code=1)
    page.visit()
    assert names(page)[0] == "in/z.png"
    page.click("#kinds [value=failed]")
    assert names(page) == ["in/z.png"]
    page.click("#kinds [value='']")
    page.press("/")
    page.type("IN/A")
    page.click("th [value=name]")
    assert names(page) == ["in/a1.png", "in/a2.png", "in/a10.png"]
    page.click("th [value=name]")
    page.follow(page.click, "td.name a")
    page.press("o")
    assert page.follow(page.press, "ArrowRight") == "in/a2.png"
    assert page.text("#count") == "2 of 3"
    assert page.each("#stage", "e.dataset.mode") == ["original"]
    page.follow(page.press, "Escape")
    assert names(page) == ["in/a10.png", "in/a2.png", "in/a1.png"]


def test_the_keyboard_alone_finds_opens_magnifies_and_returns(segment, page):
    for name in "abc":
        save_scene(f"in/{name}.png")
    Path("in/z.png").touch()
    segment(code=1)
    page.visit()
    page.press("/")
    page.type("failed")
    assert names(page) == ["in/z.png"]
    page.visit()
    for key in ("/", "ArrowDown", "ArrowDown", "ArrowDown"):
        page.press(key)
    assert page.follow(page.press, "Enter") == "in/b.png"
    for key in "mm":
        page.press(key)
    assert share(page.stage(), ORANGE) == pytest.approx((corner()[0] == 2).mean(), abs=0.01)
    page.press("z")
    for key in ["Shift+ArrowRight", "Shift+ArrowDown"] * 4:
        page.press(key)
    assert share(page.stage(), BLUE) > 0.99
    for key in ["Shift+ArrowLeft", "Shift+ArrowUp"] * 7:
        page.press(key)
    assert share(page.stage(), ORANGE) > 0.99
    page.follow(page.press, "ArrowRight")
    page.follow(page.press, "Escape")
    assert page.js("document.activeElement.textContent") == "in/c.png"


def test_the_overlay_the_outlines_and_the_region(volume, page):
    assert page.text("#k-table .chosen td") == "2"
    page.press("o")
    assert 0.002 < share(page.stage(), RED) < 0.02
    page.press("r")
    assert np.ptp(page.stage(), axis=-1).max() < 16
    page.click("[value=outlines]")
    assert 0.001 < share(page.stage(), ORANGE) < 0.01
    page.click("[value=labels]")
    assert share(page.stage(), ORANGE) == pytest.approx((volume[7] == 2).mean(), abs=0.01)


def test_going_back_returns_to_the_slice_that_was_left(volume, page):
    page.click("[value=labels]")
    page.press("r")
    for _ in range(8):
        page.press("ArrowUp")
    page.follow(page.press, "Escape")
    page.follow(page.back)
    assert slice_of(page) == 15
    assert share(page.stage(), BLUE) == pytest.approx((volume[15] == 1).mean(), abs=0.01)


@pytest.mark.parametrize(("distances", "steps"), [([2] * 17, 1), ([16] * 6, 3), ([120] * 2, 2)])
def test_scrolling_steps_in_proportion_to_the_distance(volume, page, distances, steps):
    page.js("window.addEventListener('wheel', () => document.title += '~')")
    page.scroll("#stage", distances)
    page.wait(f"document.title.endsWith('{'~' * len(distances)}')")
    assert slice_of(page) == 7 - steps


def test_a_click_on_a_k_shows_what_its_command_gives(segment, page, plic):
    name = "it's $(a) b.tif"
    save_bands(f"in/{name}")
    segment("--kmax", 5)
    page.visit(page_path(f"in/{name}"))
    assert page.text("#verdict").startswith(
        "It has 4 classes, because K = 3 would join classes 1 and 2"
    )
    page.click("[value=labels]")
    stored = page.stage()
    page.click("#ks [value='3']")
    tried, line = page.stage(), page.text("#command code")
    assert (share(stored, BLUE), share(tried, BLUE)) == pytest.approx((0.25, 0.5), abs=0.02)
    page.press("4")
    assert (page.stage() == stored).all()
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()
    assert words == ["plic", "correct", str(Path("out").resolve()), f"in/{name}", "--k", "3"]
    plic(*words[1:])
    page.visit(page_path(f"in/{name}"))
    page.click("[value=labels]")
    assert share(page.stage(), BLUE) == pytest.approx(share(tried, BLUE), abs=0.002)
    assert "corrected (k 3)" in page.text("#verdict")
    assert page.text("#command code").endswith(" --undo")


def test_a_volume_has_some_slices_of_each_k(volume, page):
    page.click("[value=labels]")
    for key in ("r", "1", "ArrowUp"):
        page.press(key)
    assert 7 < slice_of(page) <= 9
    assert share(page.stage(), BLUE) > 0.99
    page.press("2")
    assert share(page.stage(), ORANGE) > 0.1


def test_the_overview_starts_with_the_few_that_deserve_a_look(segment, page):
    for seed in range(3):
        save_scene(f"in/fine{seed}.png", seed)
    save_bands("in/noise.tif", [100])
    tifffile.imwrite("in/unexposed.tif", np.zeros((40, 48), np.uint8))
    save_bands("in/many.tif")
    segment("--kmax", 3)
    page.visit()
    assert [name[3:7] for name in names(page)] == ["nois", "unex", "many", *["fine"] * 3]
    notes = page.each("td.notes")
    assert all(map(str.__contains__, notes, ["only noise", "blank", "--kmax"]))
    assert notes[3:] == [""] * 3


BROKEN_WORDS = """(() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [], range = new Range();
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z]{2,}/gi)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if ([...range.getClientRects()].filter(box => box.width).length > 1) broken.push(word[0]);
    }
  }
  return broken;
})()"""


def test_a_narrow_window_breaks_no_word_and_needs_no_sideways_scrolling(segment, page):
    save_scene("in/experiment/longitudinal_section_of_specimen.png")
    Path("in/unfinished.png").write_text("junk")
    segment("--kmax", 3, "--roi", "bright", code=1)
    for path in ("out/report/index.html", page_path(listed()[1]["name"])):
        page.visit(path)
        for width in (980, 640, 360):
            page.resize(width)
            assert page.js(BROKEN_WORDS) == []
            assert not any(page.each("html, article", "e.scrollWidth > e.clientWidth"))


def test_5000_images_make_one_page_of_rows(segment, page):
    save_scene("in/a.png")
    segment()
    rows = [listed()[0] | {"name": f"{n}", "page": f"{n}", "thumbnail": False} for n in range(5000)]
    page_path("").with_name("images.js").write_text(f"const IMAGES = {json.dumps(rows)};")
    page.visit()
    assert names(page) == [f"{n}" for n in range(100)]
    page.press("ArrowRight")
    page.wait(
        "document.getElementById('count').textContent === '101\N{EN DASH}200 of 5,000 images'"
    )
    page.press("/")
    page.type("4999")
    assert names(page) == ["4999"]
