"""What goes into a method and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Window = tuple[slice, ...]
"""A box of pixels: a slice for each spatial axis."""
Status = Literal["ok", "empty", "edge", "shading", "not-distinct"]


@dataclass(frozen=True, eq=False)
class Image:
    """Values on a 2-D or 3-D grid, free of any file format."""

    values: Array
    """Shape (*spatial, channels): C order, native bytes, integers, float32 or float64."""
    valid: Array | None = None
    """Booleans of the spatial shape; None means all. NaN and infinity are invalid regardless."""
    spacing: tuple[float, ...] | None = None
    """A pixel's extent along each spatial axis, where it is known."""
    unit: str = ""
    """The spacing's unit of length, such as "mm"."""
    edges: Array | None = None
    """Booleans of the spatial shape: edges that the Dirichlet-process links do not cross."""
    calibrated: bool = False
    """Whether the values are on a physical scale, such as Hounsfield units or reflectance, so
    that a change in brightness across the image is real and must not be corrected."""
    marks: Array | None = None
    """uint16 of the spatial shape: the label that a person gave a pixel, or 0."""
    priors: Array | None = None
    """Shape (*spatial, classes), float32: how likely each class is, up to a factor."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def channels(self) -> int:
        return int(self.values.shape[-1])

    @property
    def layers(self) -> dict[str, Array]:
        """By field, what else it has on its grid."""
        found = {name: getattr(self, name) for name in ("valid", "edges", "marks", "priors")}
        return {name: layer for name, layer in found.items() if layer is not None}

    def finite(self) -> Self:
        """Exclude the pixels that hold NaN or infinity in any channel."""
        if self.values.dtype.kind != "f":
            return self
        finite = np.empty(self.shape, bool)
        # In pieces, since a flag for every channel at once could outgrow the memory.
        for part, out in zip(*(np.array_split(a, 16) for a in (self.values, finite)), strict=True):
            np.isfinite(part).all(axis=-1, out=out)
        if finite.all():
            return self
        return replace(self, valid=finite if self.valid is None else finite & self.valid)

    def moved(self, move: Callable[[Array], Array]) -> Self:
        """Index or turn the spatial axes of the values and of every layer alike."""
        layers: dict[str, Any] = {name: move(layer) for name, layer in self.layers.items()}
        return replace(self, values=move(self.values), **layers)


@dataclass(frozen=True)
class Score:
    """How well one number of classes fits: a row of plic.csv. None does not apply."""

    k: int
    phi: float | None = None
    log_pl: float | None = None
    plic: float | None = None
    mmic: float | None = None
    posterior: float | None = None
    n: int | None = None
    d: int | None = None
    status: Status = "ok"
    chosen: bool = False


@dataclass(frozen=True)
class ClassSummary:
    """The pixels that carry one label, in the input's units, with a value for each channel.

    A class of a shared model that is absent from this image has no pixels and empty tuples.
    """

    label: int
    mean: tuple[float, ...]
    sd: tuple[float, ...]
    pixels: int
    fraction: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    """An image's labels, and the evidence for them."""

    labels: Array
    """1 to k by rising mean, and 0 where the image is invalid; uint8, or uint16 past 255.

    Marks, means, priors and a model set their own numbers.
    Of an image that is taken in parts, this and the other arrays only give windows.
    """
    k: int
    phi: float | None
    classes: tuple[ClassSummary, ...]
    table: tuple[Score, ...]
    neighbours: int
    """The size of the neighbourhood that phi refers to."""
    notes: tuple[str, ...] = ()
    """What deserves a look, such as K having reached kmax."""
    probabilities: Array | None = None
    """Shape (k, *spatial), float32, when asked for."""
    roi: Array | None = None
    """Booleans of the labels' shape, when asked for."""
    shading_range: float | None = None
    """How much shading was removed: its range in the image's units, at the mean level."""
    gain: float | None = None
    """How much brighter the image is than those that the classes were fitted to."""
    sampled_k: dict[int, float] = field(default_factory=dict)
    """For the Dirichlet-process methods: the share of sweeps spent at each K."""
    steering: str = ""
    """Which of marks, means and priors chose the classes and their labels, if any did."""
    names: dict[int, str] = field(default_factory=dict)
    """By label, for the classes that have one."""
    fractions: Array | None = None
    """Each class's share of each pixel, shaped as `probabilities`, when asked for."""
    corrected: Array | None = None
    """Shape (channels, *spatial), float32: the image without shading and gain, when asked for.

    `plic_cli.segment` gives it the axes of its array.
    """
    shading: Array | None = None
    """With `corrected`: the field that was removed, of the labels' shape."""
    shading_kind: str = ""
    """Whether that field is a "factor" or an "addend"."""
    partial_pixels: tuple[float, ...] = ()
    """With `fractions`: their sum for each class."""

    @property
    def highest_label(self) -> int:
        """Above k where marks leave numbers out. Planes are in the order of `classes`."""
        return max(self.k, *(each.label for each in self.classes), 0)
