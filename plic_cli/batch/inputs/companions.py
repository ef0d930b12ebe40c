"""Give each item its mask, and the file of each other option that works as --mask does."""

from contextlib import suppress

from plic_cli.batch.fingerprints import Item
from plic_cli.batch.inputs.arguments import Inputs, Start
from plic_cli.batch.inputs.pairing import UnpairedError
from plic_cli.errors import ImageError


class Companions:
    def __init__(self, inputs: Inputs, start: Start) -> None:
        self._given, self._optional = inputs.partners, inputs.optional
        # A file named under --root drops the top folder, as it would if that were the INPUT.
        self._prefix = start.prefix.partition("/")[0] + "/" if start.files else start.prefix

    def pair(self, item: Item) -> Item:
        """The item with its companions, or with the problem that one is missing."""
        if not self._given:
            return item
        short, is_series = item.name.removeprefix(self._prefix), len(item.files) > 1
        pairs = []
        try:
            for option, partners in self._given.items():
                with suppress(*[UnpairedError] * (option in self._optional)):
                    pairs.append((option, str(partners.of(item.name, short, is_series))))
        except ImageError as error:
            return item._replace(problem=str(error))
        except OSError as error:
            return item._replace(problem=f"{error.filename} cannot be listed: {error.strerror}")
        return item._replace(companions=tuple(pairs))
