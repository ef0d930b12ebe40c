from unittest.mock import patch

import numpy as np
from skimage.measure import label

from plic_cli.engine.dirichlet.sites import Coding
from plic_cli.methods.dirichlet import region_finish
from plic_cli.methods.dirichlet.region_finish import cut_into_regions, merge_touching


def connected(regions):
    return label(regions, connectivity=1).max() == len(np.unique(regions[regions > 0]))


def test_regions_are_connected_and_cover_the_valid_pixels():
    labels = np.random.default_rng(0).choice(4, (6, 20, 20), p=[0.5, 0.3, 0.1, 0.1])
    regions = cut_into_regions(labels, None)
    assert connected(regions)
    assert np.array_equal(regions > 0, labels > 0)


def test_specks_go_and_separate_pieces_of_a_class_stay_apart():
    labels = np.ones((12, 20), np.uint8)
    labels[2:6, 2:6] = labels[2:6, 10:14] = labels[9, 9] = 2
    regions = cut_into_regions(labels, None)
    assert regions.max() == 3
    assert regions[9, 9] == regions[0, 0]


def test_an_edge_cuts_a_class_and_its_pixels_stay_with_their_class():
    labels = np.ones((10, 20), np.uint8)
    labels[:, 15:] = 2
    edges = np.zeros(labels.shape, bool)
    edges[:, [7, 15]] = True
    assert cut_into_regions(labels, edges)[0].tolist() == [1] * 8 + [2] * 7 + [3] * 5


def test_a_thick_edge_is_shared_out_in_work_proportional_to_its_area():
    edges = np.zeros((10, 400), bool)
    edges[:, 10:390] = True
    with patch.object(
        region_finish, "_face_neighbours", wraps=region_finish._face_neighbours
    ) as spy:
        regions = cut_into_regions(np.ones(edges.shape, np.uint8), edges)
    assert (regions == [1] * 200 + [2] * 200).all()
    assert sum(call.args[0].size for call in spy.call_args_list) <= 2 * edges.sum()


def test_only_regions_that_touch_are_merged_the_likest_first():
    regions = np.repeat([[1, 2, 3, 4, 0, 5]], 4, axis=0)
    codings = [Coding(np.repeat([[0, 1, 0, 0, 2, 0]], 4, axis=0), 2)]
    assert merge_touching(regions, codings, 4)[0].tolist() == [1, 2, 3, 3, 0, 4]
    assert merge_touching(regions, codings, 1)[0].tolist() == [1, 1, 1, 1, 0, 2]
