"""The labels that an image would get for each other K, and how they relate to those it has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.tasks.segment import SegmentTask
from plic_cli.model.model import Model
from plic_cli.pipeline import segment_image
from plic_cli.report.choice import Neighbours, fit_settings, is_overruled, other_ks
from plic_cli.report.histograms import sampled_pixels
from plic_cli.revising import alternatives, labelled_by_each, shared_alternatives
from plic_cli.types import Array, Image, Segmentation


class Refit:
    """Fits other K to the frames of one position, which are fitted together if they are several."""

    def __init__(self, record: Record, frames: Sequence[Image], threads: int) -> None:
        self._record, self._frames, self._threads = record, frames, threads
        self._models: list[Model] | None = None

    def results(self, image: Image, ks: list[int]) -> Iterator[Segmentation]:
        settings, threads = fit_settings(self._record), self._threads
        if len(self._frames) > 1:
            if self._models is None:
                stored = SegmentTask.from_stored(self._record.settings).segmentation
                # A copy of the sequence, since it holds on to the last image that it decoded.
                self._models = shared_alternatives(self._frames[:], stored, ks)
            return labelled_by_each(image, self._models, settings, threads)
        if settings.method == "plic":
            return alternatives(image, settings, ks, threads)
        return (segment_image(image, settings.with_k(k), threads=threads) for k in ks)


class Alternatives:
    """Gives each K with what `plic correct --k` would give, and learns `neighbours` on the way."""

    def __init__(
        self, entry: Entry, image: Image | None, labels: Array, refit: Refit | None
    ) -> None:
        self.neighbours = Neighbours()
        self._entry, self._image, self._labels, self._refit = entry, image, labels, refit

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        if not (self._image and self._refit) or not (ks := other_ks(self._entry)):
            return
        for result in self._refit.results(replace(self._image, valid=self._labels > 0), ks):
            if result.k in ks:
                self._compare(result.k, result.labels)
                yield result.k, result.labels

    def _compare(self, k: int, other: Array) -> None:
        """Each class of the finer labels lies mostly in one of the coarser, and two share one."""
        labels, own = self._labels, self._entry.rows["summary.csv"][0]["k"]
        if abs(k - own) != 1 or is_overruled(self._entry):
            return
        at = sampled_pixels(labels.shape)
        pairs = (labels[at], other[at]) if k > own else (other[at], labels[at])
        shape = min(k, own) + 1, max(k, own) + 1
        cells = np.ravel_multi_index(pairs, shape).ravel()
        shared = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        parents = shared[1:, 1:].argmax(axis=0) + 1
        parent = int(np.bincount(parents).argmax())
        joined = tuple((np.flatnonzero(parents == parent) + 1).tolist())
        known = self.neighbours
        self.neighbours = known._replace(cut=parent) if k > own else known._replace(joined=joined)
