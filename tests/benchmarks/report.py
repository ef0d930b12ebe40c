"""What a report costs beside the segmentation, and how its opening grows with its length."""

import io
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from plic_cli.report.choice import criterion_chart
from plic_cli.report.pages import templates
from tests.report.browser import CHROMIUM, offline_browser
from tests.report.helpers import page_path, save_scene

FEW = 10
SHAPE = 128, 128


def run(quick: bool) -> None:
    count = 100 if quick else 2000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(count):
            save_scene(folder / "in" / f"{number:04}.png", number, SHAPE)
        _plic(folder, "segment in --include 000?.png -o few --report")
        segmenting = _plic(folder, "segment in -o out")
        drawing = _plic(folder, "report out")
        again = _plic(folder, "report out")
        print(f"| Report of {count:,} images of {SHAPE[0]}x{SHAPE[1]} | Against | Ratio of times |")
        print("|---|---|---|")
        _row("Drawing all", drawing, "segmenting them", segmenting)
        _row("Again, with nothing changed", again, "drawing all", drawing)
        if CHROMIUM is None:
            print("| Opening | skipped: there is no Chromium | |")
        else:
            for what, path in (
                ("the overview", lambda out: folder / out / "report" / "index.html"),
                ("an image's page", lambda out: page_path("in/0000.png", folder / out)),
            ):
                many, few = _opening(path("out"), path("few"))
                _row(f"Opening {what}", many, f"the same with {FEW} images", few)
    _charts()


def _charts():
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("| One chart | skipped: there is no matplotlib | |")
        return
    table = [{"k": k, "plic": -1e5 / k, "status": "ok", "chosen": k == 4} for k in range(1, 9)]
    figure = Figure((3.4, 1.4))
    figure.add_subplot().plot([row["k"] for row in table], [row["plic"] for row in table], "o-")
    draw = templates().get_template("chart.html").module.chart
    ours = _fastest(lambda: draw(criterion_chart(table, "plic"), ""))
    theirs = _fastest(lambda: figure.savefig(io.StringIO(), format="svg"))
    _row("One chart", ours, "saving a reused matplotlib figure", theirs)


def _opening(*paths):
    with offline_browser() as browser:
        page = browser.new_page()
        return [
            _fastest(lambda path=path: page.goto(path.as_uri()), lambda: page.goto("about:blank"))
            for path in paths
        ]


def _plic(folder, arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "plic_cli", *arguments.split()], cwd=folder, check=True)
    return time.perf_counter() - start


def _fastest(action, before="pass"):
    return min(timeit.repeat(action, before, number=1, repeat=5))


def _row(what, seconds, peer, peer_seconds):
    ratio = seconds / peer_seconds
    print(f"| {what} ({seconds:.3g} s) | {peer} ({peer_seconds:.3g} s) | {ratio:.2f} |")
