"""Make the manual's pictures from the sample images: python -m tests.report.screenshot"""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.report.browser import offline_browser

ROOT = Path(__file__).parents[2]
SIZE = 1440, 1030


def main():
    with tempfile.TemporaryDirectory() as out, offline_browser(*SIZE) as browser:
        segment = [sys.executable, "-m", "plic_cli", "segment", "--root", ".", "-o", out]
        for more in ("sample_images", "sample_images/chest_ct.tif --roi lung --report"):
            subprocess.run(segment + more.split(), cwd=ROOT, check=True)
        page = browser.new_page()
        page.goto(Path(out, "report", "index.html").as_uri())
        with page.expect_event("load"):
            page.get_by_text("chest_ct.tif").click()
        save(page.screenshot(), "report.png")
        page.set_viewport_size({"width": 1440, "height": 620})
        page.keyboard.press("3")
        rename = (
            "(line, out) => line.firstChild.data = line.firstChild.data.replace(out, 'results')"
        )
        page.locator("#command code").evaluate(rename, out)
        save(page.screenshot(), "disagree.png")


def save(content, name):
    """A palette keeps the file small."""
    shot = Image.open(io.BytesIO(content)).convert("RGB")
    shot = shot.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)
    shot.save(ROOT / "docs" / name, optimize=True)


if __name__ == "__main__":
    main()
