"""Draw docs/marks.png from a sample image: `python -m tests.report.marks_picture`."""

import numpy as np
from PIL import Image, ImageDraw

from plic_cli import segment
from plic_cli.formats.output.colours import label_colours

STROKES = [
    (1, (30, 60, 70, 130)),
    (2, (74, 238, 80, 218)),
    (3, (108, 222, 150, 172)),
    (3, (160, 238, 196, 174)),
]

grey = np.asarray(Image.open("sample_images/coast.png"))
layer = Image.new("L", grey.shape[::-1])
for label, line in STROKES:
    ImageDraw.Draw(layer).line(line, label, 5)
marks, colours = np.asarray(layer), label_colours(8)
painted = np.where(marks[..., None] > 0, colours[marks], grey[..., None])
gap = np.full((len(grey), 8, 3), 255, np.uint8)
untaught, taught = (colours[segment(grey, **given).labels] for given in ({}, {"marks": marks}))
Image.fromarray(np.hstack([untaught, gap, painted, gap, taught])).save("docs/marks.png")
