"""Drawn scenes that look like what instruments record: blurred, noisy, and with known classes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from plic_cli.simulate.scene import Scene, rounded
from plic_cli.types import Array


class _Canvas:
    """A label map to paint on, with x rightwards and y downwards from -1 to 1."""

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.truth = np.ones(shape, np.uint8)
        self.y, self.x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")

    def smooth_noise(self, size: float) -> Array:
        """Smooth noise of unit deviation, with features about `size` across."""
        white = self.rng.normal(size=self.truth.shape)
        smooth = ndimage.gaussian_filter(white, np.multiply(self.truth.shape, size / 4))
        return np.asarray((smooth - smooth.mean()) / smooth.std())

    def warp(self, size: float, amount: float) -> None:
        """Distort the coordinates smoothly, so that shapes painted from now on are irregular."""
        self.x = self.x + amount * self.smooth_noise(size)
        self.y = self.y + amount * self.smooth_noise(size)

    def oval(self, x: float, y: float, wide: float, high: float, power: float = 2) -> Array:
        """The inside of an ellipse, which a higher power makes boxier."""
        return np.asarray(abs((self.x - x) / wide) ** power + abs((self.y - y) / high) ** power < 1)

    def paint(self, label: int, where: Array) -> None:
        self.truth[where] = label

    def observe(self, means: ArrayLike, noise: ArrayLike, blur: float) -> Array:
        """Each class at its mean, blurred by so many pixels, plus noise of its own deviation."""
        clean = np.asarray(means, float)[self.truth - 1]
        spread = np.asarray(noise, float)[self.truth - 1]
        if clean.ndim > spread.ndim:
            spread = spread[..., None]
        return self.rng.normal(ndimage.gaussian_filter(clean, blur, axes=(0, 1)), spread)


def lung_pet(shape: tuple[int, ...] = (128, 128), seed: int = 0) -> Scene:
    """Constant corners, a disc of background, and a lung's rim and core around a void."""
    canvas = _Canvas(shape, seed)
    view = canvas.oval(0, 0, 1, 1)
    canvas.paint(2, view)
    canvas.warp(0.3, 0.018)
    for label, inset in ((3, 0.0), (4, 0.13)):
        for side in (-1, 1):
            canvas.paint(label, canvas.oval(0.27 * side, 0.02, 0.36 - inset, 0.56 - inset))
        canvas.paint(label, canvas.oval(0, 0.22, 0.5 - inset, 0.3 - inset))
    canvas.paint(3, canvas.oval(0, -0.04, 0.14, 0.17))
    canvas.paint(2, canvas.oval(0, -0.04, 0.07, 0.09))
    # The corners are filled in after the reconstruction, so nothing of them is blurred inwards.
    values = canvas.observe((45, 45, 115, 190), (0, 9, 14, 17), blur=0.6)
    return Scene(rounded(values * view, np.uint8), canvas.truth)


def chest_ct(shape: tuple[int, ...] = (256, 256), seed: int = 0) -> Scene:
    """Air, lung, fat, soft tissue and bone, in Hounsfield units."""
    air, lung, fat, tissue, bone = range(1, 6)
    canvas = _Canvas(shape, seed)
    table = canvas.y + 0.17 * canvas.x**2
    canvas.paint(bone, (abs(table - 0.76) < 0.014) & (abs(canvas.x) < 0.88))
    canvas.warp(0.45, 0.008)
    canvas.paint(fat, canvas.oval(0, 0.02, 0.93, 0.66, 2.5))
    canvas.paint(tissue, canvas.oval(0, 0.03, 0.84, 0.585, 2.4))

    chest = canvas.oval(-0.35, 0.03, 0.35, 0.44, 2.2) | canvas.oval(0.35, 0.03, 0.35, 0.44, 2.2)
    heart = canvas.oval(0.09, -0.17, 0.29, 0.24)
    middle = canvas.oval(0, 0.03, 0.11, 0.5) | canvas.oval(0, 0.34, 0.15, 0.19)
    aorta = canvas.oval(0.14, 0.17, 0.075, 0.075)
    lungs = chest & ~(heart | middle | aorta)
    canvas.paint(lung, lungs)
    for side in (-1, 1):
        canvas.paint(tissue, lungs & _vessels(canvas, side))
        canvas.paint(air, canvas.oval(0.05 * side - 0.01, 0.11, 0.03, 0.026))

    cage = canvas.oval(0, 0.03, 0.79, 0.54, 2.7) & ~canvas.oval(0, 0.03, 0.745, 0.495, 2.7)
    turn = np.arctan2(abs(canvas.x), 1.4 * (0.03 - canvas.y))
    canvas.paint(bone, cage & (np.sin(13 * turn) > 0.15) & (abs(canvas.x) > 0.2))
    sternum, vertebra = canvas.oval(0, -0.485, 0.09, 0.033), canvas.oval(0, 0.32, 0.1, 0.095)
    arch = canvas.oval(0, 0.465, 0.16, 0.028) | canvas.oval(0, 0.48, 0.03, 0.1)
    canvas.paint(bone, sternum | vertebra | arch | canvas.oval(0, 0.44, 0.07, 0.06))
    canvas.paint(tissue, canvas.oval(0, 0.435, 0.036, 0.033))
    values = canvas.observe((-1000, -800, -110, 50, 480), (14, 35, 22, 22, 70), blur=0.5)
    return Scene(rounded(values, np.int16), canvas.truth)


