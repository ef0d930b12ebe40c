"""The Python call: check arrays and keywords, and send them along the command's route."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.arrays import as_binary, as_image
from plic_cli.engine.blas import one_blas_thread
from plic_cli.methods.naming import check_names
from plic_cli.model.model import Model
from plic_cli.pipeline import segment_image
from plic_cli.selection import Selection
from plic_cli.settings import Settings
from plic_cli.steering import steered
from plic_cli.types import Segmentation


def segment(
    array: ArrayLike,
    k: int | None = None,
    kmax: int | None = None,
    method: str = "plic",
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | None = None,
    *,
    channels: str | Sequence[int] | None = None,
    crop: str | Sequence[slice] | None = None,
    nodata: float | None = None,
    edges: ArrayLike | None = None,
    marks: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    model: Model | None = None,
    threads: int = 1,
    **options: Any,
) -> Segmentation:
    """Segment a 2-D or 3-D array, as `plic segment` does a file.

    Args:
        array: The image. NaN, infinity and the masked entries of a masked array are left out.
        k: A fixed number of classes. Without it, K is chosen.
        kmax: The greatest K to compare: 8 unless given, and no cap for the Dirichlet methods.
        method: As `--method`.
        mask: Non-zero where pixels count, with the array's spatial shape or that of its planes.
        channel_axis: The axis that holds colours or bands. Without it, every axis is spatial.
        spacing: A pixel's extent along each spatial axis.
        channels: Use only these, counted from 1 as `--channels` does.
        crop: Use only this part: a slice for each spatial axis. Labels are 0 outside it.
        nodata: Leave out pixels of this value.
        edges: Non-zero on edges that the Dirichlet methods' links must not cross.
        marks: The labels of some example pixels, and 0 elsewhere, with the array's spatial shape.
        priors: How likely each class is at each pixel, of shape (k, *spatial).
        model: Classes from `plic fit`, read with `Model.from_json`.
        threads: How many cores to use. The result does not depend on it.
        **options: The command's other settings, such as `means=[-100, 40]` or `fractions=True`.

    Raises:
        PlicError: The settings or the array make no sense. The message says why.
    """
    if isinstance(model, Model) and options.get("names") is None:
        options["names"] = model.names
    settings = Settings(k=k, kmax=kmax, method=method, **options)
    given = {"edges": edges, "model": model, "marks": marks, "priors": priors}
    settings.check_use(**{name: value is not None for name, value in given.items()})
    check_names(settings, model)
    image = Selection.of(channels, crop, nodata).apply(as_image(array, mask, channel_axis, spacing))
    image = replace(image, edges=as_binary(edges, "edge map", image.shape))
    with one_blas_thread():
        result = segment_image(
            steered(image, marks, priors), settings, model=model, threads=threads
        )
    if (planes := result.corrected) is None:
        return result
    planes = planes[0] if channel_axis is None else np.moveaxis(planes, 0, channel_axis)
    return replace(result, corrected=planes)
