"""Every method and command on real images, from Python and through the command, on one core.

The images are scikit-image's samples and, if there is one, a chest CT.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import skimage.data
import tifffile

from plic_cli import segment
from plic_cli.settings import METHODS
from tests.benchmarks.timing import DATA, header, one_core, plic, row, timed

BARE_NUMBA = "import numba\nnumba.njit(cache=True)(lambda x: x)(0)\n"
SMALL, LARGE = "coins", "retina"
COMMANDS = (
    "segment IMAGE --force",
    "segment IMAGE",
    "segment IMAGE --force --probabilities",
    "segment IMAGE --force --fractions",
    "segment IMAGE --force --corrected",
    "segment IMAGE --force --means 30,120",
    "segment IMAGE --force --marks marks/IMAGE",
    "segment IMAGE --force --format geojson",
    "fit IMAGE -o model.json",
    "segment IMAGE --force --model model.json",
    "segment IMAGE --force --smooth --roi bright",
    "measure --force --objects",
    "measure --force --separate",
    "correct plic-out IMAGE --k 3",
    "table",
    "evaluate plic-out/IMAGE.labels.png marks/IMAGE",
    "report --force",
    "quantize IMAGE -o levels --force",
    "texture IMAGE -o levels --force",
)


def run(quick: bool) -> None:
    images = dict(_images(4 if quick else 1))
    with tempfile.TemporaryDirectory() as work, chdir(work), one_core():
        for name, image in images.items():
            colour = "rgb" if image.shape[-1] == 3 else "minisblack"
            tifffile.imwrite(f"{name}.tif", image, photometric=colour)
        Path("bare.py").write_text(BARE_NUMBA)
        floor = timed(partial(subprocess.run, [sys.executable, "bare.py"]), 5)[0]
        print(f"\nA bare numba start takes {floor:.2f} s; commands are in multiples of that.")
        _methods(images, floor)
        _commands({name: images[name] for name in (SMALL, LARGE)}, floor)
        _first_run()


def _images(step):
    yield SMALL, skimage.data.coins()
    yield LARGE, skimage.data.retina()[::step, ::step, 1].copy()
    yield "stain", skimage.data.immunohistochemistry()[::step, ::step].copy()
    yield "stars", skimage.data.hubble_deep_field()[::step, ::step].copy()
    if DATA:
        chest = nibabel.load(DATA / "lung_ct_3d" / "LUNG1-001.nii.gz")
        yield "chest", np.asanyarray(chest.dataobj).T[:, ::step, ::step].copy()


def _titles(images):
    return (f"{name}, {' x '.join(map(str, image.shape))}" for name, image in images.items())


def _methods(images, floor):
    header("Python, s / command", *_titles(images))
    for method in METHODS:
        cells = []
        for name, image in images.items():
            axis = -1 if image.shape[-1] == 3 else None
            call = partial(segment, image, method=method, channel_axis=axis)
            command = partial(plic, "segment", f"{name}.tif", "--method", method, "--force")
            seconds = timed(call, 3, 10)[0]  # first, since it may have to compile
            cells.append(f"{seconds:.2f} / {timed(command, 2, 2)[0] / floor:.1f}")
        row(f"`{method}`", *cells)


def _commands(images, floor):
    times = {line: [] for line in ("--help", *COMMANDS)}
    for name, image in images.items():
        Path(name, "marks").mkdir(parents=True)
        with chdir(name):
            tifffile.imwrite("a.tif", image)
            tifffile.imwrite("marks/a.tif", _marks(image))
            for line, column in times.items():
                command = partial(plic, *line.replace("IMAGE", "a.tif").split())
                column.append(f"{timed(command, 2)[0] / floor:.1f}")
    header("Command", *_titles(images))
    for line, cells in times.items():
        row(f"`plic {line}`", *cells)


def _marks(image):
    """One stroke across the middle, in two classes."""
    marks, middle = np.zeros_like(image), len(image) // 2
    marks[middle : middle + 3] = 1 + (image[middle : middle + 3] > image.mean())
    return marks


def _first_run():
    header("First run after installing", "Seconds")
    for method in ("plic", "classic", "dp-mrf", "rddcrp"):
        line = "segment", f"{SMALL}.tif", "--force", "--method", method
        cold = partial(plic, *line, NUMBA_CACHE_DIR=str(Path(method).absolute()))
        row(f"`{method}`", f"{timed(cold, 1)[0]:.0f}")
