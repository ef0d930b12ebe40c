"""As many grey levels or colours as an image needs, by PLIC. Shading counts as information."""

import math

import numpy as np

from plic_cli.engine.lattice import USUAL_NEIGHBOURS, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.methods import scoring
from plic_cli.methods.inputs import LEAST_PIXELS, checked, restore_shape, tidied
from plic_cli.methods.summary import described, summarise
from plic_cli.model.channels import mixed_scaling
from plic_cli.model.large_image import valid_pixels
from plic_cli.model.survey import Survey
from plic_cli.quantize.palettes import Palettes
from plic_cli.settings import Levels
from plic_cli.types import Array, Image, Score, Segmentation

LADDER_RATIO = math.sqrt(2)
"""The ratio of each K on the ladder to the one before."""
DIP = 0.05
"""The search ends once PLIC is this much per pixel below its best. Cutting plain noise in two costs
about 0.1, while on the way up to many evenly spaced levels PLIC wavers by about 0.02."""
ELBOW = 0.7
"""A K is an elbow when its error falls to this share of what a smooth histogram would give."""
TIGHT = 0.2
"""If every value is this near a level, as a share of the least gap between levels, the values may
be those levels with slight noise."""
WHITE_NOISE = 4
"""Standard errors within which the correlation of neighbours' residuals counts as none."""


