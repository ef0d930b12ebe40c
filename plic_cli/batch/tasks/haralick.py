"""The task of `plic texture`: co-occurrence matrices, and rows of their features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.store.kinds import TEXTURE
from plic_cli.batch.task import Job, Result, Row, Task
from plic_cli.batch.tasks.quantize import level_rows, levels_of
from plic_cli.batch.tasks.segment import load_model, segment_scan
from plic_cli.errors import ImageError
from plic_cli.formats.memory import extra_bytes
from plic_cli.settings import Levels, Settings

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan
    from plic_cli.measure.region_textures import Texture
    from plic_cli.types import Array, Image, Segmentation

MATRIX_HEADER = "region,distance,direction,i,j,count\n"
NO_PAIRS = "no two pixels of the region lie this far apart"


@dataclass(frozen=True)
class TextureTask(Task):
    """The regions of one image share its levels. With a model, all images do."""

    kind = TEXTURE

    levels: Levels
    segmentation: Settings
    """What finds the region of interest, if it names one."""
    model: str | None = None
    """A shared model's JSON."""
    distances: tuple[int, ...] = (1,)
    directions: bool = False
    """Whether each direction gets a row beside their mean."""

    def settings(self) -> dict[str, Any]:
        model = self.model and key_of(self.model)
        return asdict(self) | {"model": model, "distances": list(self.distances)}

    def extra_bytes(self, threads: int) -> int:
        return extra_bytes(self.segmentation, None, threads)

    @property
    def needs_check(self) -> bool:
        return self.model is not None

    def check(self) -> None:
        load_model(self.model)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        for position in scan.positions():
            yield from self._position(job, position)

    def _position(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.formats.layers.region_maps import read_regions

        names: Sequence[object] = ["roi" if self.segmentation.roi else "all"]
        maps: Iterable[Array | None] = repeat(None)
        segmented: Iterable[Segmentation | ImageError | None] = repeat(None)
        if "regions" in job.companions:
            names, maps = read_regions(job.companions["regions"], scan)
        if self.model or self.segmentation.roi:
            segmented = segment_scan(scan.images, self.segmentation, self.model, job.threads)
        for index, (suffix, found, regions) in enumerate(
            zip(scan.suffixes, segmented, maps, strict=False)
        ):
            try:
                if isinstance(found, ImageError):
                    raise found
                yield self._frame(job.source.name + suffix, scan, index, found, regions, names)
            except ImageError as error:
                yield Result(job.source.name + suffix, {}, {}, str(error))

    def _frame(
        self,
        name: str,
        scan: "Scan",
        index: int,
        found: "Segmentation | None",
        regions: "Array | None",
        names: Sequence[object],
    ) -> Result:
        from plic_cli.measure.region_textures import textures

        image, suffix = scan.images[index], scan.suffixes[index]
        if found and found.roi is not None:
            regions = found.roi.view("u1") if regions is None else regions * found.roi
        result = found if found and self.model else self._levels_within(image, regions, suffix)
        rows, lines = [], [MATRIX_HEADER]
        for texture in textures(
            result.labels, result.highest_label, self.distances, regions, len(names)
        ):
            notes = (*scan.notes, *result.notes, *[NO_PAIRS] * (not texture.matrices))
            shared = {"status": "ok", "region": names[texture.region], "k": result.k}
            rows += [shared | row | {"message": "; ".join(notes)} for row in self._rows(texture)]
            lines += _matrix_lines(names[texture.region], texture)
        tables = {"texture.csv": rows, "texture-levels.csv": level_rows(scan, result)}
        return Result(name, {".cooccurrence.csv": "".join(lines).encode()}, tables)

    def _levels_within(
        self, image: "Image", regions: "Array | None", suffix: str
    ) -> "Segmentation":
        """Quantize by the pixels of the regions alone, so that the rest uses up no grey levels."""
        from plic_cli.methods.inputs import LEAST_PIXELS

        if regions is not None:
            inside = regions > 0 if image.valid is None else (regions > 0) & image.valid
            # A tiny or empty region, as in a slice without lung, gets its row all the same.
            image = replace(image, valid=inside) if inside.sum() >= LEAST_PIXELS else image
        return levels_of(image, self.levels, is_frame=bool(suffix))

    def _rows(self, texture: "Texture") -> Iterator[Row]:
        from plic_cli.measure.region_textures import averaged

        features = texture.features()
        pairs = {step: int(counts.sum()) // 2 for step, counts in texture.matrices.items()}
        shared: Row = {"distance": texture.distance, "pixels": texture.pixels}
        yield (
            shared
            | {"direction": "mean", "pairs": sum(pairs.values())}
            | averaged([*features.values()])
        )
        for step in features if self.directions else ():
            yield shared | {"direction": _direction(step), "pairs": pairs[step]} | features[step]


def _matrix_lines(region: object, texture: "Texture") -> Iterator[str]:
    """A line of CSV for each cell of the matrices that is not 0."""
    for step, counts in texture.matrices.items():
        start = f"{region},{texture.distance},{_direction(step)}"
        cells = counts.nonzero()
        for i, j, count in zip(*(each.tolist() for each in (*cells, counts[cells])), strict=True):
            yield f"{start},{i + 1},{j + 1},{count}\n"


def _direction(step: tuple[int, ...]) -> str:
    """A direction as text, in brackets, or a spreadsheet would take "1 -1" for a date."""
    return f"({' '.join(map(str, step))})"
