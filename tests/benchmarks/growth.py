"""Time for each pixel as images grow, and what a second core adds."""

from functools import partial

import numpy as np

from plic_cli import segment
from tests import scenes
from tests.benchmarks.timing import header, one_core, row, timed

SHAPES = (1000, 1000), (3000, 3000), (10_000, 10_000), (20_000, 20_000), (400, 512, 512)


def run(quick: bool) -> None:
    header("Image, K chosen", "ns a pixel", "Against 1 megapixel", "Speed with two threads")
    first = None
    for shape in SHAPES[: 2 if quick else None]:
        image = _tiled(shape)
        one, two = np.transpose([_seconds(image) for _ in range(7)])
        each = np.median(one) / image.size
        first = first or each
        name = " x ".join(map(str, shape))
        row(name, f"{each * 1e9:.0f}", f"{each / first:.2f}", f"{np.median(one / two):.2f}")


def _seconds(image):
    """With one thread and at once with two, since a machine's speed drifts."""
    with one_core():
        one = timed(partial(segment, image), 1)[0]
    return one, timed(partial(segment, image, threads=2), 1)[0]


def _tiled(shape):
    rng = np.random.default_rng(13)
    part = (1000, 1000) if len(shape) == 2 else (100, 128, 128)
    truth = scenes.clouds(part, 4, rng, 6)
    image = np.rint(500 + 10 * scenes.normal(truth, rng, 2)).astype(np.int16)
    return np.tile(image, np.array(shape) // part)
