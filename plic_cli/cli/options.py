"""Options that several commands share, and the objects that they make."""

import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from plic_cli.errors import UsageError
from plic_cli.settings import (
    DEFAULT_KMAX,
    DEFAULT_LEVELS,
    METHODS,
    MODEL_DECIDES,
    NEIGHBOURS,
    SHADINGS,
    Levels,
    Settings,
    checked_names,
)

if TYPE_CHECKING:
    from plic_cli.batch.run import Batch

Command = TypeVar("Command", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, readable=False, path_type=Path)
COMPANIONS = ("mask", "edges", "regions", "marks", "priors")
"""Options that name one file for all images, or a folder with a file for each."""
READING = ("axes", "slices", "group", "channels", "crop", "nodata", "max_memory")
LEAST_SIZE = 1_000_000
"""A smaller --max-memory is refused: it was meant as megabytes or gigabytes, without the unit."""


class Location(click.Path):
    """A path that exists, or an address in object storage."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from plic_cli.formats.files.addresses import checked, is_address

        if isinstance(value, str) and is_address(value):
            value = checked(value)
        return super().convert(value, param, ctx) if isinstance(value, str | Path) else value


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator out of several, which the help lists in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(*names: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, is_flag=True, help=help)


def parse_size(text: str) -> int:
    """4G and 4GB are decimal, as plic's messages are; 4GiB is binary."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 800M or 4G")
    number, prefix, binary = match.groups()
    base: int = 1024 if binary else 1000
    size: int = round(float(number) * base ** " kmgt".index(prefix or " "))
    if size < LEAST_SIZE:
        raise ValueError(f"{text!r} is only {size} bytes; write a size such as 800M or 4G")
    return size


out_option = click.option(
    "-o", "--out", type=FOLDER, default="plic-out", show_default=True, help="The output folder."
)

input_options = together(
    click.argument(
        "inputs",
        nargs=-1,
        required=True,
        type=Location(exists=True, readable=False, path_type=Path),
        metavar="INPUT...",
    ),
    click.option("--include", multiple=True, metavar="GLOB", help="Take only files that match."),
    click.option(
        "--exclude", multiple=True, metavar="GLOB", help="Skip matching files and folders."
    ),
    click.option(
        "--mask",
        type=EXISTING,
        help="Use only pixels inside this mask, or a folder of masks named like the images.",
    ),
    click.option(
        "--group",
        metavar="PATTERN",
        help="Join files into images, such as 'rec_{z}.tif' or '{image}_B{c}.tif'.",
    ),
    click.option("--channels", metavar="2,3", help="Use only these channels, by number or name."),
    click.option("--crop", metavar=":110,:", help="Use only this part; a range for each axis."),
    click.option("--nodata", metavar="VALUE", help="Leave out pixels of this value."),
    flag("--slices", help="Take each slice of a volume as an image."),
    click.option("--axes", metavar="ZYX", help="The file's axes, from TZCYX, in stored order."),
)

worker_options = together(
    click.option(
        "-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="Give up on a file or series that takes longer.",
    ),
    click.option(
        "--max-memory",
        type=parse_size,
        metavar="SIZE",
        help="For all workers, such as 4G.  [default: available]",
    ),
    flag("-q", "--quiet", help="Print failures only."),
    flag("-v", "--verbose", help="Print a line for each file or series."),
)

record_options = together(
    click.option(
        "--root",
        type=Location(exists=True, file_okay=False, path_type=Path),
        help="Name images by their path from here.",
    ),
    flag("--force", help="Redo results that are up to date, and set edited files aside."),
    flag("-n", "--dry-run", help="Say what would be done and why, and write nothing."),
    flag("--prune", help="Delete the results of inputs that are gone."),
    flag("--no-tables", help="Leave the tables to a later `plic table`."),
)

batch_options = together(input_options, record_options, worker_options)
"""With `out_option`, all that `take_batch` takes."""

class_options = together(
    click.option(
        "--kmax", type=int, metavar="N", help=f"The most classes to try.  [default: {DEFAULT_KMAX}]"
    ),
    click.option(
        "--kmin",
        type=int,
        default=1,
        show_default=True,
        metavar="N",
        help="The fewest classes to try.",
    ),
    click.option("--k", type=int, metavar="N", help="Use this many classes, without a choice."),
    click.option(
        "--method",
        type=click.Choice(METHODS),
        default="plic",
        show_default=True,
        help="How to find the classes and their number.",
    ),
    flag("--stop-early", help="classic, mmic: stop at the first local maximum."),
    click.option(
        "--phi", type=float, help="Fix how strongly neighbours agree.  [default: estimated]"
    ),
    click.option(
        "--shading",
        type=click.Choice(SHADINGS),
        default="auto",
        show_default=True,
        help="Correct for slow changes in brightness.",
    ),
    click.option(
        "--neighbours",
        type=click.Choice(NEIGHBOURS),
        help="The neighbourhood: 4, 8 or 24 in 2-D; 6, 18 or 26 in 3-D.",
    ),
    click.option(
        "--seed",
        type=int,
        default=0,
        show_default=True,
        metavar="N",
        help="For the samplers. The other methods need none, and ignore it.",
    ),
)

