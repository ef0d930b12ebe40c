"""Count what each tile of a large image holds, from the mean values of its small cells."""

import numpy as np
from numpy import int32, uint32

from plic_cli.engine.jit import kernel
from plic_cli.types import Array

_STEEP = 4  # levels, summed over both axes


@kernel
def count_even_cells(levels: Array, rows: Array, columns: Array, out: Array) -> None:
    """Add each cell to its level in its tile's histogram, unless it is NaN or lies on an edge.

    The level of a cell on an edge need not be any class's. `levels` has the shape (planes, rows,
    columns). A cell's tile is the sum of its row's entry in `rows` and its column's in `columns`.
    """
    bins, even = np.empty(len(columns), uint32), np.empty(len(columns), uint32)
    for z, y in np.ndindex(rows.shape):
        row, above = levels[z, y], levels[z, max(y - 1, 0)]
        # Two loops without branches, since which cells are even cannot be predicted.
        for x in range(len(row)):
            even[x] = abs(row[x] - above[x]) + abs(row[x] - row[max(x - 1, 0)]) < _STEEP
            bins[x] = int32(row[x] if row[x] > 0 else 0)
        for x in range(len(row)):
            out[uint32(rows[z, y] + columns[x]), bins[x]] += even[x]
