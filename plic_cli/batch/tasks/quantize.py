"""The task of `plic quantize`: a palette picture, with its quality and size."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from plic_cli.batch.store.kinds import QUANTIZE
from plic_cli.batch.task import Job, Result, Row, Task
from plic_cli.settings import Levels

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan
    from plic_cli.types import Image, Segmentation


@dataclass(frozen=True)
class QuantizeTask(Task):
    """Gives each image a palette of its own."""

    kind = QUANTIZE

    levels: Levels

    def settings(self) -> dict[str, Any]:
        return asdict(self.levels)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.formats.output.palette import palette_file
        from plic_cli.quantize.levels import psnr

        for image, suffix in zip(scan.images, scan.suffixes, strict=True):
            result = levels_of(image, self.levels, is_frame=bool(suffix))
            ending, content = palette_file(image, result)
            name, file = job.source.name + suffix, f".quantized.{ending}"
            summary = {
                "status": "ok",
                "k": result.k,
                "psnr": psnr(image, result) if result.k else None,
                "bytes": len(content),
                "capped": bool(result.notes),
                "file": name + file,
                "pixels": sum(level.pixels for level in result.classes),
                "message": "; ".join((*scan.notes, *result.notes)),
            }
            rows = {
                "quantize.csv": [summary],
                "quantize-levels.csv": level_rows(scan, result),
                "quantize-plic.csv": [asdict(score) for score in result.table],
            }
            yield Result(name, {file: content}, rows)


def levels_of(image: "Image", levels: Levels, is_frame: bool) -> "Segmentation":
    """Quantize an image.

    A mask can leave the end slices of a volume nearly empty. Such a frame gets a single level, so
    that it does not fail.
    """
    from plic_cli.quantize.levels import choose_levels, one_level

    return (is_frame and one_level(image)) or choose_levels(image, levels)


def level_rows(scan: "Scan", result: "Segmentation") -> list[Row]:
    """What each level that occurs stands for, in the input's units."""
    return [
        {"level": level.label, "channel": channel, "mean": mean, "sd": sd, "pixels": level.pixels}
        for level in result.classes
        for channel, mean, sd in zip(scan.channels, level.mean, level.sd, strict=False)
    ]
