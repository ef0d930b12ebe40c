import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.report.helpers import layers_of, page_path, text_of

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")


def save_field(name, count, seed):
    truth = np.zeros((24, 128), bool)
    for n in range(count):
        truth[8:16, 4 + 12 * n : 12 + 12 * n] = True
    values = np.random.default_rng(seed).normal(60 + 120 * truth, 5).astype(np.uint8)
    Path("plate").mkdir(exist_ok=True)
    Image.fromarray(values).save(f"plate/{name}.png")
    return truth


def test_measures_join_an_existing_report_and_leave_it_when_they_are_stale(plic):
    for seed in range(10):
        save_field(seed, 2 + seed % 2, seed)
    truth = save_field("<odd>", 10, 0)
    segment = ("segment", "plate", "--k", 2, "-o", "out", "--roi")
    plic(*segment, "bright", "--report")
    plic("measure", "out", "--objects", "--above", 100)
    (outlines,) = layers_of("plate/<odd>.png")["objects"]
    assert np.array_equal(outlines > 0, truth)
    assert re.search(r"<td>roi</td>\s*<td>640</td>\s*<td>10</td>", text_of("plate/<odd>.png"))
    index = Path("out/report/index.html").read_text("utf-8")
    assert all(f"Region: {title}" in index for title in ("objects", "mean", "share above 100"))
    links = {*re.findall(r'<li><a href="plic-pages/(\w+\.html)">(.*?)</a>', index)}
    assert links == {(page_path("plate/<odd>.png").name, "plate/&lt;odd&gt;.png")}

    plic(*segment, "dark")
    assert "measure-table" not in text_of("plate/<odd>.png")
    assert "objects" not in layers_of("plate/<odd>.png")
    assert "spread" not in Path("out/report/index.html").read_text("utf-8")
