"""`plic measure --objects` beside scikit-image's `regionprops_table`, from files to a table."""

import subprocess
import sys
import tempfile
from contextlib import chdir

import numpy as np
import tifffile
from click.testing import CliRunner

from plic_cli.cli import main
from tests.benchmarks.timing import PLIC, header, one_core, row, timed

OURS = ("measure", "--objects", "--force", "-j1")
THEIRS = """
import csv, numpy, tifffile
from PIL import Image
from skimage.measure import label, regionprops_table
numbers = label(numpy.array(Image.open("plic-out/a.tif.roi.png")))
table = regionprops_table(numbers, tifffile.imread("a.tif"), (
    "area", "equivalent_diameter_area", "axis_major_length", "axis_minor_length",
    "perimeter_crofton", "bbox", "centroid", "intensity_mean", "intensity_max"))
tifffile.imwrite("theirs.tif", numbers, compression="zlib", compressionargs={"level": 1})
with open("theirs.csv", "w") as file:
    csv.writer(file).writerows([table, *zip(*table.values())])
"""


def discs(per_side, pitch):
    y, x = np.indices((per_side * pitch,) * 2) % pitch - pitch / 2
    bright = np.hypot(y, x) < 0.35 * pitch
    return np.random.default_rng(0).normal(200 + 600 * bright, 30).astype(np.uint16)


def plic(*arguments):
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0


def run(quick: bool) -> None:
    print("The same measures of simulated discs on one core. plic also writes regions.csv.")
    header("Objects", "Run as", "plic, s", "regionprops_table, s", "Ratio")
    jobs = {
        "a call": (lambda: plic(*OURS), lambda: exec(THEIRS, {})),
        "a command": (
            lambda: subprocess.run([PLIC, *OURS], check=True),
            lambda: subprocess.run([sys.executable, "-c", THEIRS], check=True),
        ),
    }
    for per_side, pitch in ((10, 100), (32 if quick else 317, 10)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder), one_core():
            tifffile.imwrite("a.tif", discs(per_side, pitch))
            plic("segment", "a.tif", "--k", "2", "--roi", "bright", "-j1")
            for way, pair in jobs.items():
                ours, theirs = (timed(job)[0] for job in pair)
                row(per_side**2, way, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")
