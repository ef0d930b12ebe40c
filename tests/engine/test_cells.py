import numpy as np

from plic_cli.engine.cells import count_even_cells


def test_each_tile_counts_its_cells_but_for_edges_and_gaps():
    levels = np.zeros((2, 4, 6))
    levels[:, :, 3:], levels[1, 2, 0] = 9.5, np.nan
    rows, columns = np.array([[0, 0, 2, 2]] * 2), np.array([0, 0, 0, 0, 1, 1])
    counts = np.zeros((4, 10), int)
    count_even_cells(levels, rows, columns, counts)
    # The edge takes the first bright column, and the gap itself and the cells right and below.
    assert counts[:, [0, 9]].tolist() == [[12, 0], [0, 8], [9, 0], [0, 8]]
    assert not counts[:, 1:9].any()