level_options = together(
    click.option(
        "--kmax",
        type=int,
        metavar="N",
        help=f"The most levels to try.  [default: {DEFAULT_LEVELS}]",
    ),
    click.option("--k", type=int, metavar="N", help="Use this many levels, without a choice."),
)


def roi_option(purpose: str) -> Callable[[Any], Any]:
    help = f"{purpose}: bright, dark, lung, body, or classes by number (3,4) or name."
    return click.option("--roi", metavar="REGION", help=help)


region_options = together(
    click.option("--keep", type=int, metavar="N", help="Keep the region's N largest parts."),
    flag("--fill-holes", help="Fill the region's holes."),
)

within_option = flag("--within", help="Find classes only inside the --roi.")

model_option = click.option(
    "--model",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Use the classes that `plic fit` saved in this file.",
)


def take_model(options: dict[str, Any]) -> str | None:
    """Remove --model from `options`, with those that it overrides, and return its JSON.

    A configuration file may hold those for `fit`, so only the command line is refused them.
    """
    if (path := options.pop("model")) is None:
        return None
    for option in click.get_current_context().command.params:
        if option.name in (*MODEL_DECIDES, "edges", "marks"):
            if is_typed(option.name):
                raise UsageError(f"{option.opts[0]} does not apply: --model fixes the classes")
            del options[option.name]
    try:
        text = str(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"not a model: {path} is not UTF-8 text") from error
    if not is_typed("names"):
        options["names"] = _names_in(text) or options.get("names")
    return text


def _names_in(model: str) -> tuple[str, ...]:
    """The class names in a model's JSON, read without the slow import of the engine.

    A faulty model gives none here, and is refused when it is loaded.
    """
    import json

    try:
        return checked_names([each.get("name") or "" for each in json.loads(model)["classes"]])
    except (ValueError, LookupError, TypeError, AttributeError):
        return ()


def take_settings(options: dict[str, Any]) -> Settings:
    """Remove the options that are fields of Settings from `options`, and check them."""
    _let_typed_range_win(options)
    return Settings(**_take_fields(Settings, options))


def take_levels(options: dict[str, Any]) -> Levels:
    """Remove --k and --kmax from `options`, and check them."""
    _let_typed_range_win(options)
    given = _take_fields(Levels, options)
    if given.get("k") and given.get("kmax") and given["k"] > given["kmax"]:
        raise UsageError(f"--k {given['k']} is above --kmax {given['kmax']}")
    return Levels(**{name: value for name, value in given.items() if value is not None})


def take_batch(options: dict[str, Any]) -> "Batch":
    """Remove the options that describe a batch from `options`, and check them."""
    from plic_cli.batch.inputs.arguments import Inputs
    from plic_cli.batch.run import Batch
    from plic_cli.batch.workers.executors import Resources
    from plic_cli.formats.read_options import ReadOptions

    companions = {name: path for name in COMPANIONS if (path := options.pop(name, None))}
    read = ReadOptions.of({name: options.pop(name) for name in READING if name in options})
    given = {
        "paths": options.pop("inputs"),
        "group": read.group,
        "channels": read.selection.channels,
    }
    return Batch(
        inputs=Inputs(companions=companions, **given, **_take_fields(Inputs, options)),
        read=read,
        resources=Resources(**_take_fields(Resources, options)),
        tables=not options.pop("no_tables", False),
        **_take_fields(Batch, options),
    )


def _let_typed_range_win(options: dict[str, Any]) -> None:
    """Drop a configured --k if a range was typed, and a configured range if --k was."""
    ends = [name for name in ("kmin", "kmax") if name in options]
    if is_typed("k"):
        overridden = [name for name in (*ends, "stop_early") if not is_typed(name)]
    else:
        overridden = ["k"] if any(map(is_typed, ends)) else []
    for name in overridden:
        options.pop(name, None)


def is_typed(name: str) -> bool:
    """Whether an option was given on the command line, and not by a file or a variable."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def _take_fields(record: type, options: dict[str, Any]) -> dict[str, Any]:
    return {
        field.name: options.pop(field.name) for field in fields(record) if field.name in options
    }
