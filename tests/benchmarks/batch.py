"""What a batch costs around the segmentation: workers, reruns, and growth with the image count."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from plic_cli.batch.workers.executors import usable_cores
from tests.batch.helpers import PLIC, bands, save
from tests.benchmarks.timing import timed

FILES_PER_FOLDER = 1000


def run(quick: bool) -> None:
    few, many, real = (50, 500, 16) if quick else (2000, 20_000, 400)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        _fill(work / "one", 1, (32, 32))
        _segment(work, "one")  # compiles, if need be
        print("| Batches | Ratio |\n|---|---|")
        if usable_cores() > 1:
            _fill(work / "real", real, (512, 512))
            # Not through `_segment`: watching the memory would take time from the second worker.
            line = [PLIC, "segment", work / "real", "-o", work / "real-out", "--force", "--jobs"]
            one, two = (_best([*line, jobs]) for jobs in "12")
            print(f"| {real} images of 512x512: speed of two workers / one | {one / two:.2f} |")
        _growth(work, few, many)
        _rerun(work, many)


def _growth(work, few, many):
    runs = []
    for count in (few, many):
        _fill(work / str(count), count, (32, 32))
        runs.append(_segment(work, str(count), "--k", "2"))
    time_ratio, memory_ratio, own_ratio = (b / a for a, b in zip(*runs, strict=True))
    what = f"{many:,} / {few:,} images of 32x32"
    print(f"| {what}: time | {time_ratio:.1f} |")
    print(f"| {what}: peak memory, all processes | {memory_ratio:.2f} |")
    print(f"| {what}: peak memory, the command's own process | {own_ratio:.2f} |")


def _rerun(work, count):
    inputs, out = work / str(count), work / f"{count}-out"
    start = _best([PLIC, "segment", work / "one", "-o", work / "one-out"])
    rerun = _best([PLIC, "segment", inputs, "-o", out, "--k", "2"])
    find = _best(["find", inputs, out / inputs.name, "-type", "f", "-newer", sys.executable])
    print(
        f"| Nothing to do in {count:,} images: time less start-up / "
        f"`find` with a stat of each input and output | {(rerun - start) / find:.1f} |"
    )


def _fill(folder, count, shape):
    for index in range(count):
        save(folder / f"{index // FILES_PER_FOLDER}/{index}.tif", values=bands(index, shape))


def _segment(work, name, *flags):
    """Seconds, and the peak resident memory of all processes and of the first."""
    start, total, own = time.perf_counter(), 0, 0
    process = psutil.Popen([PLIC, "segment", work / name, "-o", work / f"{name}-out", "-q", *flags])
    while True:
        with suppress(psutil.NoSuchProcess):
            sizes = [each.memory_info().rss for each in (process, *process.children())]
            total, own = max(total, sum(sizes)), max(own, sizes[0])
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.25) == 0
            return time.perf_counter() - start, total, own


def _best(command):
    return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))[0]
