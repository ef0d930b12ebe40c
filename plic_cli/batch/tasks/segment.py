"""The task of `plic segment`: label files, and rows for the three tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.parts.budget import Demand
from plic_cli.batch.store.corrections_file import Wish, covers, read_wishes, spelled
from plic_cli.batch.store.kinds import SEGMENT
from plic_cli.batch.task import Job, Result, Row, Task
from plic_cli.corrections import Correction
from plic_cli.errors import ImageError, UsageError
from plic_cli.formats.memory import extra_bytes
from plic_cli.settings import MODEL_DECIDES, POTTS_METHODS, Settings

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan
    from plic_cli.model.large_image import LargeImage
    from plic_cli.model.model import Model
    from plic_cli.types import ClassSummary, Image, Segmentation


@dataclass(frozen=True)
class SegmentTask(Task):
    """Segments each position of a source. Its time points or slices share their classes."""

    kind = SEGMENT

    segmentation: Settings
    model: str | None = None
    """A shared model's JSON."""
    tif: bool = False
    preview: bool = True
    exports: tuple[str, ...] = ()
    """Further formats: "geojson" and "seg"."""
    out: Path | None = None
    """The folder whose corrections it obeys."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any], out: Path | None = None) -> "SegmentTask":
        """The task that wrote a record's settings."""
        given = {f.name: stored[f.name] for f in fields(Settings) if f.name in stored}
        if stored["model"]:
            given = {name: value for name, value in given.items() if name not in MODEL_DECIDES}
        outputs = stored["tif"], stored["preview"], tuple(stored.get("exports") or ())
        try:
            settings = Settings(**given)
        except UsageError:  # version 0.1 took these two with methods that ignore them
            given |= {"stop_early": False, "shading": "auto"}
            settings = Settings(**given)
        return cls(settings, stored.get("model_json"), *outputs, out)

    @property
    def shares_classes(self) -> bool:
        """Whether a label means the same in all frames of a position."""
        return self.segmentation.finds_classes

    def settings(self) -> dict[str, Any]:
        settings = asdict(self.segmentation)
        if self.segmentation.method in POTTS_METHODS:  # spelling out the default changes nothing
            settings |= {"kmin": self.segmentation.ks[0], "kmax": self.segmentation.ks[-1]}
        model = self.model and key_of(self.model)
        outputs = {"tif": self.tif, "preview": self.preview, "exports": [*self.exports] or None}
        return settings | outputs | {"method": self._method, "model": model}

    def own_settings(self) -> Callable[[str], dict[str, Any]]:
        wishes = self._wishes()
        return lambda name: {"corrections": repr(own)} if (own := wishes(name)) else {}

    def stored(self) -> dict[str, Any]:
        return {"model_json": self.model}

    def extra_bytes(self, threads: int) -> int:
        model = load_model(self.model)
        return extra_bytes(self.segmentation, model.k if model else None, threads)

    def demand(self, name: str) -> Demand | None:
        settings, model = self.segmentation, load_model(self.model)
        if self.exports or self._wishes()(name) or not settings.suits_parts:
            return None
        planes = settings.probabilities + settings.fractions
        return Demand(model.k if model else settings.ks[-1], planes)

    @property
    def needs_check(self) -> bool:
        return self.model is not None

    def check(self) -> None:
        if model := load_model(self.model):
            from plic_cli.methods.naming import check_names

            check_names(self.segmentation, model)

    def with_companions(self, scan: "Scan", companions: Mapping[str, Path]) -> "Scan":
        return steered_scan(scan, companions, self.segmentation)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        for position in scan.positions():
            yield from self._position(job, position)

    def _position(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.formats.output.results import result_files

        source, images = job.source.name, job.images(scan)
        wishes, shared = self._wishes()(source), self.shares_classes
        corrections = [
            [wish.correction for wish in wishes if covers(wish.image, source, suffix, shared)]
            for suffix in scan.suffixes
        ]
        options = self.segmentation, self.model, job.threads
        if shared or not wishes:
            results = segment_scan(images, *options, corrections[0])
        else:
            results = (
                next(segment_scan(images[index : index + 1], *options, own))
                for index, own in enumerate(corrections)
            )
        for index, (suffix, result) in enumerate(zip(scan.suffixes, results, strict=False)):
            name = source + suffix
            if isinstance(result, ImageError):
                yield Result(name, {}, {}, str(result))
                continue
            files = result_files(
                scan,
                index,
                result,
                tif=self.tif,
                preview=self.preview,
                exports=self.exports,
                glance=_glance(images, index, result),
            )
            size, unit = scan.frames[index].pixel_size
            summary = self._summary(scan, result, size, unit)
            summary["correction"] = "; ".join(map(str, corrections[index]))
            rows = {
                "summary.csv": [summary | {"labels": name + next(iter(files))}],
                "plic.csv": [dict(vars(score)) for score in result.table],
                "classes.csv": list(_class_rows(scan, result, size, unit)),
            }
            yield Result(name, files, rows)

    def _wishes(self) -> Callable[[str], list[Wish]]:
        """A look-up by source, in the corrections as they now are."""
        wishes = read_wishes(self.out) if self.out else {}
        return lambda name: wishes.get(spelled(name), []) if wishes else []

    @property
    def _method(self) -> str:
        return self.segmentation.method if self.model is None else "model"

    def _summary(self, scan: "Scan", result: "Segmentation", size: float, unit: str) -> Row:
        roi_pixels = None if result.roi is None else int(result.roi.sum())
        shares = sorted(result.sampled_k.items())
        return {
            "status": "ok",
            "k": result.k,
            "phi": result.phi,
            "method": self._method if self.model else result.steering or self._method,
            "shape": "x".join(map(str, result.labels.shape)),
            "channels": len(scan.channels),
            "pixels": sum(found.pixels for found in result.classes),
            "message": "; ".join((*scan.notes, *result.notes)),
            "read_as": scan.read_as,
            "neighbours": result.neighbours,
            "roi_pixels": roi_pixels,
            "roi_size": None if roi_pixels is None else roi_pixels * size,
            "unit": None if roi_pixels is None else unit,
            "sampled_k": " ".join(f"K{k}={share:.9g}" for k, share in shares),
            "shading": result.shading_range,
            "gain": result.gain,
            "shading_kind": result.shading_kind,
        }


def segment_scan(
    images: "Sequence[Image | LargeImage]",
    settings: Settings,
    model_json: str | None,
    threads: int,
    corrections: Sequence[Correction] = (),
) -> Iterator["Segmentation | ImageError"]:
    """A segmentation for each image of one position, or why it has none."""
    from plic_cli.pipeline import segment_frames
    from plic_cli.revising import segment_corrected

    model = load_model(model_json)
    try:
        if corrections:
            yield from segment_corrected(
                cast("Sequence[Image]", images), settings, corrections, model=model, threads=threads
            )
        else:
            yield from segment_frames(images, settings, model=model, threads=threads)
    # The fit that the frames share has failed, so they all do.
    except ImageError as error:
        yield from [error] * len(images)


def steered_scan(scan: "Scan", companions: Mapping[str, Path], settings: Settings) -> "Scan":
    """The scan with its marks or priors."""
    if not companions.keys() & {"marks", "priors"}:
        return scan
    from plic_cli.formats.layers.marks_and_priors import with_marks, with_priors

    if "marks" in companions:
        return with_marks(scan, companions["marks"], settings.names or ())
    return with_priors(scan, companions["priors"])


@lru_cache(1)
def load_model(text: str | None) -> "Model | None":
    """The model of this JSON, which is parsed only once in each process."""
    if text is None:
        return None
    from plic_cli.model.model import Model

    return Model.from_json(text)


def _glance(
    images: "Sequence[Image | LargeImage]", index: int, result: "Segmentation"
) -> "Image | None":
    from plic_cli.model.large_image import LargeImage

    return (
        image.glance()
        if result.labels.ndim == 3 and isinstance(image := images[index], LargeImage)
        else None
    )


def class_cells(found: "ClassSummary", index: int, pixel_size: float) -> Row:
    """The cells of classes.csv that describe a class's pixels, in the channel of this index."""
    return {
        "mean": found.mean[index] if found.mean else None,
        "sd": found.sd[index] if found.sd else None,
        "pixels": found.pixels,
        "fraction": found.fraction,
        "size": found.pixels * pixel_size,
    }


def _class_rows(scan: "Scan", result: "Segmentation", size: float, unit: str) -> Iterator[Row]:
    partial = result.partial_pixels
    for place, found in enumerate(result.classes):
        for index, channel in enumerate(scan.channels):
            yield {
                "label": found.label,
                "channel": channel,
                **class_cells(found, index, size),
                "unit": unit,
                "name": result.names.get(found.label),
                "partial_size": partial[place] * size if partial else None,
            }