def ladder(kmax: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 11, 16, 23, 32 and so on, ending at kmax."""
    rungs = {round(LADDER_RATIO**step) for step in range(math.ceil(math.log(kmax, LADDER_RATIO)))}
    return sorted(rungs | {kmax})


def choose_levels(image: Image, levels: Levels) -> Segmentation:
    """Label each pixel by its nearest level. There are `k`, or as many up to kmax as PLIC asks."""
    k, kmax, shape, image = levels.k, levels.kmax, image.shape, checked(image)
    palettes = Palettes(image, k or kmax)
    sizes = len(palettes.errors)  # there is a palette of every size from 1 to this
    most = min(k or kmax, sizes)
    neighbours = USUAL_NEIGHBOURS[len(image.shape)]
    table: tuple[Score, ...] = (Score(1, chosen=True),)
    if sizes > 1:
        scores = _PaletteScores(image, palettes, neighbours)
        if k:
            best = most
        elif sizes > most:
            best = _search(scores, most)
        else:
            best = _among_few_values(scores, most)
        # Below an image's number of separate levels, PLIC has peaks that mean nothing.
        if best < most < sizes and _exceeds_cap(scores, best, most):
            best = most
        scores.plic(best)  # the table needs this row, also where no search asked for it
        table = scoring.conclude([scores.by_k[k] for k in sorted(scores.by_k) if k <= most], best)
    chosen = next(row for row in table if row.chosen)
    capped = not k and chosen.k == kmax < sizes
    notes = (f"the cap decided: K reached --kmax {kmax}",) if capped else ()
    labels = palettes.labels(image, chosen.k)
    result = described(
        image, labels, chosen.k, neighbours, phi=chosen.phi, table=table, notes=notes
    )
    return restore_shape(result, shape)


def one_level(image: Image) -> Segmentation | None:
    """For an image with too few valid pixels to score: one level, or none if it has none."""
    tidy = tidied(image)
    if (count := valid_pixels(tidy)) >= LEAST_PIXELS:
        return None
    labels = np.ones(tidy.shape, np.uint8) if tidy.valid is None else tidy.valid.astype(np.uint8)
    classes = summarise(tidy, labels, 1) if count else ()
    result = Segmentation(labels, len(classes), None, classes, (), USUAL_NEIGHBOURS[labels.ndim])
    return restore_shape(result, image.shape)


class _PaletteScores:
    """PLIC for the palette of each size, evaluated when first asked for, on a sample of tiles."""

    def __init__(self, image: Image, palettes: Palettes, neighbours: int) -> None:
        sample = Survey.of(image, scoring.SCORED_PIXELS).image
        self.sample, self.palettes = sample, palettes
        self.observed = Observed.of(
            sample, mixed_scaling(image), Lattice(sample.shape, sample.spacing, neighbours)
        )
        self.by_k: dict[int, Score] = {}

    def plic(self, k: int) -> float:
        if k not in self.by_k:
            observed, labels = self.observed, self._labels(k)
            phi = observed.phi(labels, k, observed.valid)
            gaussians = observed.gaussians(labels, k)
            self.by_k[k] = scoring.score(observed, labels, observed.valid, gaussians, phi)
        plic = self.by_k[k].plic
        assert plic is not None
        return plic

    def leaves_only_noise(self, k: int) -> bool:
        """Whether the residuals of k levels are uncorrelated between neighbours along each axis.

        Over n pixels of white noise, that correlation has a standard error of 1 / sqrt(n).
        """
        observed, labels = self.observed, self._labels(k)
        means = observed.gaussians(labels, k).means.astype(np.float32)
        for plane, levels in zip(observed.values, means.T, strict=True):
            residuals = plane - np.insert(levels, 0, 0)[labels]
            limit = WHITE_NOISE * (residuals @ residuals) / math.sqrt(observed.count)
            if any(
                residuals[step:] @ residuals[:-step] > limit for step in observed.lattice.strides
            ):
                return False
        return True

    def _labels(self, k: int) -> Array:
        return self.observed.lattice.flatten(self.palettes.labels(self.sample, k), np.uint16)


def _among_few_values(scores: _PaletteScores, values: int) -> int:
    """Keep all of an image's few values, unless they cluster tightly and PLIC prefers that."""
    tight = [k for k in range(2, values) if scores.palettes.relative_radius(k) < TIGHT]
    return max([values, *tight], key=scores.plic)


def _search(scores: _PaletteScores, most: int) -> int:
    """Climb the ladder to PLIC's first clear peak, then step to the best K beside it."""
    rungs = ladder(most)
    if elbow := max(_elbows(scores.palettes.errors, most, len(scores.observed.values)), default=0):
        # Noise that the detector clips is not normal, and PLIC would spend levels on its shape.
        if scores.leaves_only_noise(elbow):
            most = elbow
        rungs = sorted({elbow, *(k for k in rungs if k <= most)})
    best = 1
    for k in rungs:
        if scores.plic(k) >= scores.plic(best):
            best = k
        elif scores.plic(k) < scores.plic(best) - DIP * scores.observed.count:
            break
    while best < most and (rival := max(best, best + 1, best - 1 or 1, key=scores.plic)) != best:
        best = rival
    return best


def _exceeds_cap(scores: _PaletteScores, best: int, most: int) -> bool:
    """Whether PLIC prefers separate levels that are more than the cap allows."""
    errors = scores.palettes.errors
    last = max(_elbows(errors, len(errors), len(scores.observed.values)), default=0)
    return last > most and scores.plic(last) > scores.plic(best)


def _elbows(errors: dict[int, float], most: int, channels: int) -> list[int]:
    """The K at which the error drops sharply: separate levels, which a ladder may step over.

    Over a smooth histogram the error falls as K to the power of -2 / channels.
    """
    smooth = {k: errors[k - 1] * (1 - 1 / k) ** (2 / channels) for k in range(2, most + 1)}
    return [k for k, error in smooth.items() if errors[k] < ELBOW * error]


def psnr(image: Image, result: Segmentation) -> float:
    """The peak signal-to-noise ratio in dB of the image redrawn in its class means.

    For 8-bit values the peak is 255 and the means are rounded. Otherwise it is the values' range.
    """
    means = np.array([each.mean for each in result.classes])
    squares = np.array([each.sd for each in result.classes]) ** 2
    if image.values.dtype == np.uint8:
        peak, squares = 255.0, squares + (means - np.rint(means)) ** 2
    else:
        inside = {"where": result.labels[..., None] > 0, "initial": means[0, 0]}
        peak = float(image.values.max(**inside)) - float(image.values.min(**inside))
    error = np.array([each.fraction for each in result.classes]) @ squares.mean(axis=1)
    return 10 * math.log10(peak**2 / error) if error else math.inf
