"""Write the running command's settings into OUT, as a file for --config."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plic_cli.cli.config import options_by_name
from plic_cli.cli.process import complain

if TYPE_CHECKING:
    from plic_cli.batch.run import Batch

UNRECORDED = (
    *("config", "out", "force", "dry-run", "prune", "no-tables", "report"),
    *("jobs", "scheduler", "timeout", "max-memory", "quiet", "verbose"),
)
"""Where and how a run goes, which changes no result."""


def record_settings(batch: "Batch", settings: object) -> None:
    """Write the command's options to OUT/settings.toml.

    Where `settings` has a number or text under an option's name, that is written, since it is the
    value that took effect.
    """
    from plic_cli.batch.store.settings_file import save_section

    if batch.dry_run:
        return
    context, lines = click.get_current_context(), []
    for key, option in options_by_name(context.command).items():
        name = str(option.name)
        value = getattr(settings, name, ())
        if not isinstance(value, int | float | str | None):
            value = context.params.get(name)
        if option.is_flag and not option.secondary_opts:
            value = value is (key != f"no-{name}") or None  # --no-finish sets `finish` to False
        if key not in UNRECORDED and value not in (None, ()):
            lines.append(f"{key} = {_toml(value)}")
    save_section(batch.out, str(context.info_name), lines, complain)


def _toml(value: object) -> str:
    """JSON's numbers, lists and strings are TOML's too, once DEL is escaped."""
    plain = str(value) if isinstance(value, Path) else value
    return json.dumps(plain, ensure_ascii=False).replace("\x7f", r"\u007f")
