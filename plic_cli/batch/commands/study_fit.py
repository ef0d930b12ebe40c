"""Fit one model to many images. Sampling them is a batch run, so a stopped fit resumes."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.inputs.pairing import stem_of
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.inputs.walk import Walk, check_groups, nothing_found
from plic_cli.batch.run import Batch, Run, Watcher
from plic_cli.batch.store.folder import writing_to
from plic_cli.batch.store.records import Records
from plic_cli.batch.tasks.sample import MARKED, SampleTask, evenly_spread, read_sample
from plic_cli.engine.jit import when_compiling
from plic_cli.errors import ImageError, RunError, UsageError
from plic_cli.formats.files.sources import Source
from plic_cli.methods import study
from plic_cli.methods.naming import names_of
from plic_cli.model.model import Model
from plic_cli.model.saving import FORMAT
from plic_cli.settings import Settings
from plic_cli.types import Image

MODEL_HEAD_BYTES = 100
"""A model names its format within these."""


def fit_study(batch: Batch, settings: Settings, watcher: Watcher) -> tuple[Model, int]:
    """Write a model to the file `batch.out`. Returns it, and the number of sources that failed."""
    path = batch.out.resolve()
    _check_replaceable(path)
    folder = path.with_name(f".{path.name}.samples")
    batch = replace(
        batch, out=folder, tables=False, inputs=replace(batch.inputs, optional=("marks",))
    )
    walks = [Walk(start, batch.inputs, Probes()) for start in batch.inputs.starts]
    found = {source.location: source for walk in walks for source in walk}
    unlisted = [error for walk in walks for error in walk.errors]
    for location, cause in unlisted:
        watcher.failed(location, cause)
    if not found:
        raise nothing_found(batch.inputs)
    check_groups(batch.inputs, walks)
    marked = _marked(found, batch.inputs, watcher)
    places = {
        *evenly_spread(sorted(found), study.MOST_IMAGES),
        *evenly_spread(marked, study.MOST_IMAGES),
    }
    # No output bears these names, so a prefix can keep equal names from two folders apart.
    sources = [
        found[place]._replace(name=f"{key_of(place)[:8]}/{found[place].name}")
        for place in sorted(places)
    ]
    run = Run(batch, SampleTask(settings, len(sources)), watcher)
    run.execute(sources)
    heads = [*filter(None, map(Records(folder, SampleTask.kind).head, (i.name for i in sources)))]
    if len(heads) < len(sources):
        raise RunError(f"samples for {path} have vanished; did another fit write the same model?")
    samples, examples = list[Image](), {}
    for output in (output for head in heads for output in head.outputs):
        # An image's marked pixels are listed right after its sample.
        if output.endswith(MARKED):
            examples[len(samples) - 1] = read_sample(folder / output)
        else:
            samples.append(read_sample(folder / output))
    when_compiling(watcher.compiling)
    try:
        if not samples:
            raise ImageError("no image could be sampled, so there is no model")
        model = study.fit(
            samples, settings, examples if "marks" in batch.inputs.companions else None
        )
        if model is None:
            raise ImageError("every pixel has the same value, so there are no classes to fit")
        if settings.names:
            names = names_of(model.labels, settings.names, bool(marked))
            model = replace(model, names=tuple(names.values()))
        with writing_to(path):
            (folder / "model").write_text(model.to_json(), "utf-8")
            os.replace(folder / "model", path)
    finally:
        # The samples are pixels of the user's images, and must not be shared along with the model.
        shutil.rmtree(folder, ignore_errors=True)
    return model, len(unlisted) + run.tally["failed"]


def _marked(found: dict[str, Source], inputs: Inputs, watcher: Watcher) -> list[str]:
    """The locations of the sources that have marks.

    A single marks file is paired with every source. If it is named after some of them, this takes
    it from the others in `found`.
    """
    if not (path := inputs.companions.get("marks")):
        return []
    stem = re.sub(r"[._]marks$", "", stem_of(path.name))
    names = {place: source.name.rpartition("/")[2].lower() for place, source in found.items()}
    owners = {place for place, name in names.items() if stem in (name, stem_of(name))}
    for place in found.keys() - owners if owners and path.is_file() else ():
        others = tuple(pair for pair in found[place].companions if pair[0] != "marks")
        found[place] = found[place]._replace(companions=others)
    marked = sorted(place for place, source in found.items() if "marks" in dict(source.companions))
    if not marked and not any(source.problem for source in found.values()):
        raise UsageError(f"no file in {path} is named like one of the images")
    for file in inputs.partners["marks"].left_over():
        watcher.tell(f"{file} is named like none of the images, so its marks are not used")
    return marked


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(MODEL_HEAD_BYTES)
        if not head or FORMAT.encode() in head:
            return
    if path.exists():
        raise UsageError(f"{path} exists and is not a model of plic; choose another -o")
