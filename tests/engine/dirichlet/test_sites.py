from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from skimage.draw import circle_perimeter, line

from plic_cli.engine.dirichlet import sites, textons
from plic_cli.engine.dirichlet.coding import code_values
from plic_cli.engine.dirichlet.sites import Coding, Sites, extend
from plic_cli.engine.scaling import Scaling
from plic_cli.errors import ImageError
from plic_cli.types import Image


def matrix(graph):
    return sparse.csr_array((graph.weights, graph.targets, graph.starts), [len(graph[0]) - 1] * 2)


@pytest.mark.parametrize(
    ("shape", "mesh", "radius"),
    [
        ((9, 12), (2, 2), (2, 2)),
        ((7, 8), (3, 1), (1, 0)),
        ((1, 5), (2, 2), (3, 3)),
        ((2, 7, 6), (1, 2, 4), (3, 1, 2)),
    ],
)
def test_histograms_count_the_valid_pixels_of_a_mirrored_window(shape, mesh, radius):
    rng = np.random.default_rng(0)
    valid = rng.random(shape) < 0.6
    codings = [
        Coding(np.where(valid, rng.integers(bins, size=shape), bins).astype(np.uint8), bins)
        for bins in (3, 5)
    ]
    expected = []
    for corner in product(*map(range, [0] * 3, shape, mesh)):
        if valid[tuple(map(slice, corner, np.add(corner, mesh)))].any():
            centre = np.minimum(corner + (np.array(mesh) - 1) // 2, np.array(shape) - 1)
            window = tuple(map(slice, centre, centre + 2 * np.array(radius) + 1))
            padded = [np.pad(c.codes, [(r, r) for r in radius], "symmetric") for c in codings]
            pairs = zip(padded, codings, strict=True)
            expected.append([np.sum(p[window] == b) for p, c in pairs for b in range(c.bins)])
    assert Sites.cover(valid, mesh).histograms(codings, radius).tolist() == expected


@pytest.mark.parametrize("shape", [(6, 7), (3, 4, 5)])
def test_links_weigh_the_jumps_around_a_mask(shape):
    valid = np.random.default_rng(1).random(shape) < 0.7
    places = np.argwhere(valid)
    adjacent = np.abs(places[:, None] - places).sum(-1) == 1
    graph = Sites.cover(valid, (1,) * len(shape)).links()
    assert np.array_equal(matrix(graph).toarray(), adjacent)
    jumps = shortest_path(sparse.csr_array(adjacent))
    expected = np.select([jumps == 1, jumps == 2, jumps == 3], [1, 0.5, 0.25])
    assert np.array_equal(matrix(extend(graph, [1, 0.5, 0.25])).toarray(), expected)


@pytest.mark.parametrize("mesh", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("edge", "inside", "outside"),
    [
        (line(0, 12, 23, 12), (9, 0), (9, 23)),
        (line(0, 13, 23, 13), (9, 0), (9, 23)),
        (line(0, 0, 23, 23), (23, 0), (0, 23)),
        (line(23, 0, 0, 23), (0, 0), (23, 23)),
        (circle_perimeter(12, 12, 7), (12, 12), (0, 0)),
    ],
)
def test_no_link_crosses_a_thin_edge(mesh, edge, inside, outside):
    edges = np.zeros((24, 24), bool)
    edges[edge] = True
    grid = Sites.cover(np.ones_like(edges), (mesh, mesh))
    piece = grid.on_pixels(connected_components(matrix(extend(grid.links(edges), [1, 1])))[1])
    assert piece[inside] != piece[outside]
    assert np.isin(piece, [piece[inside], piece[outside]]).mean() > 0.8


def test_sizes_past_the_limits_are_refused(monkeypatch):
    grid = Sites.cover(np.ones((9, 9, 9), bool), (2, 2, 2))
    with pytest.raises(ImageError, match="lower --radius"):
        grid.histograms([], (20, 20, 20))
    monkeypatch.setattr(sites, "MOST_LINKS", 2000)
    with pytest.raises(ImageError, match="lower --link-distance"):
        extend(grid.links(), [1] * 4)


def coded(values, margin):
    image = Image(values[..., None])
    return code_values(image, Scaling.of(image), 8, np.random.default_rng(0), margin).codes


def test_published_bins_divide_the_whole_range_equally():
    values = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert np.array_equal(coded(values, None), values // 32)


def test_a_hot_pixel_does_not_stretch_the_default_bins():
    values = np.random.default_rng(0).random((40, 40))
    values[0, 0] = 1e9
    assert set(coded(values, 0.5).ravel()) >= {2, 3, 4, 5, 7}


@pytest.mark.parametrize("shape", [(70, 20), (40, 9, 8)])
def test_blocks_leave_no_seams_in_pattern_energies(monkeypatch, shape):
    grey = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    grey[5:9, :3] = np.nan
    [(_, whole)] = textons._energies(grey, 4, 1)
    monkeypatch.setattr(textons, "BLOCK", 300)
    pieced = np.full((len(whole), *shape), np.nan)
    for box, energies in textons._energies(grey, 4, 1):
        assert grey[box].size < 400
        pieced[:, *box][:, ~np.isnan(grey[box])] = energies
    assert np.allclose(pieced[:, ~np.isnan(grey)], whole, atol=1e-6)


def test_a_coarse_sample_does_not_miss_a_thin_mask():
    grey = np.full((9, 20), np.nan, np.float32)
    grey[4] = np.arange(20)
    [(_, energies)] = textons._energies(grey, 1, 3)
    assert energies.shape == (8, 7)
