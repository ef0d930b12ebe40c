"""Fit one model to many images. The samples are a batch of their own, so a stopped fit resumes."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from plic_cli.batch.inputs.items import key_of
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.inputs.walk import Walk, check_groups, nothing_found
from plic_cli.batch.run import Batch, Run, Watcher
from plic_cli.batch.store.folder import writing_to
from plic_cli.batch.store.records import Records
from plic_cli.batch.tasks.sample import SampleTask, evenly_spread, read_sample
from plic_cli.engine.jit import when_compiling
from plic_cli.errors import ImageError, RunError, UsageError
from plic_cli.methods import study
from plic_cli.model.model import FORMAT, Model
from plic_cli.settings import Settings

MODEL_HEAD_BYTES = 100
"""A model names its format within these."""


def fit_study(batch: Batch, settings: Settings, watcher: Watcher) -> tuple[Model, int]:
    """Write a model to the file `batch.out`. Returns it, and the number of sources that failed."""
    path = batch.out.resolve()
    _check_replaceable(path)
    folder = path.with_name(f".{path.name}.samples")
    batch = replace(batch, out=folder, tables=False)
    walks = [Walk(start, batch.inputs, Probes()) for start in batch.inputs.starts]
    found = {item.location: item for walk in walks for item in walk}
    unlisted = [error for walk in walks for error in walk.errors]
    for location, cause in unlisted:
        watcher.failed(location, cause)
    if not found:
        raise nothing_found(batch.inputs)
    check_groups(batch.inputs, walks)
    # Names reach no output here, so namesakes from two folders are simply kept apart.
    items = [
        found[place]._replace(name=f"{key_of(place)[:8]}/{found[place].name}")
        for place in evenly_spread(sorted(found), study.MOST_IMAGES)
    ]
    run = Run(batch, SampleTask(settings, len(items)), watcher)
    run.execute(items)
    heads = [*filter(None, map(Records(folder, SampleTask.kind).head, (i.name for i in items)))]
    if len(heads) < len(items):
        raise RunError(f"samples for {path} have vanished; did another fit write the same model?")
    samples = [read_sample(folder / output) for head in heads for output in head.outputs]
    when_compiling(watcher.compiling)
    try:
        if not samples:
            raise ImageError("no image could be sampled, so there is no model")
        model = study.fit(samples, settings)
        if model is None:
            raise ImageError("every pixel has the same value, so there are no classes to fit")
        with writing_to(path):
            (folder / "model").write_text(model.to_json(), "utf-8")
            os.replace(folder / "model", path)
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # pixels must not travel with a shared model
    return model, len(unlisted) + run.tally["failed"]


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(MODEL_HEAD_BYTES)
        if not head or FORMAT.encode() in head:
            return
    if path.exists():
        raise UsageError(f"{path} exists and is not a model of plic; choose another -o")
