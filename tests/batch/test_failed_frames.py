from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plic_cli.errors import ImageError
from plic_cli.formats.scan import Frame
from tests.batch.helpers import bands, files, save, table

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
SEGMENT = "segment", "scans", "-o", "out"
MIDDLE = Path("out/scans/movie.tif/t001.labels.png")


@pytest.fixture(autouse=True)
def movie(workplace):
    save("scans/movie.tif", values=np.stack([bands(t) for t in range(3)]), axes="TYX")


@pytest.fixture
def damaged(monkeypatch):
    """The suffixes of the frames that cannot be decoded."""
    suffixes, decode = set(), Frame.decode

    def unless_damaged(frame, window=None):
        if frame.suffix in suffixes:
            raise ImageError("a strip is cut short")
        return decode(frame, window)

    monkeypatch.setattr(Frame, "decode", unless_damaged)
    return suffixes


def statuses(name="summary.csv"):
    return list({row["image"]: row["status"] for row in table(name)}.values())


def test_a_frame_fails_alone_in_every_command_until_it_is_mended(plic, damaged):
    damaged.add("/t001")
    for _ in range(2):
        assert "t001: a strip is cut short" in plic(*SEGMENT, "--report", code=1).output
        assert statuses() == ["ok", "failed", "ok"]
    assert table()[1]["message"] == "a strip is cut short"
    assert not MIDDLE.exists()
    pages = [path.read_text() for path in Path("out/report/plic-pages").glob("*.html")]
    assert sorted("cut short" in page for page in pages) == [False, False, True]
    plic("correct", "out", "scans/movie.tif", "--merge", "1,2", code=1)
    assert [row["k"] for row in table()] == ["1", "", "1"]
    plic("measure", "out", code=1)
    plic("texture", "scans", "-o", "out", "--roi", "bright", code=1)
    assert statuses("regions.csv") == statuses("texture.csv") == ["ok", "failed", "ok"]

    damaged.clear()
    plic(*SEGMENT)
    plic("measure", "out")
    assert statuses() == statuses("regions.csv") == ["ok"] * 3


def test_earlier_and_edited_files_of_a_failed_frame_stay(plic, damaged):
    plic(*SEGMENT)
    Image.fromarray(np.ones((24, 32), np.uint8)).save(MIDDLE)
    before = {name: content for name, content in files().items() if "t001" in name}
    damaged.add("/t001")
    for _ in range(2):
        plic(*SEGMENT, "--k", 2, code=1)
        assert before.items() <= files().items()
    assert table()[1]["message"].endswith("its earlier files are kept")
    damaged.clear()
    plic(*SEGMENT, "--k", 2)
    assert (table()[1]["edited"], np.max(Image.open(MIDDLE))) == ("labels.png", 1)


def test_results_of_other_content_do_not_stay(plic, damaged):
    plic(*SEGMENT)
    save("scans/movie.tif", values=np.stack([bands(t) for t in range(3, 6)]), axes="TYX")
    damaged.add("/t001")
    plic(*SEGMENT, code=1)
    assert not MIDDLE.exists()
