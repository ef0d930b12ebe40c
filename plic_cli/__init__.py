"""Unsupervised image segmentation that chooses the number of classes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plic_cli.api import segment
    from plic_cli.errors import PlicError
    from plic_cli.model.model import Model
    from plic_cli.types import Segmentation

__all__ = ["Model", "PlicError", "Segmentation", "segment"]

_HOMES = {
    "Model": "model.model",
    "PlicError": "errors",
    "Segmentation": "types",
    "segment": "api",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `plic --help` pays for neither numpy nor numba."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
