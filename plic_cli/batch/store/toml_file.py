"""Read a TOML file that a person may have typed."""

from pathlib import Path
from typing import Any

from plic_cli.errors import UsageError


def read_toml(path: Path) -> dict[str, Any]:
    """Allows the byte-order mark that Windows editors add. A fault is a UsageError."""
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text, as TOML has to be") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
