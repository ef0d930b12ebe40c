"""A model's JSON, which people read and edit. An edit takes effect, or is refused by name."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import NEIGHBOURHOODS
from plic_cli.engine.scaling import Scaling
from plic_cli.errors import UsageError
from plic_cli.model.looks import Looks, feature_count
from plic_cli.model.model import VOLUME_DAMPING, Model
from plic_cli.settings import HIGHEST_MARK, SHADINGS, checked_names
from plic_cli.types import Array, ClassSummary, Score

FORMAT = "plic-model"
VERSION = 2
EDITABLE = ("name", "phi", "shading", "notes")
"""All else is a fit's outcome, whose parts depend on each other, and has a checksum."""

Json = dict[str, Any]


def to_json(model: Model) -> str:
    parts = json.loads(json.dumps(asdict(model), default=np.ndarray.tolist))
    names, _ = parts.pop("names") or [""] * model.k, parts.pop("numbers")
    classes = [
        {"label": label, "name": name} | {key: each[key] for key in each if key != "label"}
        for label, name, each in zip(model.labels, names, parts.pop("classes"), strict=False)
    ]
    release = parts.pop("plic") or version("plic-cli")
    content = {"format": FORMAT, "version": VERSION, "plic": release, "k": model.k}
    content |= {"classes": classes, **parts}
    content["checksums"] = dict(_checksums(content))
    return json.dumps(content, indent=1, allow_nan=False, ensure_ascii=False) + "\n"


def from_json(text: str) -> Model:
    try:
        content = json.loads(text.removeprefix("\ufeff"))
        if content["format"] != FORMAT:
            raise ValueError(f"its format is {content['format']!r}")
        if content["version"] > VERSION:
            raise ValueError(f"version {content['version']} needs a newer plic")
        if content["version"] == 1 and "checksums" not in content:
            return _check_means_untyped(_checked(_model(_from_version_1(content))))
        _check_unedited(content)
        return _checked(_model(content))
    except json.JSONDecodeError as error:
        place = f"{error.msg.removesuffix(' at')} at line {error.lineno}"
        raise UsageError(
            f"not a model: `plic fit` writes JSON, and this is not: {place}"
        ) from error
    except KeyError as error:
        raise UsageError(f"not a model that this plic reads: it has no {error}") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise UsageError(f"not a model that this plic reads: {error}") from error


def _checksums(content: Json) -> Iterator[tuple[str, str]]:
    """Other programs may sort keys, and write 1.0 as 1."""
    parts = {key: value for key, value in content.items() if key not in ("classes", "checksums")}
    for key in dict.fromkeys(key for each in content["classes"] for key in each):
        parts[key if key in EDITABLE else f"classes.{key}"] = [
            each.get(key) for each in content["classes"]
        ]
    for key, value in parts.items():
        if key not in EDITABLE:
            plain = json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)
            yield key, f"{zlib.crc32(plain.encode()):08x}"


def _check_unedited(content: Json) -> None:
    now, then = dict(_checksums(content)), content["checksums"]
    for key in now | then:
        if now.get(key) != then.get(key):
            change = "added" if key not in then else "edited" if key in now else "removed"
            raise _edited(key, change)


def _check_means_untyped(model: Model) -> Model:
    """Version 1 has no checksums. There, a round mean that is not its density's was typed in.

    Under `mmic` the densities overlap, and may lie anywhere beside the labels' means.
    """
    if model.method == "mmic":
        return model
    scaling, densities = model.scaling, model.gaussians
    for each, mean, covariance in zip(
        model.classes, densities.means, densities.covariances, strict=True
    ):
        if any(each.mean[c] == float(f"{each.mean[c]:.6g}") for c in scaling.channels):
            gap = np.linalg.norm(scaling.apply(np.array([each.mean]))[:, 0] - mean)
            own = np.linalg.norm(np.take(each.sd, scaling.channels) / scaling.span)
            if gap > max(np.sqrt(covariance.trace() + scaling.step @ scaling.step), own):
                raise _edited("classes.mean", "edited")
    return model


