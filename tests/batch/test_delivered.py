"""Groups and Zarr folders through whole runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
import tifffile
import zarr

from tests.batch.helpers import bands, names, save, table
from tests.formats.helpers import save_zarr

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
SEGMENT = ("segment", "in", "-o", "out", "--k", 2)
GROUP = (*SEGMENT, "--group", "rec_{z}.tif")


def test_a_group_goes_by_its_folder_and_is_stale_when_any_member_changes(plic):
    for z in range(6):
        save(f"in/core/rec_{z}.tif", z)
    plic(*GROUP, "--report")
    assert names() == ["in/core"]
    assert tifffile.imread("out/in/core.labels.tif").shape == (6, 24, 32)
    assert plic(*GROUP, "-n").output == ""
    Path("in/core/rec_0.tif").rename("in/core/rec_6.tif")
    assert "series changed" in plic(*GROUP, "-n").output
    assert "matches no file" in plic(*SEGMENT, "--group", "rek_{z}.tif", code=2).output


def test_a_data_file_is_part_of_its_header_s_image(plic):
    Path("in").mkdir()
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(bands()), "in/a.mhd")
    plic(*SEGMENT)
    assert names() == ["in/a.mhd"]
    Path("in/a.raw").write_bytes(bands(1).tobytes())
    assert "changed" in plic(*SEGMENT, "-n").output


def test_zarr_labels_are_replaced_kept_when_edited_and_pruned_as_one(plic):
    for name in "ab":
        save_zarr(Path(f"in/{name}.ome.zarr"), bands())
    plic(*SEGMENT, "--report")
    assert table()[0]["labels"] == "in/a.ome.zarr.labels.ome.zarr"
    assert plic(*SEGMENT, "-n").output == ""
    zarr.open("in/b.ome.zarr/0")[:] = bands()[:, ::-1]
    zarr.open("out/in/a.ome.zarr.labels.ome.zarr/0")[:4] = 0
    plic(*SEGMENT, "--seed", 1)
    assert [row["pixels"] for row in table()] == ["640", "768"]
    labels = zarr.open("out/in/b.ome.zarr.labels.ome.zarr/0")[:]
    np.testing.assert_array_equal(labels, 1 + (bands()[:, ::-1] > 120))
    save_zarr(truth := Path(".truth.zarr"), 1 + (bands() > 120).astype("u1"))
    assert "in/b.ome.zarr" in plic("evaluate", "out", truth).output
    plic("measure", "out", "--objects")
    shutil.rmtree("in/b.ome.zarr")
    plic(*SEGMENT, "--prune")
    assert not list(Path("out/in").glob("b*.labels.*"))
    plic("segment", ".", "-o", "again", "--k", 2)
    assert [Path(name).name for name in names("again")] == ["a.ome.zarr"]
