"""Options from `--config FILE.toml` and from PLIC_* variables, for every command."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from plic_cli.errors import UsageError

PREFIX = "PLIC_"
LIKELY_TYPO = 0.8
"""An unknown PLIC_ variable this similar to an option's is refused as a typo. Any other, such as
PLIC_FLAGS, is taken to be the user's own."""


class Listed(click.types.StringParamType):
    """Words with commas between them, which a configuration file may give as a list."""


LISTED = Listed()


def make_configurable(command: click.Command) -> click.Command:
    """Give each option a variable, and the command a --config option."""
    command.params.append(
        click.Option(
            ["--config"],
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            metavar="FILE.toml",
            is_eager=True,
            expose_value=False,
            callback=_configure,
            help="Read options from this file. PLIC_* variables, then the command line, win.",
        )
    )
    for key, option in options_by_name(command).items():
        option.envvar = _variable(key)
    return command


def _configure(ctx: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if ctx.resilient_parsing:
        return
    _check_variables(ctx)
    if path is None:
        return
    from plic_cli.batch.store.toml_file import read_toml

    document = read_toml(path)
    commands = _commands(ctx)
    sections = {key: document.pop(key) for key in commands if isinstance(document.get(key), dict)}
    everyones = {key for command in commands.values() for key in options_by_name(command)}
    shared = _checked(document, everyones, path)
    own = {
        name: _checked(section, options_by_name(commands[name]), f"{path} [{name}]")
        for name, section in sections.items()
    }
    options = options_by_name(ctx.command)
    ctx.default_map = {
        str(options[key].name): _as_typed(value, options[key], f"{path}: {key}")
        for key, value in (shared | own.get(str(ctx.info_name), {})).items()
        if key in options
    }


def _checked(table: dict[str, Any], known: Collection[str], where: object) -> dict[str, Any]:
    """The table under the options' own spelling, in which `-` and `_` are one."""
    spelled: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key in spelled:
            raise UsageError(f"{where}: {key} is given twice")
        if key not in known or key == "config":
            hint = _nearest(key.lower(), {*known} - {"config"}, 0.6)
            raise UsageError(f"{where}: unknown key {written!r}" + f"; is it {hint}?" * bool(hint))
        spelled[key] = value
    return spelled


def _as_typed(value: object, option: click.Option, where: str) -> str | list[str]:
    """A TOML value as text, so that click checks it as if typed, and never rounds 3.5 to 3."""
    if isinstance(value, list) and option.type is LISTED:
        if any("," in str(item) for item in value):
            raise UsageError(f"{where} cannot have a comma within an item")
        return ",".join(map(str, value))
    if isinstance(value, dict) or (isinstance(value, list) and not option.multiple):
        raise UsageError(f"{where} takes one value")
    if option.multiple:
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    return str(value)


def _check_variables(ctx: click.Context) -> None:
    given = {name for name in os.environ if name.startswith(PREFIX)}
    if strangers := given - {*map(_variable, options_by_name(ctx.command))}:
        known = {
            _variable(key)
            for command in _commands(ctx).values()
            for key in options_by_name(command)
        }
        for name in sorted(strangers - known):
            if hint := _nearest(name, known, LIKELY_TYPO, skip=len(PREFIX)):
                raise UsageError(f"unknown variable {name}; is it {hint}?")


def _nearest(word: str, known: Collection[str], cutoff: float, skip: int = 0) -> str:
    from difflib import get_close_matches

    matches = get_close_matches(word[skip:], [other[skip:] for other in known], 1, cutoff)
    return word[:skip] + matches[0] if matches else ""


def _commands(ctx: click.Context) -> dict[str, click.Command]:
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    found = {name: group.get_command(ctx, name) for name in group.list_commands(ctx)}
    return {name: command for name, command in found.items() if command}


def options_by_name(command: click.Command) -> dict[str, click.Option]:
    """By long name, without the leading dashes."""
    return {
        max(option.opts, key=len).lstrip("-"): option
        for option in command.params
        if isinstance(option, click.Option)
    }


def _variable(key: str) -> str:
    return PREFIX + key.upper().replace("-", "_")
