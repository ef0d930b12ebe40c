"""Find and measure the connected components of a map, slab by slab.

Each slab is labelled alone, into parts. Parts that touch across the seam of two slabs are then
joined into objects. A pixel's kind is its class, or whether it lies in the region of interest.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage

from plic_cli.measure.compressed_slabs import CompressedSlabs
from plic_cli.measure.neighbours import directions, pairs
from plic_cli.measure.object_sums import Sums, crofton_weights, sum_slab
from plic_cli.measure.slabs import slabs
from plic_cli.measure.tiled_separation import separated
from plic_cli.types import Array


class Objects:
    """Pixels of one kind that share a corner are one object, unless `separate` parts them.

    Objects are numbered from 1 in the order of their first pixels. Indexed with a window, this is
    the map of those numbers.
    """

    def __init__(
        self,
        read: Callable[[slice], tuple[Array, Array]],
        shape: tuple[int, ...],
        spacing: tuple[float, ...] | None,
        scratch: Path,
        *,
        separate: bool = False,
        min_size: float = 0,
        bounds: Array | None = None,
    ) -> None:
        """`read` gives the kinds and the values in a range of rows; kind 0 is no object.

        `min_size` is in the spacing's unit, squared or cubed. `scratch` is a folder for the map.
        `bounds` has the first and last index along each axis, if the border is not the array's.
        """
        self.shape, self._slabs = shape, slabs(shape)
        self._parts = CompressedSlabs(scratch / "objects", shape)
        self._bounds = np.array([(0, size - 1) for size in shape]) if bounds is None else bounds
        self._spacing = spacing or (1.0,) * len(shape)
        self._counts = [0]
        """The number of parts before each slab, and then in all."""
        separated_rows = None
        if separate:
            separated_rows = separated(
                lambda rows: read(rows)[0], shape, np.array(self._spacing), scratch
            )
        parts, kind, owners = self._label_slabs(read, separated_rows)
        count = int(owners.max(initial=-1)) + 1
        sums = parts.merged(owners, count) if count < len(owners) else parts
        order = np.argsort(sums.first)
        # Rounding must not drop an object of exactly the least size.
        order = order[sums.pixels[order] * math.prod(self._spacing) >= min_size * (1 - 1e-9)]
        self.sums = sums.taken(order)
        numbers: Array = np.zeros(count, np.uint16 if len(order) < 2**16 else np.uint32)
        numbers[order] = np.arange(1, len(order) + 1)
        self.dtype = numbers.dtype
        self._numbers = numbers[owners]
        """For each part, its object's number."""
        kinds = np.zeros(count, kind.dtype)
        kinds[owners] = kind
        self.kinds = kinds[order]

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, window: tuple[slice, ...]) -> Array:
        *outer, columns = (*window, *[slice(None)] * (len(self.shape) - len(window)))
        wanted, pieces = np.arange(self.shape[0])[window[0]], []
        for index, rows in enumerate(self._slabs):
            if (own := wanted[(wanted >= rows.start) & (wanted < rows.stop)]).size:
                parts = self._parts.read(index, columns)
                first, last = self._counts[index : index + 2]
                table = np.insert(self._numbers[first:last], 0, 0)
                local = slice(own[0] - rows.start, own[-1] + 1 - rows.start, window[0].step)
                pieces.append(table[parts[local, *outer[1:]]])
        return np.concatenate(pieces)

    def shapes(self) -> dict[str, Array]:
        """The shape columns of objects.csv, in the spacing's unit.

        A solid ellipsoid in d dimensions has the variance a^2 / (d + 2) along a semi-axis of length
        a, which gives the axes from the eigenvalues of an object's covariance.
        """
        sums, ndim = self.sums, len(self.shape)
        size = sums.pixels * math.prod(self._spacing)
        diameter = 2 * (size / np.pi / (1 if ndim == 2 else 4 / 3)) ** (1 / ndim)
        ball_surface = np.pi * diameter ** (ndim - 1)
        i, j = np.triu_indices(ndim)
        moments = np.zeros((len(self), ndim, ndim))
        steps = np.array(self._spacing)
        moments[:, i, j] = (sums.scatter / sums.pixels).T * steps[i] * steps[j]
        axes = 2 * np.sqrt((ndim + 2) * np.linalg.eigvalsh(moments, "U").clip(0))
        return {
            "pixels": sums.pixels,
            "size": size,
            "diameter": diameter,
            "major_axis": axes[:, -1],
            "minor_axis": axes[:, 0],
            "surface": sums.surface,
            "roundness": ball_surface / sums.surface,
        }

    def _label_slabs(
        self,
        read: Callable[[slice], tuple[Array, Array]],
        separated_rows: Callable[[slice], Array] | None,
    ) -> tuple[Sums, Array, Array]:
        """The sums and the kind of each slab's parts, and the object that each belongs to."""
        parts, kinds, links = [], [], []
        above = None
        for rows in self._slabs:
            kind, values = read(rows)
            to_label = separated_rows(rows) if separated_rows else kind
            numbers = _connected(to_label)
            self._parts.append(numbers)
            sums = sum_slab(numbers, values, rows.start, self._bounds, self._spacing)
            parts.append(sums)
            kinds.append(kind.reshape(-1)[sums.first - rows.start * kind[0].size])
            # Parts are counted from 0 over all slabs, and each slab numbers its own from 1.
            first, last = (numbers[row].astype(np.int64) + self._counts[-1] - 1 for row in (0, -1))
            if above is not None:
                beside_seam = np.stack([above[0], to_label[0]]), np.stack([above[1], first])
                links.append(self._seam(*beside_seam))
            above = to_label[-1].copy(), last
            self._counts.append(self._counts[-1] + len(sums.pixels))
        count = self._counts[-1]
        whole, owners = Sums.concatenated(parts), np.arange(count)
        if links:
            from scipy.sparse import coo_array, csgraph

            upper, lower, hidden = np.concatenate(links, axis=1)
            ends = upper.astype(np.int64), lower.astype(np.int64)
            # A slab counts its cut faces as surface. Take back those inside an object.
            np.subtract.at(whole.surface, ends[0], hidden)
            graph = coo_array((hidden, ends), shape=(count, count))
            owners = csgraph.connected_components(graph, directed=False)[1]
        return whole, np.concatenate(kinds), owners

    def _seam(self, kinds: Array, parts: Array) -> Array:
        """From the two rows beside a seam: the parts that touch, and the surface between them."""
        found = []
        steps, weights = directions(len(self.shape)), crofton_weights(self._spacing)
        views = zip(steps, weights, pairs(kinds), pairs(parts), strict=True)
        for step, weight, (here, there), (upper, lower) in views:
            if step[0]:
                same = (here == there) & (here != 0)
                # Two numbers packed into one sort far faster than rows of two.
                both, counts = np.unique(upper[same] << 32 | lower[same], return_counts=True)
                found.append([both >> 32, both & 0xFFFFFFFF, weight * counts])
        return np.concatenate(found, axis=1)


def _connected(kinds: Array) -> Array:
    if kinds.dtype == bool:
        return np.asarray(ndimage.label(kinds, np.ones((3,) * kinds.ndim))[0])
    from skimage.measure import label

    return np.asarray(label(kinds), np.int32)  # type: ignore[no-untyped-call]
