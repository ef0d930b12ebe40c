"""Bring any image's values to one scale, so that results do not depend on its units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from plic_cli.types import Array, Image

_SAMPLE = 1 << 17  # pixels that suffice to see a channel's range and levels
_FINEST_STEP = 2.0**-16  # of the range: what stands in for the levels of continuous data
_FARTHEST = 1e4  # ranges from the centre; clipping there keeps squares finite in float32


@dataclass(frozen=True, eq=False)
class Scaling:
    """An affine map from an image's channels to the planes that are fitted."""

    channels: Array
    """The channels that are neither constant nor a copy of another."""
    centre: Array
    span: Array
    step: Array
    """The spacing of each plane's levels."""
    basis: Array | None = None
    """Shape (planes, channels): mixes many channels down to fewer planes."""

    @classmethod
    def of(cls, image: Image) -> Self:
        sample = spread_sample(image)
        channels: list[int] = []
        centres, spans, steps = [], [], []
        for c in range(image.channels):
            levels = _levels(sample[:, c])
            if len(levels) == 1:  # the sample may have missed a few pixels
                levels = _levels(_valid_values(image, c))
            if len(levels) == 1 or any(_is_copy(image, sample, c, d) for d in channels):
                continue
            # Quantiles of the levels, not of the pixels: padding counts once, however wide it is.
            tail = max(len(levels) // 20, int(len(levels) >= 4))
            span = levels[-1 - tail] - levels[tail]
            channels.append(c)
            centres.append(levels[len(levels) // 2])
            spans.append(span)
            # Two levels say nothing of rounding: their gap is the whole signal.
            step = np.diff(levels).min() / span if len(levels) > 2 else 0
            steps.append(max(step, _FINEST_STEP))
        return cls(np.array(channels, int), np.array(centres), np.array(spans), np.array(steps))

    @property
    def planes(self) -> int:
        return len(self.step)

    @cached_property
    def log_gain(self) -> float:
        """Add this to a log density of the planes to have one in the image's units."""
        if self.basis is None:
            return -float(np.log(self.span).sum())
        return -float(np.log(np.linalg.svd(np.linalg.pinv(self.basis / self.span))[1]).sum())

    @cached_property
    def brightness(self) -> tuple[Array, float]:
        """The mean over the channels, as weights on the planes and an origin."""
        unmixed = np.eye(self.planes) if self.basis is None else np.linalg.pinv(self.basis)
        return self.span @ unmixed / len(self.span), float(self.centre.mean())

    def exact(self) -> "Scaling":
        """Return the scaling for an image whose levels are classes, not rounded measurements."""
        return replace(self, step=np.full_like(self.step, _FINEST_STEP))

    def mixed(self, basis: Array) -> "Scaling":
        return replace(self, basis=basis, step=np.sqrt(basis**2 @ self.step**2))

    def apply(self, values: Array) -> Array:
        """Map (..., channels) to (planes, ...), in as much precision as they have."""
        exact = np.result_type(values.dtype, np.float32)
        planes = np.empty((len(self.channels), *values.shape[:-1]), exact)
        with np.errstate(invalid="ignore", over="ignore"):  # invalid pixels may hold anything
            for plane, c, centre, span in zip(
                planes,
                self.channels,
                self.centre.astype(exact),
                self.span.astype(exact),
                strict=True,
            ):
                np.subtract(values[..., c], centre, out=plane)
                plane /= span
            np.clip(planes, -_FARTHEST, _FARTHEST, out=planes)
            return (
                planes if self.basis is None else np.tensordot(self.basis.astype(exact), planes, 1)
            )


def spread_sample(image: Image, size: int = _SAMPLE) -> Array:
    """Return about `size` valid pixels from all over the image, as (pixels, channels)."""
    pixels = image.values.reshape(-1, image.channels)
    count = len(pixels) if image.valid is None else int(np.count_nonzero(image.valid))
    stride = count // size | 1  # an odd stride seldom keeps to the same columns
    if image.valid is None:
        return pixels[::stride]
    sample = pixels[::stride].compress(image.valid.ravel()[::stride], axis=0)
    return np.asarray(sample if len(sample) >= count // stride // 2 else image.values[image.valid])


def _levels(values: Array) -> Array:
    """Return the distinct values, rising. For small integers, counting is faster than sorting."""
    if values.dtype.kind in "iu" and values.itemsize <= 2:
        least = int(values.min())
        return np.flatnonzero(np.bincount(values.ravel().astype(np.intp) - least)) + float(least)
    return np.unique(values).astype(float)


def _valid_values(image: Image, channel: int) -> Array:
    plane = image.values[..., channel]
    return plane if image.valid is None else plane[image.valid]


def _is_copy(image: Image, sample: Array, c: int, d: int) -> bool:
    return (
        sample[len(sample) // 2, c] == sample[len(sample) // 2, d]
        and np.array_equal(sample[:, c], sample[:, d])
        and np.array_equal(_valid_values(image, c), _valid_values(image, d))
    )
