"""Version 0.1 left some files off a record. In version-0.1-parts/, with /data for it, it ran:

plic segment h.hdr z0.ome.tif world.png -o out --k 2
plic segment a.png --mask mask.tif -o masked --k 2
"""

import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from plic_cli.batch.plan import as_recorded
from plic_cli.batch.store.records import Head, seal
from plic_cli.formats.files.sources import Source
from tests.batch.helpers import save_slice, table

pytestmark = pytest.mark.usefixtures("without_workers")
UNRECORDED = {"h.hdr": "h.img", "z0.ome.tif": "z1.ome.tif", "world.png": "world.pgw"}


@pytest.fixture(autouse=True)
def _stored(workplace):
    shutil.copytree(Path(__file__).with_name("version-0.1-parts"), workplace, dirs_exist_ok=True)
    for path in workplace.rglob("*"):
        os.utime(path, (1e9, 1e9))


def as_if_not_moved():
    for path in Path().glob("*/.plic/segment/*"):
        body = path.read_bytes().partition(b"\n")[2].replace(b"/data", bytes(Path.cwd()))
        path.write_bytes(seal(body))
        os.utime(path, (1e9, 1e9))


def swap_labels(out, name):
    """Edit a source's label file, and return it with its new content."""
    (path,) = Path(out).glob(f"{name}.labels.*")
    swapped = np.array([0, 2, 1], np.uint8)
    if path.suffix == ".png":
        Image.fromarray(swapped[np.asarray(Image.open(path))]).save(path)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, swapped[tifffile.imread(path)], metadata={"axes": "ZYX"})
    else:
        old = nibabel.load(path)
        nibabel.save(nibabel.Nifti1Image(swapped[np.asarray(old.dataobj)], old.affine), path)
    return path, path.read_bytes()


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize(
    ("out", "arguments"),
    [*(("out", [name]) for name in UNRECORDED), ("masked", ["a.png", "--mask", "mask.tif"])],
)
def test_an_edit_stays_without_a_failure(plic, moved, out, arguments):
    if not moved:
        as_if_not_moved()
    name, line = arguments[0], ("segment", *arguments, "-o", out, "--k", 2)
    path, edited = swap_labels(out, name)
    plic(*line)
    assert path.read_bytes() == edited
    (row,) = (row for row in table(out=out) if row["image"] == name)
    assert (row["status"], f"{name}.{row['edited']}") == ("ok", path.name)
    assert not plic(*line, "--dry-run").output


@pytest.mark.parametrize(("name", "part"), UNRECORDED.items())
def test_an_unrecorded_file_that_is_newer_than_the_results_is_a_change(plic, name, part):
    as_if_not_moved()
    os.utime(part, (2e9, 2e9))
    path, edited = swap_labels("out", name)
    assert "--force" in plic("segment", name, "-o", "out", "--k", 2, code=1).stderr
    assert path.read_bytes() == edited


def test_a_further_slice_is_a_change_whatever_its_date():
    for z in range(3):
        save_slice(f"ct/{z}", z)
    source = Source("ct", "ct", ("0", "1", "2"))
    assert as_recorded(source, Head("ct", "ct", ["0", "1"], [], algorithm=1), "out") == source
