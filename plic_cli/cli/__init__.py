"""The `plic` command. Each subcommand has a file of its own, which loads when it is called."""

from importlib import import_module

import click

from plic_cli.cli.config import make_configurable
from plic_cli.cli.process import exits_plainly, start_and_end_fast

COMMANDS = {
    "segment": "Segment files and folders, choosing the number of classes.",
    "fit": "Fit one set of classes to many images, for segment --model.",
    "measure": "Measure stored regions and objects, for tables.",
    "correct": "Change one image's K, or merge or split its classes, for good.",
    "report": "Write pages for looking over stored results.",
    "table": "Write the tables from stored results.",
    "evaluate": "Score label files, or folders of them, against truth.",
    "quantize": "Redraw images in as many colours or grey levels as they need.",
    "texture": "Measure co-occurrence matrices and Haralick features.",
    "simulate": "Write test scenes with their truth.",
}
"""A line here registers the command NAME of plic_cli/cli/NAME.py."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
            self.add_command(make_configurable(command), cmd_name)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        start_and_end_fast()
        with exits_plainly():
            return super().invoke(ctx)


@click.group(
    "plic",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="plic-cli", prog_name="plic")
def main() -> None:
    """Segment images into as many classes as they hold.

    \b
      plic segment scans/ --kmax 8
    """
