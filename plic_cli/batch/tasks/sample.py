"""The task of `plic fit`: keep a small piece of each image, to fit one model to them all."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from plic_cli.batch.parts.budget import Demand
from plic_cli.batch.store.kinds import Kind
from plic_cli.batch.task import Job, Result, Task
from plic_cli.batch.tasks.segment import steered_scan
from plic_cli.errors import ImageError
from plic_cli.settings import Settings

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan
    from plic_cli.types import Image

SAMPLE, MARKED = ".sample.npz", ".marked.npz"
Thing = TypeVar("Thing")


@dataclass(frozen=True)
class SampleTask(Task):
    """Samples each source equally, however many time points or slices it has."""

    kind = Kind("sample", (SAMPLE, MARKED), {})

    segmentation: Settings
    sources: int

    def settings(self) -> dict[str, Any]:
        return asdict(self.segmentation) | {"sources": self.sources}

    def demand(self, name: str) -> Demand | None:
        return Demand() if self.segmentation.suits_parts else None

    def with_companions(self, scan: "Scan", companions: Mapping[str, Path]) -> "Scan":
        return steered_scan(scan, companions, self.segmentation)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.formats.scan import Scan
        from plic_cli.methods import inputs, study
        from plic_cli.pipeline import confined

        errors = []
        frames = evenly_spread(range(len(scan.images)), max(1, study.MOST_IMAGES // self.sources))
        if len(frames) < len(scan.frames):
            marked = (i for i, f in enumerate(scan.frames) if f.marks and f.marks(None).any())
            frames = sorted({*frames, *evenly_spread([*marked], study.MOST_IMAGES)})
        for index in frames:
            (image,) = job.images(Scan([scan.frames[index]]))
            image = confined(image, self.segmentation, job.threads)[0]
            if self.segmentation.within and inputs.is_scant(image):  # such as a slice without lung
                continue
            try:
                sample = study.sample(image, self.sources * len(frames), self.segmentation)
            except ImageError as error:  # a slice outside the mask has nothing to add
                errors.append(error)
            else:
                parts = {SAMPLE: sample, MARKED: study.marked_sample(image, self.segmentation)}
                files = {suffix: _encode(part) for suffix, part in parts.items() if part}
                yield Result(job.source.name + scan.suffixes[index], files, {})
        if len(errors) == len(frames):
            raise errors[0]


def evenly_spread(things: Sequence[Thing], most: int) -> list[Thing]:
    """The middle one of each of `most` equal stretches, or all if there are no more."""
    import numpy as np

    from plic_cli.engine.picking import evenly

    return [things[i] for i in evenly(np.arange(len(things)), min(most, len(things))).tolist()]


def read_sample(path: Path) -> "Image":
    import numpy as np

    from plic_cli.types import Image

    with np.load(path) as parts:
        spacing = tuple(parts["spacing"].tolist()) if "spacing" in parts else None
        return Image(
            parts["values"],
            parts.get("valid"),
            spacing,
            str(parts["unit"]),
            parts.get("edges"),
            bool(parts["calibrated"]),
            parts.get("marks"),
        )


def _encode(sample: "Image") -> bytes:
    import numpy as np

    file = io.BytesIO()
    np.savez(file, **{name: part for name, part in vars(sample).items() if part is not None})
    return file.getvalue()
