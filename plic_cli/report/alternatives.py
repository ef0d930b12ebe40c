"""The labels that an image would get for each other K, and how they relate to those it has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plic_cli.batch.store.records import Entry, Record
from plic_cli.report.choice import Neighbours, fit_settings, is_overruled, other_ks
from plic_cli.types import Array, Image, Segmentation

SAMPLE_SIZE = 100_000
"""Pixels enough to tell which class went where."""


class Alternatives:
    """Gives each K with what `plic correct --k` would give, and learns `neighbours` on the way."""

    def __init__(
        self, record: Record, entry: Entry, image: Image | None, labels: Array, threads: int
    ) -> None:
        self.neighbours = Neighbours()
        self._record, self._entry, self._image = record, entry, image
        self._labels, self._threads = labels, threads

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        ks = other_ks(self._entry)
        # The frames of a source would have to be fitted again all together, for each K.
        if self._image is None or not ks or self._record.head.framed:
            return
        for result in self._results(replace(self._image, valid=self._labels > 0), ks):
            if result.k in ks:
                self._compare(result.k, result.labels)
                yield result.k, result.labels

    def _results(self, image: Image, ks: list[int]) -> Iterator[Segmentation]:
        from plic_cli.pipeline import alternatives, segment_image

        settings = fit_settings(self._record)
        if settings.method == "plic":
            return alternatives(image, settings, self._threads)
        return (segment_image(image, settings.with_k(k), threads=self._threads) for k in ks)

    def _compare(self, k: int, other: Array) -> None:
        """Each class of the finer labels lies mostly in one of the coarser, and two share one."""
        labels, own = self._labels, self._entry.rows["summary.csv"][0]["k"]
        if abs(k - own) != 1 or is_overruled(self._entry):
            return
        sample = np.random.default_rng(0).integers(labels.size, size=SAMPLE_SIZE)
        at = np.unravel_index(sample, labels.shape)
        shared = np.zeros((min(k, own) + 1, max(k, own) + 1))
        np.add.at(shared, (labels[at], other[at]) if k > own else (other[at], labels[at]), 1)
        parents = shared[1:, 1:].argmax(axis=0) + 1
        parent = int(np.bincount(parents).argmax())
        joined = tuple((np.flatnonzero(parents == parent) + 1).tolist())
        known = self.neighbours
        self.neighbours = known._replace(cut=parent) if k > own else known._replace(joined=joined)
