"""Small inputs, a stand-in task that can misbehave on request, and ways to look at results."""

import csv
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile

from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.run import Batch, Run
from plic_cli.batch.store.kinds import SEGMENT
from plic_cli.batch.task import Result, Task
from plic_cli.batch.workers.executors import Resources

PLIC = str(Path(sys.executable).with_name("plic"))
ROOT = Path(__file__).parents[2]


def bands(seed=0, shape=(24, 32)):
    """Two classes, far apart: the left half is dark."""
    values = np.random.default_rng(seed).normal(60, 5, shape)
    values[..., shape[-1] // 2 :] += 120
    return values.astype(np.uint8)


def save(path, seed=0, values=None, axes=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    values = bands(seed) if values is None else values
    tifffile.imwrite(
        path, values, photometric="minisblack", metadata={"axes": axes} if axes else {}
    )
    return path


def save_slice(path, z, series="1.2.3"):
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID, dataset.SeriesInstanceUID = uid.CTImageStorage, series
    dataset.SeriesNumber, dataset.InstanceNumber, dataset.Modality = 1, z, "CT"
    dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    dataset.ImagePositionPatient, dataset.PixelSpacing = [0, 0, 2 * z], [0.5, 0.5]
    dataset.set_pixel_data(bands(z), "MONOCHROME2", 8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def table(name="summary.csv", out="out"):
    with Path(out, name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def names(out="out"):
    return [row["image"] for row in table(out=out)]


def contents(out="out"):
    """All that a user sees in an output folder."""
    files = (path for path in Path(out).rglob("*") if path.is_file() and ".plic" not in path.parts)
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}


def files(out="out"):
    """As `contents`, without the tables."""
    return {name: content for name, content in contents(out).items() if not name.endswith(".csv")}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@dataclass(frozen=True)
class Copy(Task):
    """Writes an image's values as its labels, logs each attempt, and acts on words in names."""

    kind = SEGMENT

    log: Path
    offset: int = 0

    def settings(self):
        return {"offset": self.offset}

    def run(self, job, scan):
        with self.log.open("a", errors="surrogateescape") as log:
            print(job.source.name, os.getpid(), job.threads, sep="\t", file=log)
        self._misbehave(job)
        for suffix, image in zip(scan.suffixes, scan.images, strict=True):
            content = (image.values + self.offset).tobytes()
            valid = image.values.size if image.valid is None else int(image.valid.sum())
            rows = {"summary.csv": [{"status": "ok", "pixels": valid, "k": self.offset}]}
            yield Result(
                job.source.name + suffix, {".labels.png": content, ".preview.png": b"p"}, rows
            )

    def _misbehave(self, job):
        if "killed" in job.source.name:
            os.kill(os.getpid(), signal.SIGKILL)
        if "exits" in job.source.name:
            os._exit(7)
        if "buggy" in job.source.name:
            raise KeyError("oops")
        if "compiles" in job.source.name:
            next(Path("out/.plic/tmp").iterdir()).joinpath("compiling").touch()
            time.sleep(1)
        if "gated" in job.source.name:
            wait_for(self.log.with_name("gate").exists)
        if "growing" in job.source.name:
            with Path(self.log.parent, job.source.name).open("ab") as file:
                file.write(b"more")


class Notes:
    """Watches a run."""

    def __init__(self):
        self.needs, self.failures, self.told = {}, {}, []
        self.tell = self.told.append

    def planned(self, name, need):
        self.needs[name] = need.name

    def failed(self, location, cause):
        self.failures[os.path.relpath(location)] = cause

    def _ignore(self, *_):
        pass

    started = follow = compiling = finished = hint = _ignore


def attempts():
    """The name, process and threads of each attempt so far."""
    log = Path("log")
    lines = log.read_text(errors="surrogateescape").splitlines() if log.exists() else []
    return [line.split("\t") for line in lines]


def run(*paths, out="out", offset=0, task=Copy, **options):
    """Run the stand-in task. The notes' `done` lists the sources that were attempted."""

    def take(*keys):
        return {key: options.pop(key) for key in keys if key in options}

    paths = tuple(map(Path, paths or ["scans"]))
    inputs = Inputs(paths=paths, **take("root", "include", "exclude", "companions"))
    resources = Resources(**take("jobs", "timeout", "scheduler"))
    notes, before = Notes(), len(attempts())
    batch = Batch(inputs=inputs, out=Path(out), resources=resources, **options)
    Run(batch, task(Path("log").resolve(), offset), notes).execute()
    notes.done = sorted(name for name, *_ in attempts()[before:])
    return notes


def start(**options):
    """`run` in a process of its own, under the command's handling of signals."""
    script = (
        "from plic_cli.cli.process import exits_plainly; from tests.batch.helpers import run\n"
        f"with exits_plainly(): raise SystemExit(bool(run(**{options!r}).failures))"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
