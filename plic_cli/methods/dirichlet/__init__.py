"""The Dirichlet-process methods: sample a partition of the sites, then finish it by pixel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plic_cli.engine.dirichlet.chains import MOST_SAMPLED, Chain
from plic_cli.engine.scaling import Scaling
from plic_cli.errors import ImageError
from plic_cli.methods import default
from plic_cli.methods.dirichlet.features import Features
from plic_cli.methods.dirichlet.parameters import Parameters
from plic_cli.methods.dirichlet.samplers import keep_largest, sample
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
    features, partition, chain = _sample(survey.image, settings)
    model = _finished(survey, _labels(features, _largest(features, partition)), settings, sources)
    return replace(
        model, notes=model.notes + _notes(chain, MOST_SAMPLED), sampled_k=chain.sampled_k
    )


def segment(image: Image, settings: Settings, threads: int) -> Segmentation:
    """Label an image with regions, textures or a raw sample, none of which a model describes."""
    features, partition, chain = _sample(image, settings)
    finish = Parameters.of(image, settings, Scaling.of(image).planes).finish
    if settings.method == "ddcrp":
        from plic_cli.methods.dirichlet.region_finish import (
            cut_into_regions,
            group_tables,
            merge_touching,
        )

        if finish:
            classes = group_tables(features.data, partition, np.random.default_rng(settings.seed))
            labels = _by_pixel(image, replace(settings, kmax=None), threads, features, classes)
            regions = cut_into_regions(labels, image.edges)
        else:
            regions = _labels(features, partition)
        if settings.kmax:
            regions = merge_touching(regions, features.codings, settings.kmax)
        return replace(_described(image, regions, settings), sampled_k=chain.sampled_k)

    labels = (
        _by_pixel(image, settings, threads, features, partition)
        if finish
        else _labels(features, partition)
    )
    notes = _notes(chain, MOST_SAMPLED if finish else settings.kmax or MOST_SAMPLED)
    return replace(describe(image, labels, settings), sampled_k=chain.sampled_k, notes=notes)


def _sample(image: Image, settings: Settings) -> tuple[Features, Array, Chain]:
    scaling = Scaling.of(image)
    rng = np.random.default_rng(settings.seed)
    parameters = Parameters.of(image, settings, scaling.planes)
    features = Features.of(image, scaling, parameters, rng)
    # A finish does better by merging spare classes than a sampler that is held to few.
    most = MOST_SAMPLED if parameters.finish else settings.kmax or MOST_SAMPLED
    return features, *sample(settings.method, features, image.edges, parameters, most, rng)


def _finished(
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


def _by_pixel(
    image: Image, settings: Settings, threads: int, features: Features, classes: Array
) -> Array:
    if settings.features == "texture":
        from plic_cli.methods.dirichlet.texture_finish import finish_textures

        return finish_textures(features, classes, settings.kmax)
    survey = Survey.of(image)
    lighting = Lighting.of(survey, settings.shading)
    labels = survey.gather(_labels(features, _largest(features, classes)))
    model = _finished(survey.corrected(lighting.removed), labels, settings)
    return labelling.label(image, model, lighting, threads=threads)[0]


def _largest(features: Features, classes: Array) -> Array:
    return keep_largest(features.data, classes, MOST_CLASSES)


def _notes(chain: Chain, most: int) -> tuple[str, ...]:
    return (f"the sampler reached its limit of {most} classes",) if chain.k[-1] == most else ()


def _labels(features: Features, partition: Array) -> Array:
    dtype = np.min_scalar_type(partition.max() + 1)
    return features.sites.on_pixels((partition + 1).astype(dtype))


def _described(image: Image, regions: Array, settings: Settings) -> Segmentation:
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
