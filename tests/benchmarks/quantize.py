"""`plic quantize` beside Pillow's quantizers at the same K: PSNR, file size and time."""

import io
import time

import numpy as np
from PIL import Image as Picture

from plic_cli.formats.output.palette import palette_file
from plic_cli.quantize.levels import choose_levels
from plic_cli.settings import Levels
from plic_cli.types import Image
from tests.benchmarks.timing import DATA

PILLOW = {
    "median cut": {},
    "median cut and k-means": {"kmeans": 100},
    "octree": {"method": Picture.Quantize.FASTOCTREE},
}


def ours(values, k=None):
    image = Image(values)
    return palette_file(image, choose_levels(image, Levels(k=k)))[1]


def pillow(values, k, options):
    file = io.BytesIO()
    Picture.fromarray(values).quantize(k, dither=Picture.Dither.NONE, **options).save(file, "PNG")
    return file.getvalue()


def measure(quantize, values, *arguments):
    """K, PSNR, bytes and seconds. All but the time come from the PNG that was written."""
    start = time.perf_counter()
    content = quantize(values, *arguments)
    seconds = time.perf_counter() - start
    picture = Picture.open(io.BytesIO(content))
    error = np.mean((np.array(picture.convert("RGB"), float) - values) ** 2)
    return len(picture.getcolors()), 10 * np.log10(255**2 / error), len(content), seconds


def run(quick: bool) -> None:
    paths = sorted(DATA.glob("photos/*.jpg")) if DATA else []
    if not paths:
        print("Skipped: quantizing needs photographs in $PLIC_BENCH_DATA/photos.")
        return
    print("| Photograph | K | Quantizer | PSNR, dB | PNG, kB | Time over plic's |")
    print("|---|---|---|---|---|---|")
    for path in paths[:1] if quick else paths:
        values = np.array(Picture.open(path).convert("RGB"))
        ours(values[:64, :64].copy())  # loads the kernels
        results = {"plic": measure(ours, values)}
        k, *_, our_seconds = results["plic"]
        results["plic, K given"] = measure(ours, values, k)
        results |= {f"Pillow, {name}": measure(pillow, values, k, o) for name, o in PILLOW.items()}
        for name, (_, psnr, size, seconds) in results.items():
            cells = f"{psnr:.2f} | {size / 1000:.1f} | {seconds / our_seconds:.2f}"
            print(f"| {path.stem} | {k} | {name} | {cells} |")
