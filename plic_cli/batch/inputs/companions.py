"""Give each source its mask, and the file of each other option that works as --mask does."""

from contextlib import suppress

from plic_cli.batch.inputs.arguments import Inputs, Start
from plic_cli.batch.inputs.pairing import UnpairedError
from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import Source


class Companions:
    def __init__(self, inputs: Inputs, start: Start) -> None:
        self._given, self._optional = inputs.partners, inputs.optional
        # Partners are also sought without the top folder of the name. For a file named under
        # --root, that is the folder which would have been the INPUT.
        self._prefix = start.prefix.partition("/")[0] + "/" if start.files else start.prefix

    def pair(self, source: Source) -> Source:
        """The source with its companions, or with the problem that one is missing."""
        if not self._given:
            return source
        short, is_series = source.name.removeprefix(self._prefix), len(source.files) > 1
        pairs = []
        try:
            for option, partners in self._given.items():
                with suppress(*[UnpairedError] * (option in self._optional)):
                    pairs.append((option, str(partners.of(source.name, short, is_series))))
        except ImageError as error:
            return source._replace(problem=str(error))
        except OSError as error:
            return source._replace(problem=f"{error.filename} cannot be listed: {error.strerror}")
        return source._replace(companions=tuple(pairs))
