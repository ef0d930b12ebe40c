"""The options with which a person chooses and names the classes."""

from pathlib import Path
from typing import Any

import click

from plic_cli.cli.config import LISTED
from plic_cli.cli.options import EXISTING, is_typed, together
from plic_cli.errors import UsageError
from plic_cli.settings import STEERING_DECIDES, STEERINGS

steering_options = together(
    click.option(
        "--marks",
        type=EXISTING,
        help="Learn the classes from painted examples, as a file or folder like --mask.",
    ),
    click.option(
        "--means", type=LISTED, metavar="-100,40", help="Find one class near each of these values."
    ),
    click.option("--names", type=LISTED, metavar="clay,pore", help="Name the classes, in order."),
)


def settle_steering(options: dict[str, Any]) -> dict[str, bool]:
    """Resolve conflicts between typed and configured ways to choose classes, in `options`.

    What was typed wins. Without --names, the names in the GeoJSON marks are used, so that all
    images number their classes alike. Returns whether marks and priors are in use.
    """
    choosing = [name for name in STEERINGS if options.get(name)]
    rivals = [name for name in (*choosing, *STEERING_DECIDES) if name in options]
    if any(map(is_typed, choosing)):
        for name in (name for name in rivals if not is_typed(name)):
            del options[name]
    # A configuration file may hold a range of K that is meant for runs without steering.
    elif choosing:
        for name in (name for name in ("kmin", "kmax") if not is_typed(name)):
            options.pop(name, None)
    if options.get("marks") and not options.get("names"):
        options["names"] = _drawn_names(options["marks"]) or None
    return {name: bool(options.get(name)) for name in ("marks", "priors")}


def _drawn_names(path: Path) -> list[str]:
    from plic_cli.batch.inputs.pairing import GEOJSON, files_under

    try:
        files = [file for _, file in files_under(path, (GEOJSON,))]
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be listed: {error.strerror}") from error
    if not (files := files + [path] * (path.suffix.lower() in (GEOJSON, ".json"))):
        return []
    from plic_cli.formats.drawings import class_names

    names = {name.casefold(): name for file in files for name in sorted(class_names(file))}
    return [names[key] for key in sorted(names)]
