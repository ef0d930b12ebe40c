import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from plic_cli.errors import ImageError, UsageError
from plic_cli.formats.files.sources import Probe, find_sources, probe
from plic_cli.formats.opening import estimate_memory, open_scan
from plic_cli.formats.read_options import ReadOptions
from tests.formats.helpers import save_series


def test_clutter_is_dropped_unless_named_outright(tmp_path):
    for name in ("README", "notes.txt", "._a.png", "Thumbs.db", "a.tif.aux.xml", "data.tar.gz"):
        (tmp_path / name).write_text("BM is no bitmap, and P1 no pixmap")
    tifffile.imwrite(tmp_path / "a.tif.ovr", np.zeros((4, 4), "u1"))
    assert find_sources(tmp_path.iterdir()) == []
    (source,) = find_sources([tmp_path / "notes.txt"], named_outright=True)
    assert estimate_memory(source) > 0
    with pytest.raises(ImageError, match="not an image"):
        open_scan(source)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.PNG", b"", "empty"),
        ("a.dcm", b"text", "not an image"),
        ("a.ome.tif", b"II*\0\xff\xff\0\0", "damaged or cut TIFF"),
        ("a.nii.gz", b"\x1f\x8b\x08", "damaged or cut"),
        ("a.heic", b"ftypheic", ".heic files are not supported"),
        ("a.mgh", b"\0\0\0\1", "damaged or cut MGH"),
        ("a.tif.gz", gzip.compress(b"II*\0", mtime=0), ".tif.gz files are not supported; unpack"),
        ("a.img.gz", gzip.compress(b"voxels", mtime=0), ".img.gz files are not supported; unpack"),
        ("a.nii.bz2", b"BZh9", ".nii.bz2 files are not supported; unpack"),
    ],
)
def test_what_claims_to_be_an_image_fails_aloud(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (source,) = find_sources(tmp_path.iterdir())
    with pytest.raises(ImageError, match=cause):
        open_scan(source)


@pytest.mark.parametrize("size", [0, 100, 131])
def test_a_slice_cut_within_its_preamble_fails_aloud(tmp_path, size):
    *_, last = save_series(tmp_path, np.zeros((4, 4, 4), "u2"), prefix="IM")
    last.write_bytes(last.read_bytes()[:size])
    (tmp_path / "DONE").touch()
    cut, _ = find_sources(tmp_path.iterdir())
    assert cut.paths == (last,)
    with pytest.raises(ImageError, match=r"empty|not an image"):
        open_scan(cut)


def test_pictures_are_found_without_being_opened(tmp_path):
    absent = [tmp_path / name for name in ("b.TIF", "a.png", "c.nii.gz")]
    assert [s.name for s in find_sources(absent, probe=None)] == ["a.png", "b.TIF", "c.nii.gz"]


def test_stored_probes_give_the_same_sources(tmp_path):
    paths = save_series(tmp_path, np.zeros((3, 4, 4), "u2"))
    stored = {path: json.dumps(probe(path)) for path in paths}
    sources = find_sources(paths, probe=lambda path: Probe(*json.loads(stored[path])))
    assert pickle.loads(pickle.dumps(sources)) == find_sources(paths)


@pytest.mark.parametrize("axes", ["", "ZY", "YYX", "QYX"])
def test_bad_axes_are_bad_usage(axes):
    with pytest.raises(UsageError, match="--axes"):
        ReadOptions(axes=axes)


def test_only_the_libraries_that_a_file_needs_are_loaded(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    script = """
import sys, pathlib
from plic_cli.formats.files.sources import find_sources
(source,) = find_sources(pathlib.Path(sys.argv[1]).iterdir())
assert "numpy" not in sys.modules
from plic_cli.formats.opening import open_scan
from plic_cli.formats.output.results import result_files
from plic_cli.types import Segmentation
scan = open_scan(source)
result_files(scan, 0, Segmentation(scan.images[0].values[..., 0], 1, None, (), (), 8))
assert not {"PIL", "tifffile", "pydicom", "nibabel", "scipy", "psutil"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
