import os
from pathlib import Path

import pytest

from plic_cli.batch.task import Result
from tests.batch.helpers import Copy, bands, contents, names, run, save, table

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")


def test_rows_are_sorted_by_image_across_runs():
    save("b.tif")
    save("a.tif", values=bands(shape=(2, 24, 32)), axes="TYX")
    save("a.tif-2.tif")
    for name in ("b.tif", "a.tif", "a.tif-2.tif"):
        run(name)
    assert names() == ["a.tif-2.tif", "a.tif/t000", "a.tif/t001", "b.tif"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, f"./{name}") for name in ("=1+1.tif", "+a.tif", "-a.tif", "@a.tif", " =a.tif")),
        *((name, name) for name in ('a,"b".tif', "a\nb.tif", "Größe 图.tif")),
        ("a\r=b.tif", "a\\r=b.tif"),
        (os.fsdecode(b"caf\xe9.tif"), "caf\\xe9.tif"),
    ],
)
def test_any_name_stays_one_cell_of_text(name, cell):
    save(Path("scans", name))
    run(root=Path("scans"))
    assert names() == [cell]
    assert Path("out", f"{name}.labels.png").exists()
    assert run(root=Path("scans")).needs == {name: "NOTHING"}


def test_cells():
    class Cells(Copy):
        def run(self, job, scan):
            row = {"phi": -1 / 3, "k": None, "status": True, "message": "=cmd()", "pixels": 5}
            yield Result(job.source.name, {}, {"summary.csv": [row | {"roi_size": float("nan")}]})

    save("scans/a.tif")
    run(task=Cells)
    assert {column: cell for column, cell in table()[0].items() if cell} == {
        "image": "scans/a.tif",
        "phi": "-0.3333333333333333",
        "status": "true",
        "message": "'=cmd()",
        "pixels": "5",
    }


def test_tables_left_for_later_are_the_same(plic):
    for seed in range(2):
        run(save(f"scans/{seed}.tif", seed), root=Path(), tables=False)
    assert not Path("out/summary.csv").exists()
    plic("table", "out")
    run(out="at-once")
    assert contents() == contents("at-once")


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("")])
def test_a_rerun_restores_a_table(harm):
    save("scans/a.tif")
    run()
    before = contents()
    harm(Path("out/plic.csv"))
    run()
    assert contents() == before


def test_an_idle_run_catches_up_with_one_that_wrote_no_tables():
    run(save("a.tif"))
    run(save("b.tif"), tables=False)
    run("a.tif")
    assert names() == ["a.tif", "b.tif"]


def test_table_needs_an_output_folder(plic):
    assert "holds no results" in plic("table", "nowhere", code=2).stderr
    assert not Path("nowhere").exists()
