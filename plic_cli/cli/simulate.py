"""`plic simulate`: write test scenes with their truth."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plic_cli.cli.options import is_typed
from plic_cli.errors import UsageError
from plic_cli.settings import MOST_CLASSES, NEIGHBOURS

if TYPE_CHECKING:
    from plic_cli.simulate.scene import Scene
    from plic_cli.types import Array

FIELDS = ("two-bands", "scrambled", "potts")
PHANTOMS = ("lung-pet", "chest-ct", "coast", "colour-fields")
LEAST_SIDE = 2
MOST_PIXELS = 2**26
"""A scene is drawn whole, in float64."""


def _parse_shape(text: str) -> tuple[int, ...]:
    sides = text.lower().replace("x", ",").split(",")
    shape = tuple(int(side) if side.strip().isdecimal() else 0 for side in sides)
    if len(shape) not in (2, 3) or min(shape) < LEAST_SIDE:
        raise ValueError(f"give two or three sides of at least {LEAST_SIDE}, such as 64x128x128")
    if math.prod(shape) > MOST_PIXELS:
        raise ValueError(f"a scene holds at most {MOST_PIXELS:,} pixels")
    return shape


@click.command(context_settings={"show_default": True})
@click.argument("scenes", nargs=-1, type=click.Choice(FIELDS + PHANTOMS), metavar="[SCENE]...")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="plic-scenes",
    help="The folder to write to.",
)
@click.option("--shape", type=_parse_shape, metavar="[Zx]YxX", help="In place of a scene's own.")
@click.option("--count", type=click.IntRange(1), default=1, help="Draws of each scene.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The first draw's seed.")
@click.option("--truth/--no-truth", default=True, help="Write the true labels too.")
@click.option("--force", is_flag=True, help="Replace files that differ.")
@click.option("--k", type=click.IntRange(1, MOST_CLASSES), default=3, help="potts: classes.")
@click.option("--phi", type=click.FloatRange(0, 100), default=0.7, help="potts: the coupling.")
@click.option(
    "--neighbours",
    type=click.Choice([size for size in NEIGHBOURS if size != "auto"]),
    show_default="8, or 26 in 3-D",
    help="potts: the neighbourhood.",
)
@click.option("--sweeps", type=click.IntRange(0), default=50, help="potts: Gibbs sweeps.")
@click.option(
    "--noise",
    type=click.FloatRange(0, 5),
    default=0.3,
    help="potts: the noise's deviation over the gap between class means.",
)
def simulate(
    scenes: tuple[str, ...],
    out: Path,
    shape: tuple[int, ...] | None,
    count: int,
    seed: int,
    truth: bool,
    force: bool,
    **potts: Any,
) -> None:
    """Write test scenes with their truth.

    SCENE is two-bands, scrambled, potts, lung-pet, chest-ct, coast or colour-fields; the default
    is all of them. Images go to OUT/images and labels to OUT/truth, or with --no-truth the images
    to OUT itself.

    \b
      plic simulate
      plic simulate potts --k 4 --phi 0.3 --shape 32x64x64 --count 10
    """
    if shape and len(shape) == 3 and set(scenes) & set(PHANTOMS):
        raise UsageError(f"phantoms are 2-D; the scenes with a 3-D form are {', '.join(FIELDS)}")
    if math.isnan(potts["phi"] + potts["noise"]):
        raise UsageError("--phi and --noise must be numbers")
    names = scenes or (FIELDS if shape and len(shape) == 3 else FIELDS + PHANTOMS)
    if "potts" not in names and (unused := next(filter(is_typed, potts), None)):
        raise UsageError(f"--{unused} applies only to the scene potts")
    size = {"shape": shape} if shape else {}
    for name in names:
        for draw in range(seed, seed + count):
            scene = _maker(name, **potts)(seed=draw, **size)
            stem = name.replace("-", "_") + (f"_{draw:03}" if count > 1 else "")
            volume = scene.truth.ndim == 3
            _save(scene.values, out / "images" / stem if truth else out / stem, volume, force)
            if truth:
                _save(scene.truth, out / "truth" / f"{stem}.truth", volume, force)
    if sys.stdout.isatty():
        click.echo(f"Scenes written to {out}: {len(names) * count}")


def _maker(
    name: str, k: int, phi: float, neighbours: int | None, sweeps: int, noise: float
) -> Callable[..., "Scene"]:
    from plic_cli.simulate import phantoms
    from plic_cli.simulate import potts as fields

    def potts(seed: int, shape: tuple[int, ...] = (128, 128)) -> "Scene":
        field = fields.potts_field(shape, k, phi, neighbours, seed, sweeps)
        return fields.noisy_classes(field, noise, seed)

    makers: dict[str, Callable[..., Scene]] = {
        "two-bands": fields.two_bands,
        "scrambled": fields.scrambled_bands,
        "potts": potts,
        "lung-pet": phantoms.lung_pet,
        "chest-ct": phantoms.chest_ct,
        "coast": phantoms.coast,
        "colour-fields": phantoms.colour_fields,
    }
    return makers[name]


def _save(values: "Array", stem: Path, volume: bool, force: bool) -> None:
    """Write a PNG where one can hold the values, and otherwise a TIFF."""
    import imageio.v3 as iio

    from plic_cli.batch.store.atomic import write_whole

    suffix = ".png"
    options: dict[str, Any] = {}
    if volume or values.dtype.kind == "i":
        axes = "ZYX" if volume else "YX"
        suffix = ".tif"
        options = {"photometric": "minisblack", "compression": "zlib", "metadata": {"axes": axes}}
    content = iio.imwrite("<bytes>", values, extension=suffix, **options)
    path = stem.with_name(stem.name + suffix)
    if path.exists() and not force and path.read_bytes() != content:
        raise UsageError(f"{path} exists with other content; --force replaces it")
    write_whole(path, content)