def _vessels(canvas: _Canvas, side: int) -> Array:
    """Vessels that fan out from one hilum and taper, and others cut across."""
    x, y = side * canvas.x - 0.1, canvas.y - 0.08
    radius, angle = np.hypot(x, y), np.arctan2(y, x) + 0.05 * canvas.smooth_noise(0.25)
    vessels = np.zeros(x.shape, bool)
    for heading in np.linspace(-0.9, 0.9, 4) + canvas.rng.normal(0, 0.12, 4):
        length = canvas.rng.uniform(0.25, 0.42)
        vessels |= radius * abs(angle - heading) < 0.026 * (1 - radius / length)
    for across, down, size in canvas.rng.uniform((0.2, -0.35, 0.007), (0.65, 0.4, 0.016), (14, 3)):
        vessels |= canvas.oval(side * across, down, size, size)
    return vessels


def coast(shape: tuple[int, ...] = (256, 256), seed: int = 0) -> Scene:
    """Sea, forest, clearings and a bright beach, seen from above."""
    sea, forest, clearing, beach = range(1, 5)
    canvas = _Canvas(shape, seed)
    height = canvas.x + 0.35 * canvas.y + 0.15
    for size in (0.7, 0.25, 0.09, 0.035):
        height += 0.27 * size * canvas.smooth_noise(size)
    sand = 0.11 + 0.035 * canvas.smooth_noise(0.5)
    cleared = canvas.smooth_noise(0.25) + 0.3 * canvas.smooth_noise(0.06) > 0.65
    canvas.paint(beach, height > 0)
    canvas.paint(forest, height > sand)
    canvas.paint(clearing, (height > sand) & cleared)
    river = abs(canvas.y + 0.2 + 0.13 * np.sin(6 * canvas.x) + 0.015 * canvas.smooth_noise(0.2))
    canvas.paint(sea, river < 0.028 - 0.016 * canvas.x)
    values = canvas.observe((35, 90, 145, 215), (4, 15, 13, 11), blur=0.4)
    return Scene(rounded(values, np.uint8), canvas.truth)


def colour_fields(shape: tuple[int, ...] = (192, 192), seed: int = 0) -> Scene:
    """Farmland in colour: a lake, and plots of wood, bare soil, pasture and wheat."""
    colours = ((28, 66, 112), (52, 112, 56), (156, 100, 66), (132, 178, 88), (226, 198, 112))
    canvas = _Canvas(shape, seed)
    canvas.warp(0.8, 0.025)
    along, across = canvas.x + 0.3 * canvas.y + 2, canvas.y - 0.3 * canvas.x + 2
    strip = (across / 0.38).astype(int)
    width, shift = canvas.rng.uniform(0.28, 0.55, (2, strip.max() + 1))
    plot = ((along + shift[strip]) / width[strip]).astype(int)
    # Steps of one to three through the four crops, so that no plot repeats the one before it.
    crops = canvas.rng.integers(1, 4, (strip.max() + 1, plot.max() + 1)).cumsum(axis=1) % 4
    canvas.truth[:] = 2 + crops[strip, plot]
    canvas.warp(0.3, 0.04)
    canvas.paint(2, canvas.oval(-0.25, 0.25, 0.52, 0.38))
    canvas.paint(1, canvas.oval(-0.28, 0.26, 0.4, 0.27))
    values = canvas.observe(colours, (7, 16, 14, 14, 14), blur=0.4)
    return Scene(rounded(values, np.uint8), canvas.truth)
