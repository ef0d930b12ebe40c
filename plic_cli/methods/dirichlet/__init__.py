"""The Dirichlet-process methods: sample a partition of the sites, then finish it by pixel.

A sampler labels a coarse grid of sites, and leaves spare classes along borders. The finish merges
those and labels each pixel: as the default method does, or by `texture_finish.py`. For ddcrp,
`region_finish.py` then cuts the classes into connected regions.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plic_cli.engine.dirichlet.chains import MOST_SAMPLED
from plic_cli.errors import ImageError
from plic_cli.methods import default
from plic_cli.methods.dirichlet.features import Features
from plic_cli.methods.dirichlet.samplers import SampledPartition, draw_partition, keep_largest
from plic_cli.methods.partitions import describe
from plic_cli.methods.summary import summarise
from plic_cli.model import labelling
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import MOST_CLASSES, Settings
from plic_cli.types import Array, Image, Segmentation

MOST_FINISHED = 16
"""The classes that the finish may keep, unless --kmax says otherwise."""
MOST_REGIONS = np.iinfo(np.uint16).max


def fit(survey: Survey, settings: Settings, sources: Sequence[int] | None) -> Model:
    """Sample classes by dp, dp-mrf or rddcrp, and finish them as the default method would."""
    sample = draw_partition(survey.image, settings)
    model = _fit_from_means(survey, _start(sample.features, sample.partition), settings, sources)
    return replace(model, notes=model.notes + sample.notes, sampled_k=sample.chain.sampled_k)


def segment(image: Image, settings: Settings, threads: int) -> Segmentation:
    """Label an image with regions, textures or a raw sample, none of which a model describes."""
    sample = draw_partition(image, settings)
    if settings.method == "ddcrp":
        result = _describe_regions(image, _regions(image, settings, threads, sample), settings)
    else:
        if sample.parameters.finish:
            labels = _finish(image, settings, threads, sample.features, sample.partition)
        else:
            labels = _on_pixels(sample.features, sample.partition)
        result = replace(describe(image, labels, settings), notes=sample.notes)
    return replace(result, sampled_k=sample.chain.sampled_k)


def _regions(image: Image, settings: Settings, threads: int, sample: SampledPartition) -> Array:
    """Turn ddcrp's tables into connected regions, no more than --kmax if they can be merged."""
    from plic_cli.methods.dirichlet import region_finish

    features, tables = sample.features, sample.partition
    if sample.parameters.finish:
        rng = np.random.default_rng(settings.seed)
        classes = region_finish.group_tables(features.data, tables, rng)
        labels = _finish(image, replace(settings, kmax=None), threads, features, classes)
        regions = region_finish.cut_into_regions(labels, image.edges)
    else:
        regions = _on_pixels(features, tables)
    if settings.kmax:
        return region_finish.merge_touching(regions, features.codings, settings.kmax)
    return regions


def _fit_from_means(
    survey: Survey, labels: Array, settings: Settings, sources: Sequence[int] | None = None
) -> Model:
    """Run the default method's search from the means of the survey's sampled classes."""
    start = np.array(
        [c.mean for c in summarise(survey.image, labels, int(labels.max())) if c.pixels]
    )
    capped = replace(settings, kmax=settings.kmax or MOST_FINISHED)
    model = default.fit(survey, capped, start, sources)
    table = tuple(replace(row, posterior=1.0) for row in model.table if row.chosen)
    return replace(model, method=settings.method, table=table)


def _finish(
    image: Image, settings: Settings, threads: int, features: Features, classes: Array
) -> Array:
    """Return a label from 1 for each pixel, given each site's class from 0."""
    if settings.features == "texture":
        from plic_cli.methods.dirichlet.texture_finish import finish_textures

        return finish_textures(features, classes, settings.kmax)
    survey = Survey.of(image)
    lighting = Lighting.of(survey, settings.shading)
    labels = survey.gather(_start(features, classes))
    model = _fit_from_means(survey.corrected(lighting.removed), labels, settings)
    return labelling.label(image, model, lighting, threads=threads)[0]


def _start(features: Features, classes: Array) -> Array:
    """Return pixel labels for the default method to start from, no more than it can hold."""
    return _on_pixels(features, keep_largest(features.data, classes, MOST_CLASSES))


def _on_pixels(features: Features, partition: Array) -> Array:
    """Give each pixel its site's class, counted from 1."""
    dtype = np.min_scalar_type(partition.max() + 1)
    return features.sites.on_pixels((partition + 1).astype(dtype))


def _describe_regions(image: Image, regions: Array, settings: Settings) -> Segmentation:
    count = int(regions.max())
    if count > MOST_REGIONS:
        raise ImageError(f"{count} regions are more than labels can hold; use --method rddcrp")
    if settings.probabilities and count > MOST_SAMPLED:
        raise ImageError(f"{count} regions are too many for --probabilities; cap them with --kmax")
    result = describe(image, regions.astype(np.min_scalar_type(count)), settings)
    if count > (settings.kmax or count):
        note = f"the valid pixels lie in {count} separate pieces, which is over --kmax"
        return replace(result, notes=(*result.notes, note))
    return result
