"""What version 0.1 wrote still opens. In version-0.1/ it ran, with /data for that folder:

plic segment scans -o out --k 3 --roi bright
plic quantize scans/a.png -o out --k 3
plic texture scans/a.png -o out --k 3
plic fit scans/a.png scans/b.png -o model.json --k 3
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from plic_cli.batch.store.records import Records, seal
from tests.batch.helpers import contents, table

pytestmark = pytest.mark.usefixtures("without_workers")
BANDS = np.tile(np.repeat([1, 2, 3], 8), (16, 1))
LABELS = Path("out/scans/a.png.labels.png")


@pytest.fixture(autouse=True, params=["dates kept", "dates lost"])
def _stored(workplace, request):
    shutil.copytree(Path(__file__).with_name("version-0.1"), workplace, dirs_exist_ok=True)
    for path in Path("out").rglob("*"):
        late = request.param == "dates lost" and ".plic" not in path.parts
        os.utime(path, (1e9 + 3600 * late,) * 2)


def test_the_tables_and_the_report_come_out_whole(plic):
    before, files = {path.name: table(path.name) for path in Path("out").glob("*.csv")}, contents()
    plic("table", "out")
    plic("report", "out")
    assert len(before) == 9
    for name, rows in before.items():
        for old, new in zip(rows, table(name), strict=True):
            assert old.items() <= new.items()
    assert not any(row["edited"] for row in table())
    assert all(Path("out", name).read_bytes() == files[name] for name in files if "/" in name)
    assert len(list(Path("out/report").rglob("*.jpg"))) == 4
    assert not Path("out/set-aside").exists()


def test_the_model_labels_as_it_did(plic):
    plic("segment", "scans/b.png", "--model", "model.json", "-o", "new")
    np.testing.assert_array_equal(Image.open("new/b.png.labels.png"), BANDS)


@pytest.mark.parametrize("edit", [np.minimum(BANDS, 2), BANDS[:, ::-1]], ids=["merged", "flipped"])
def test_an_upgrade_redoes_all_but_what_was_edited(plic, edit):

    for path in Path(Records(Path("out")).folder).iterdir():  # as if the sources had not moved
        body = path.read_bytes().partition(b"\n")[2].replace(b"/data", bytes(Path.cwd()))
        path.write_bytes(seal(body))
        os.utime(path, (1e9, 1e9))
    Image.fromarray(edit.astype(np.uint8)).save(LABELS)
    plic("segment", "scans", "-o", "out", "--k", 2, code=1)
    np.testing.assert_array_equal(Image.open(LABELS), edit)
    assert [(row["k"], row["edited"]) for row in table()] == [
        (str(edit.max()), "labels.png"),
        *[("2", ""), ("", ""), ("2", ""), ("2", "")],
    ]
    assert not list(Path("out").rglob("*.roi.*"))
    assert np.max(Image.open("out/scans/b.png.labels.png")) == 2


def test_an_edit_outlives_a_move_and_a_prune(plic):
    Image.fromarray(np.minimum(BANDS, 2).astype(np.uint8)).save(LABELS)
    edited = LABELS.read_bytes()
    plic("segment", "scans", "-o", "out", code=1)
    Path("scans/a.png").unlink()
    plic("segment", "scans", "-o", "out", "--prune", code=1)
    assert LABELS.read_bytes() == edited
