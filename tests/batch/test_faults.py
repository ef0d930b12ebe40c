import builtins
import errno
import io
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
import tifffile

from plic_cli.errors import RunError
from tests.batch.helpers import Copy, contents, files, run, save, save_slice, table

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")


@pytest.mark.parametrize("next_offset", [0, 1])
def test_a_run_may_stop_between_any_two_writes(monkeypatch, next_offset):
    """The next run ends right, whether it has the old settings or the new."""
    for seed in range(2):
        save(f"scans/{seed}.tif", seed)
    run(out="expected", offset=next_offset)
    replace = os.replace
    for allowed in count():
        shutil.rmtree("out", ignore_errors=True)
        run()
        calls = count()

        def fill_the_disk(*paths, allowed=allowed, calls=calls):
            if next(calls) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", fill_the_disk)
            try:
                run(offset=1)
                break
            except RunError:
                pass
        for row in table() if Path("out/summary.csv").exists() else ():
            if row["status"] == "ok":  # no row may contradict its labels
                offset = Path("out", f"{row['image']}.labels.png").read_bytes()[0]
                assert offset - tifffile.imread(row["image"])[0, 0] == int(row["k"])
        run(offset=next_offset)
        assert contents() == contents("expected")
        assert not any(Path("out/.plic/tmp").iterdir())
    assert allowed > 8


def test_a_full_disk_in_a_worker_ends_the_run_and_fails_no_image(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save("scans/a.tif")
    run()
    before = contents()
    monkeypatch.setattr("plic_cli.batch.workers.worker.save", full)
    with pytest.raises(RunError, match="No space left"):
        run(offset=1)
    assert contents() == before


def test_a_file_that_changes_while_it_is_read_is_not_done():
    save("scans/growing.tif")
    assert run().failures == {"scans/growing.tif": "changed while it was read"}
    assert not Path("out/scans").exists()


def test_inputs_that_vanish_in_mid_run_keep_their_results():
    class Unmounting(Copy):
        def run(self, job, scan):
            shutil.rmtree("scans")
            yield from super().run(job, scan)

    for name in ("a", "b"):
        save(f"scans/{name}.tif")
    run()
    before = files()
    assert len(run(task=Unmounting, force=True).failures) == 2
    assert files() == before


@pytest.mark.parametrize("locked", [("2.dcm",), (".dcm",)], ids=["one", "all"])
def test_a_series_with_unreadable_slices_keeps_its_results(monkeypatch, locked):
    for z in range(5):
        save_slice(f"scans/{z}.dcm", z)
    run()
    before, real_open = files(), io.open

    def refuse(path, *args, **options):
        if str(path).endswith(locked):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return real_open(path, *args, **options)

    with monkeypatch.context() as patch:
        for module in (io, builtins):
            patch.setattr(module, "open", refuse)
        assert run(force=True, prune=True).failures
    assert files() == before
    notes = run(prune=True)
    assert (notes.done, notes.failures, len(table())) == ([], {}, 1)


def test_a_bug_or_an_overlong_name_costs_one_image():
    long = f"scans/{'x' * 248}.tif"
    for name in ("scans/buggy.tif", "scans/good.tif", long):
        save(name)
    failures = run().failures
    assert failures["scans/buggy.tif"] == "internal error, KeyError: 'oops'"
    assert "too long" in failures[long]
    assert [row["status"] for row in table()] == ["failed", "ok", "failed"]


@pytest.mark.parametrize("folder", [".plic", "summary.csv", "set-aside"])
def test_names_cannot_reach_into_plics_own_files(folder):
    save(f"data/{folder}/a.tif")
    assert run(f"data/{folder}").failures
    run(save("a.tif"))
    assert [row["image"] for row in table() if row["status"] == "ok"] == ["a.tif"]


def test_an_unwritable_output_folder_ends_the_run():
    save("scans/a.tif")
    Path("file").touch()
    with pytest.raises(RunError, match="cannot write to file/out"):
        run(out="file/out")
