"""Scenes to report on, and a reader for the pages that needs no browser."""

import base64
import html
import io
import json
import re
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from plic_cli.batch.fingerprints import key_of


def corner(shape=(40, 56), seed=0):
    """Labels that no flip or turn leaves alike, and an image of them."""
    truth = np.ones(shape, np.uint8)
    truth[tuple(slice(1, size // 2) for size in shape)] = 2
    noise = np.random.default_rng(seed).normal(0, 4, shape)
    return truth, (120 * (truth - 1) + 60 + noise).astype(np.uint8)


def save_scene(path, seed=0, shape=(40, 56)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(corner(shape, seed)[1]).save(path, "PNG")


def page_path(name, out="out"):
    return Path(out, "report", "plic-pages", f"{key_of(name)}.html")


def text_of(name):
    return html.unescape(page_path(name).read_text("utf-8"))


def slices_of(name):
    found = re.search(
        r'<script id="slices"[^>]*>(.*?)</script>', page_path(name).read_text("utf-8")
    )
    return json.loads(found[1]) if found else [{}]


def others_of(name):
    """By K, the labels that the page offers for its first slice."""
    return {int(k): _decoded(url) for k, url in slices_of(name)[0]["others"].items()}


def layers_of(name):
    """By layer, the page's slices as one array."""
    slices = slices_of(name)
    return {
        layer: np.stack([_decoded(one[layer]) for one in slices])
        for layer in slices[0]
        if layer not in ("index", "others")
    }


def listed(out="out"):
    text = Path(out, "report", "plic-pages", "images.js").read_text()
    return json.loads(text[text.index("[") : text.rindex("]") + 1])


def _decoded(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def save_bands(path, levels=(40, 70, 150, 220), shape=(40, 48)):
    """Upright bands of these levels. Returns their truth, from 1."""
    truth = np.broadcast_to(np.arange(shape[-1]) * len(levels) // shape[-1], shape)
    values = np.take(levels, truth) + np.random.default_rng(0).normal(0, 4, shape)
    tifffile.imwrite(path, values.astype(np.uint8), metadata={"axes": "ZYX"[-len(shape) :]})
    return truth + 1
