import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import plic_cli
from plic_cli.cli.segment import segment
from plic_cli.settings import Settings
from tests.batch.helpers import PLIC, bands, contents, names, save, save_slice, table

pytestmark = pytest.mark.usefixtures("workplace")
HALVES = np.tile(np.repeat([1, 2], 16), (24, 1))


def loaded_by(*args):
    """The modules that a run imports in its own process."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from plic_cli.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, check=True)
    return set(done.stdout.decode().split())


def test_labels_and_tables_agree_with_the_image(plic):
    save("a.tif")
    assert not plic("segment", "a.tif", "--k", 2, "--roi", "bright").output
    np.testing.assert_array_equal(Image.open("plic-out/a.tif.labels.png"), HALVES)
    (summary,) = table(out="plic-out")
    wanted = {"status": "ok", "k": "2", "labels": "a.tif.labels.png", "shape": "24x32"}
    assert (wanted | {"pixels": "768", "roi_pixels": "384"}).items() <= summary.items()
    for label, row in enumerate(table("classes.csv", "plic-out"), 1):
        assert float(row["mean"]) == pytest.approx(bands()[label == HALVES].mean())
        assert (row["fraction"], row["size"], row["unit"]) == ("0.5", "384", "pixels")
    assert [(row["k"], row["chosen"]) for row in table("plic.csv", "plic-out")] == [("2", "true")]


def test_a_series_gives_a_volume_in_physical_units(plic):
    for z in range(6):
        save_slice(f"ct/{z}", z)
    plic("segment", "ct", "-o", "out", "--k", 2)
    assert table()[0]["labels"].endswith(".labels.nii.gz")
    sizes = [(float(row["size"]), row["unit"]) for row in table("classes.csv")]
    assert sizes == [(6 * 384 * 0.5 * 0.5 * 2, "mm^3")] * 2


def test_reading_and_writing_options(plic):
    save("a.tif", values=bands(shape=(2, 24, 32)), axes="CYX")
    save("mask.tif", values=np.tile(np.arange(24)[:, None] > 3, (1, 32)).astype(np.uint8))
    flags = "--axes ZYX --slices --mask mask.tif --format tif --no-preview --k 2 -o out"
    plic("segment", "a.tif", *flags.split())
    assert names() == ["a.tif/z000", "a.tif/z001"]
    labels = tifffile.imread(Path("out", table()[1]["labels"]))
    assert not labels[:4].any()
    np.testing.assert_array_equal(labels[4:], HALVES[4:])
    assert not any("preview" in name for name in contents())


def test_bytes_do_not_depend_on_the_workers(plic, request):
    for seed in range(3):
        save(f"scans/{seed}.tif", seed)
    plic("segment", "scans", "-o", "pool", "--jobs", 2)
    request.getfixturevalue("without_workers")
    plic("segment", "scans", "-o", "out")
    assert contents() == contents("pool")


@pytest.mark.usefixtures("without_workers")
def test_a_failure_is_one_line_and_the_rest_is_done(plic):
    save("scans/good.tif")
    Path("scans/bad\x1b\n.png").touch()
    result = plic("segment", "scans", "-o", "out", "-q", code=1)
    assert result.output == f"plic: {Path.cwd()}/scans/bad\\x1b\\n.png: the file is empty\n"
    assert [row["status"] for row in table()] == ["failed", "ok"]


def test_an_image_over_the_memory_limit_is_refused(plic):
    assert "is 100 MB" in plic("segment", save("a.tif"), "--max-memory", "100M", code=1).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--kmax 0",
        "--jobs 0",
        "--timeout nan",
        "--max-memory lots",
        "--max-memory 4000",
        "--axes Q",
        "--stop-early",
        "--stop-early --method classic --k 3",
        "--shading on --method classic",
        "--shading on --method dp --no-finish",
        "--k 5 --kmax 3",
        "--edges a.tif",
        "--include b*",
        "b",
    ],
)
def test_bad_usage_writes_nothing(plic, flags):
    plic("segment", save("a.tif"), *flags.split(), code=2)
    assert not Path("plic-out").exists()


@pytest.mark.parametrize(
    "options",
    [{"edges": HALVES}, {"stop_early": True}, {"model": object(), "method": "classic"}],
)
def test_python_refuses_an_ignored_option_too(options):
    with pytest.raises(plic_cli.PlicError, match=r"needs --method|does not apply"):
        plic_cli.segment(bands(), **options)


def test_spelling_out_a_default_redoes_nothing(plic):
    plic("segment", save("a.tif"))
    assert not plic("segment", "a.tif", "--kmax", 8, "-n").output
    assert plic("segment", "a.tif", "--kmax", 3, "-n").output == "a.tif: the settings changed\n"


def test_every_setting_is_an_option():
    assert {field.name for field in fields(Settings)} <= {param.name for param in segment.params}


def test_a_run_imports_only_what_it_needs():
    save("a.tif")
    assert not loaded_by("--help") & {"numpy", "plic_cli.batch"}
    unwanted = {
        "pydicom",
        "nibabel",
        "skimage",
        "tqdm",
        "scipy.ndimage",
        "plic_cli.batch.workers.pool",
    }
    assert not loaded_by("segment", "a.tif") & unwanted
    assert not loaded_by("segment", "a.tif") & {"numpy", "numba"}


def test_workers_check_a_model_so_that_the_command_need_not_load_the_engine(plic):
    plic("fit", save("scans/a.tif"), save("scans/b.tif", 1), "-o", "model.json", "--k", 2)
    line = "segment", "scans", "--jobs", "1", "--model"
    Path("bad.json").write_text("{}")
    assert "not a model" in plic(*line, "bad.json", code=2).stderr
    assert not Path("plic-out").exists()
    assert not loaded_by(*line, "model.json") & {"numpy", "numba"}


def test_a_terminal_shows_progress_and_results():
    save("a.tif")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with subprocess.Popen([PLIC, "segment", "a.tif", "--k", "2"], stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"0/1" in shown
    assert b"a.tif  2" in shown
    assert b"1 done. Results are in plic-out" in shown


def test_a_message_spells_an_odd_name_as_the_tables_do(plic):
    Path(name := os.fsdecode(b"a\xff\x1b.tif")).write_bytes(b"junk")
    assert r"a\xff\x1b.tif: " in plic("segment", name, code=1).stderr


@pytest.mark.parametrize(("inherited", "code"), [(signal.SIG_DFL, 129), (signal.SIG_IGN, 0)])
def test_a_hangup_stops_a_run_unless_under_nohup(plic, monkeypatch, request, inherited, code):
    before = signal.signal(signal.SIGHUP, inherited)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    monkeypatch.setattr(
        "plic_cli.batch.run.Run.execute", lambda *_: signal.raise_signal(signal.SIGHUP)
    )
    plic("segment", save("a.tif"), code=code)
