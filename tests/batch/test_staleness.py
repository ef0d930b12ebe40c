import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import SimpleITK

from plic_cli.batch.store import records
from plic_cli.batch.store.kinds import Kind
from plic_cli.batch.store.records import Records
from plic_cli.batch.tasks import segment
from plic_cli.errors import UsageError
from plic_cli.formats.read_options import ReadOptions
from tests.batch.helpers import Copy, bands, contents, files, names, run, save, save_slice, table

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
A, B = "scans/a.tif", "scans/b.tif"
LABELS = Path("out/scans/a.tif.labels.png")


@pytest.fixture(autouse=True)
def _first_run(workplace, without_workers):
    save(A, 1)
    save(B, 2)
    run()


def dates(folder="out"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def replace_keeping_the_date():
    before = Path(A).stat()
    while save(A, 3).stat().st_ctime_ns == before.st_ctime_ns:
        pass
    os.utime(A, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_record(edit):
    path = Path(Records(Path("out")).path(A))
    path.write_bytes(edit(path.read_bytes()))


def test_a_rerun_writes_nothing():
    before = dates()
    assert run().needs == {A: "NOTHING", B: "NOTHING"}
    assert dates() == before


def test_a_rerun_reads_each_record_once(monkeypatch):
    monkeypatch.setattr(records, "unseal", spy := Mock(wraps=records.unseal))
    run()
    assert spy.call_count == 2


def test_a_rerun_looks_for_corrections_once(plic, monkeypatch):
    plic("segment", "scans", "--k", 2)
    monkeypatch.setattr(segment, "read_wishes", spy := Mock(wraps=segment.read_wishes))
    plic("segment", "scans", "--k", 2)
    assert spy.call_count == 1


@pytest.mark.parametrize(
    ("change", "need"),
    [
        (replace_keeping_the_date, "FILE"),
        (LABELS.unlink, "OUTPUT"),
        (lambda: LABELS.write_bytes(b""), "OUTPUT"),
        (lambda: edit_record(lambda text: text[:-9]), "NEW"),
        (lambda: edit_record(lambda text: b""), "NEW"),
        (lambda: edit_record(lambda text: text.replace(b'"format": ', b'"format": 9')), "NEW"),
    ],
)
def test_only_what_changed_is_redone(change, need):
    change()
    before = dates()
    assert run(dry_run=True).needs == {A: need, B: "NOTHING"}
    assert dates() == before
    assert run().done == [A]
    run(out="fresh")
    assert contents() == contents("fresh")


def test_settings_algorithm_and_force_redo_all(monkeypatch):
    assert set(run(force=True).needs.values()) == {"FORCED"}
    assert set(run(offset=1).needs.values()) == {"SETTINGS"}
    assert set(run(offset=1, read=ReadOptions(slices=True)).needs.values()) == {"SETTINGS"}
    assert not run(offset=1, read=ReadOptions(slices=True, max_memory=10**9)).done
    monkeypatch.setattr("plic_cli.batch.plan.ALGORITHM", -1)
    assert set(run(dry_run=True).needs.values()) == {"ALGORITHM"}


def test_a_mask_that_comes_changes_or_goes():
    masked = {"companions": {"mask": save("mask.tif")}}
    assert run(**masked).needs[A] == "MASK"
    assert not run(**masked).done
    save("mask.tif", values=bands() // 100)
    assert run(**masked).needs[A] == "MASK"
    assert run().needs[A] == "MASK"


def save_itk(path, values):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(values), path)


@pytest.mark.parametrize(
    ("header", "data"), [("m.mhd", "m.raw"), ("m.nhdr", "m.raw"), ("m.hdr", "m.img")]
)
def test_a_change_to_a_data_file_alone_is_noticed(header, data):
    save_itk(header, values := bands() // 100)
    as_mask = {"companions": {"mask": Path(header)}}
    assert run(A, out="masked", **as_mask).done == ["a.tif"]
    assert run(header, out="named").done == [header]
    Path(data).write_bytes((1 - values).tobytes())
    assert run(A, out="masked", **as_mask).needs == {"a.tif": "MASK"}
    assert run(header, out="named").done == [header]


def test_a_mask_s_side_file_is_part_of_it():
    masked = {"companions": {"mask": save("mask.tif")}}
    run(**masked)
    Path("mask.tfw").write_text("1\n0\n0\n-1\n5\n5\n")
    assert run(dry_run=True, **masked).needs[A] == "MASK"


def test_a_series_is_grouped_from_memory_and_redone_when_it_grows(monkeypatch):
    for z in range(3):
        save_slice(f"ct/{z}", z)
    (name,) = run("ct").done
    with monkeypatch.context() as patch:
        patch.setattr("plic_cli.batch.inputs.probes.probe", None)
        assert run("ct").needs == {name: "NOTHING"}
    save_slice("ct/3", 3)
    assert run("ct").needs == {name: "SERIES"}


def test_a_touched_input_is_not_redone_but_its_outputs_get_newer():
    os.utime(LABELS, (1, 1))
    os.utime(A, (2, 2))
    assert not run().done
    assert LABELS.stat().st_mtime > 2
    assert run().needs[A] == "NOTHING"


def test_a_move_only_updates_the_record():
    shutil.copytree("scans", "new/scans", copy_function=shutil.copy)
    before = dates("out/scans")
    assert run("new/scans").needs == {A: "RECORD", B: "RECORD"}
    assert dates("out/scans") == before
    assert Records(Path("out")).head(A).source.path_strings == [str(Path("new", A).resolve())]
    save(f"new/{A}", 9)
    assert run("new/scans").done == [A]


def test_a_namesake_needs_force():
    save(f"other/{A}", 9)
    before = files()
    for _ in range(2):
        assert "--root" in run("other/scans").failures[f"other/{A}"]
    assert files() == before
    assert [row["status"] for row in table()] == ["ok", "failed", "ok"]
    assert table()[1]["image"].startswith(f"{A} #")
    assert "the file in other/scans" in table()[1]["message"]
    assert run("other/scans", force=True).done == [A]
    assert names() == [A, B]


def test_namesakes_in_one_run_never_replace_each_other():
    save(f"other/{A}", 9)
    before = files()
    assert list(run("scans", "other/scans", force=True).failures) == [f"other/{A}"]
    assert files() == before
    assert len(names()) == 3
    shutil.rmtree("other")
    run()
    assert names() == [A, B]


def test_labels_go_with_the_content_that_they_describe_and_a_failure_is_tried_again():
    Path(A).write_bytes(b"junk")
    assert list(run().failures) == [A]
    assert not LABELS.exists()
    assert [row["status"] for row in table()] == ["failed", "ok"]
    assert run().needs[A] == "RETRY"
    save(A)
    assert run().done == [A]


@pytest.mark.parametrize(
    "options",
    [
        {"companions": {"mask": Path("masks")}},
        {"read": ReadOptions(max_memory=10**6), "force": True},
        {"read": ReadOptions(axes="TZYX")},
    ],
)
def test_a_failure_keeps_earlier_results_which_need_no_redoing(options):
    save("masks/other.tif")
    before, labels = contents(), files()
    assert list(run(**options).failures) == [A, B]
    assert files() == labels
    assert [row["status"] for row in table()] == ["failed", "failed"]
    assert not run().done
    assert contents() == before


def test_a_setting_that_is_unset_makes_nothing_stale():
    class Later(Copy):
        def settings(self):
            return super().settings() | {"names": None, "fractions": False}

    assert not run(task=Later).done


def test_outputs_that_no_longer_apply_are_deleted():
    save(A, values=bands(shape=(2, 24, 32)), axes="TYX")
    run()
    assert names() == [f"{A}/t000", f"{A}/t001", B]
    assert not LABELS.exists()
    save(A)
    run()
    assert not Path("out", A).exists()


def test_results_of_vanished_inputs_stay_until_pruned():
    Path(A).unlink()
    run()
    assert run(prune=True, dry_run=True).needs[A] == "PRUNE"
    assert names() == [A, B]
    run(prune=True)
    assert names() == [B]
    assert not LABELS.exists()


def test_prune_spares_the_excluded_other_inputs_and_dead_links():
    save("more/c.tif")
    save("share/d.tif")
    Path("scans/share").symlink_to("../share")
    run("scans", "more")
    shutil.rmtree("more")
    shutil.rmtree("share")
    run(prune=True, exclude=("a.tif",))
    assert names() == ["more/c.tif", A, B, "scans/share/d.tif"]


@pytest.mark.parametrize("left", [[], ["NOT_MOUNTED"], ["day1/.keep"]])
def test_prune_spares_an_empty_mount_point_but_not_a_deleted_folder(left):
    for name in ("share/c.tif", "share/day1/d.tif", "deleted/e.tif"):
        save(f"scans/{name}")
    run()
    shutil.rmtree("scans/deleted")
    shutil.rmtree("scans/share")
    Path("scans/share").mkdir()
    for path in (Path("scans/share", name) for name in left):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    run(prune=True)
    assert names() == [A, B, "scans/share/c.tif", "scans/share/day1/d.tif"]


def test_an_empty_input_prunes_nothing():
    save("more/c.tif")
    shutil.rmtree("scans")
    Path("scans").mkdir()
    with pytest.raises(UsageError, match="no image found"):
        run(prune=True)
    run("scans", "more", prune=True)
    assert names() == ["more/c.tif", A, B]


def test_prune_drops_a_slice_that_has_joined_a_series():
    save_slice("scans/0.dcm", 0)
    run()
    save_slice("scans/1.dcm", 1)
    (series,) = run(prune=True).done
    assert names() == [A, B, series]


def test_commands_share_a_folder():
    class Other(Copy):
        kind = Kind("other", (".other",), {"other.csv": "image,status,message"})

        def run(self, job, scan):
            for result in super().run(job, scan):
                yield type(result)(result.name, {".other": b"o"}, {"other.csv": [{}]})

    before = contents()
    assert run(task=Other).done == [A, B]
    assert before.items() < contents().items()
    assert not run().done + run(task=Other).done


def test_a_file_that_changes_its_role_changes_the_results():
    mask = save("mask.tif")
    run(companions={"mask": mask})
    assert run(companions={"regions": mask}).done == [A, B]
    assert run(companions={"regions": mask}).done == []


def test_a_refused_namesake_does_not_hold_up_the_names_owner():
    save(f"other/{A}", 9)
    notes = run("other/scans", "scans", offset=1)
    assert (list(notes.failures), notes.done) == ([f"other/{A}"], [A, B])


def test_a_failed_image_keeps_its_name_for_as_long_as_it_is_there():
    Path(A).write_bytes(b"junk")
    run()
    save(f"other/{A}", 9)
    assert "--root" in run("other/scans").failures[f"other/{A}"]
    Path(A).unlink()
    assert run("other/scans").done == [A]


@pytest.mark.parametrize("given", ["out", "out/scans/a.tif.roi.tif", "link.tif"])
def test_a_run_never_replaces_its_own_masks(given):
    Path("link.tif").symlink_to(save("out/scans/a.tif.roi.tif"))
    before = contents()
    with pytest.raises(UsageError, match="could replace"):
        run(A, root=Path(), companions={"mask": Path(given)})
    assert contents() == before
    assert run(A, root=Path(), out="masked", companions={"mask": Path(given)}).done == [A]


def test_an_empty_mask_folder_costs_no_results():
    Path("masks").mkdir()
    with pytest.raises(UsageError, match="empty"):
        run(companions={"mask": Path("masks")})
    assert LABELS.exists()