def _edited(key: str, change: str) -> UsageError:
    return UsageError(
        f"the model's {key} was {change}, and only a class's name, phi, shading and notes"
        " can be edited; for other classes, fit again with --means or --marks"
    )


def _model(content: Json) -> Model:
    def arrays(part: Json) -> dict[str, Any]:
        return {
            name: np.array(value, int if name in ("channels", "owners") else float)
            for name, value in part.items()
            if value is not None
        }

    classes, notes = content["classes"], content["notes"]
    names = tuple(each.get("name") or "" for each in classes)
    if not all(isinstance(each, str) for each in (*names, *notes)) or isinstance(notes, str):
        raise ValueError("a name must be text in quotes, and notes a list of such")
    return Model(
        int(content["channels"]),
        Scaling(**arrays(content["scaling"])),
        Gaussians(**arrays(content["gaussians"])),
        int(content["neighbours"]),
        float(content["phi"]),
        bool(content["robust"]),
        str(content["method"]),
        tuple(
            ClassSummary(c["label"], tuple(c["mean"]), tuple(c["sd"]), c["pixels"], c["fraction"])
            for c in classes
        ),
        tuple(Score(**row) for row in content["table"]),
        tuple(notes),
        str(content["shading"]),
        None if content["brightness"] is None else np.array(content["brightness"], float),
        {int(k): float(share) for k, share in content["sampled_k"].items()},
        content["plic"],
        content["looks"] and Looks(**arrays(content["looks"])),
        tuple(int(each["label"]) for each in classes),
        checked_names(names),
    )


def _checked(model: Model) -> Model:
    """The kernels test no bounds, so a damaged file must not reach them with wrong shapes."""
    g, k, planes, scaling = model.gaussians, model.k, model.scaling.planes, model.scaling
    if not any(model.neighbours in sizes for sizes in NEIGHBOURHOODS.values()):
        raise ValueError(f"there is no neighbourhood of {model.neighbours}")
    with np.errstate(all="ignore"):
        probe = scaling.apply(np.zeros((1, model.channels)))
    arrays: list[Array] = [probe, g.counts, g.means, g.covariances, g.step]
    shapes = [(planes, 1), (k,), (k, planes), (k, planes, planes), (planes,)]
    if looks := model.looks:
        count, width = len(looks.owners), feature_count(planes, model.axes)
        arrays += [np.unique(looks.owners), looks.weights, looks.means, looks.covariances]
        shapes += [(k,), (count,), (count, width), (count, width, width)]
    if not k or not planes or [array.shape for array in arrays] != shapes:
        raise ValueError("the sizes of its parts do not agree")
    if not all(np.isfinite(each).all() for each in (*arrays, *g.classes, np.array(model.phi))):
        raise ValueError("it holds a number that is not finite")
    steps = np.diff([0, *model.numbers, HIGHEST_MARK + 1])
    positive = [scaling.span, scaling.step, g.step, g.counts, steps]
    positive += [looks.owners + 1, k - looks.owners, looks.weights] if looks else []
    if len(model.classes) != k or not all((array > 0).all() for array in positive):
        raise ValueError("it holds a number that no fit could give")
    if not 0 <= model.phi <= 100:
        raise ValueError(f"phi must be from 0 to 100, not {model.phi:g}")
    if model.shading not in SHADINGS:
        raise ValueError(f"shading must be one of {', '.join(SHADINGS)}, not {model.shading!r}")
    return model


def _from_version_1(content: Json) -> Json:
    """That version had neither shading nor gain, and stored phi as mean field used it."""
    damped = content["robust"] and content["neighbours"] in NEIGHBOURHOODS[3]
    phi = content["phi"] / (VOLUME_DAMPING if damped else 1)
    added: Json = {"shading": "off", "brightness": None, "sampled_k": {}, "looks": None}
    return added | content | {"phi": phi, "plic": "0.1.0"}
