"""Redraw an image in as few levels or colours as it needs."""

from typing import TYPE_CHECKING

from plic_cli.settings import DEFAULT_LEVELS, Levels

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from plic_cli.types import Segmentation


def quantize(
    array: "ArrayLike",
    k: int | None = None,
    kmax: int = DEFAULT_LEVELS,
    channel_axis: int | None = None,
) -> "Segmentation":
    """Label each pixel by its nearest level, as `plic quantize` does a file."""
    from plic_cli.arrays import as_image
    from plic_cli.engine.blas import one_blas_thread
    from plic_cli.quantize.levels import choose_levels

    with one_blas_thread():
        return choose_levels(as_image(array, None, channel_axis, None), Levels(k=k, kmax=kmax))
