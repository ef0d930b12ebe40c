"""Time and memory for volumes that are taken in parts, from 0.1 to 4 gigavoxels."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from tests import scenes
from tests.benchmarks.timing import PLIC, header, row

SIDE, DISTINCT = 1024, 32
DEPTHS = 96, 384, 1024, 3840
LIMIT = "700M"


def run(quick: bool) -> None:
    header(
        "Slices of 1024²",
        "Gigavoxels",
        "CPU, ns a voxel",
        "Against the first",
        "Cores busy",
        "Peak, MB",
    )
    first = None
    with tempfile.TemporaryDirectory() as scratch:
        planes = _planes(Path(scratch))
        _segment(Path(scratch), planes, DISTINCT)  # compiles, if need be
        for depth in DEPTHS[: 1 if quick else None]:
            cpu, seconds, peak = _segment(Path(scratch), planes, depth)
            each = cpu / (depth * SIDE**2)
            first = first or each
            sizes = depth, f"{depth * SIDE**2 / 1e9:.1f}"
            row(*sizes, f"{each * 1e9:.0f}", f"{each / first:.2f}", f"{cpu / seconds:.1f}", peak)


def _planes(folder):
    rng = np.random.default_rng(13)
    truth = np.tile(scenes.clouds((DISTINCT, 256, 256), 3, rng, 6), (1, 4, 4))
    paths = [folder / f"{z}.tif" for z in range(DISTINCT)]
    for path, plane in zip(paths, truth, strict=True):
        tifffile.imwrite(path, rng.normal(1000 + 300 * plane, 100).astype(np.uint16))
    return paths


def _segment(folder, planes, depth):
    """The slices are links, so they take no room and no time to make."""
    (core := folder / "core").mkdir()
    there_and_back = planes + planes[::-1]
    for z in range(depth):
        os.link(there_and_back[z % len(there_and_back)], core / f"{z}.tif")
    line = [
        PLIC,
        "segment",
        core,
        "--group",
        "{z}.tif",
        "-o",
        folder / "out",
        "--max-memory",
        LIMIT,
    ]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(line).pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0
    for used in (core, folder / "out"):
        shutil.rmtree(used)
    return usage.ru_utime + usage.ru_stime, seconds, usage.ru_maxrss * 1024 // 10**6
