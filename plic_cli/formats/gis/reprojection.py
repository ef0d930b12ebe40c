"""Find the pixels of one map in another of a different reference system."""

import numpy as np
from rasterio.warp import transform as project
from scipy.ndimage import map_coordinates

from plic_cli.formats.faults import plain_errors
from plic_cli.formats.layers.regridding import Locate
from plic_cli.formats.raster import Placement
from plic_cli.types import Array

NODES_APART = 16
"""Only every so many pixels are projected. Between them, a projection is as good as straight."""


def through_projections(ours: Placement, theirs: Placement) -> Locate:
    inverse = np.linalg.pinv(ours.steps)

    def locate(indices: list[Array]) -> list[Array]:
        cells = [at.ravel() / NODES_APART for at in indices]
        nodes = [np.union1d(np.floor(at), np.floor(at) + 1) for at in cells]
        grid = np.stack(np.meshgrid(*nodes, indexing="ij"), -1) * NODES_APART
        xs, ys, _ = (theirs.origin + grid @ theirs.steps).reshape(-1, 3).T
        with plain_errors("reference system"):
            points = np.transpose([*project(theirs.system, ours.system, xs, ys), 0 * xs])
            places = ((points - ours.origin) @ inverse).T.reshape(-1, *grid.shape[:-1])
        among = (np.interp(at, n, np.arange(len(n))) for at, n in zip(cells, nodes, strict=True))
        where = np.meshgrid(*among, indexing="ij")
        return [map_coordinates(place, where, order=1, mode="nearest") for place in places]

    return locate
