"""Everything that decides a segmentation, shared by the command, Python and the staleness check."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from plic_cli.errors import ImageError, UsageError

ALGORITHM = 4
"""Raise this when a change alters results, so that stored ones are redone."""

POTTS_METHODS = ("plic", "classic", "mmic")
DIRICHLET_METHODS = ("dp", "dp-mrf", "ddcrp", "rddcrp")
METHODS = POTTS_METHODS + DIRICHLET_METHODS
PUBLISHED_METHODS = ("classic", "mmic")
LINKED_METHODS = ("dp-mrf", "ddcrp", "rddcrp")
STEERINGS = ("marks", "means", "priors")
SHADINGS = ("auto", "on", "off")
NEIGHBOURS = (4, 8, 24, 6, 18, 26, "auto")
ANATOMY = ("lung", "body")
REGIONS = ("bright", "dark", *ANATOMY)
IN_PARTS = (
    *("method", "k", "kmin", "kmax", "phi", "shading", "neighbours", "seed"),
    *("probabilities", "smooth", "roi", "means", "names", "corrected", "fractions"),
)
"""The settings that work on an image that is taken in parts."""
DEFAULT_KMAX = 8
MOST_CLASSES = 64
HIGHEST_MARK = 999
DEFAULT_LEVELS = 32
MOST_LEVELS = 256
FEATURES = ("intensity", "texture")
DECAYS = ("window", "exponential", "logistic")
PRESETS = ("published",)

# The settings that only some of the Dirichlet-process methods use, and which ones.
DIRICHLET_SETTINGS = {
    **dict.fromkeys(
        ("features", "bins", "radius", "mesh", "alpha", "beta", "sweeps", "finish", "preset"),
        DIRICHLET_METHODS,
    ),
    **dict.fromkeys(("decay", "decay_scale", "link_distance"), ("ddcrp", "rddcrp")),
    "lambda_": ("dp-mrf",),
    "gamma": ("rddcrp",),
}
STEERING_DECIDES = ("k", "kmin", "kmax", "method", "stop_early", *DIRICHLET_SETTINGS)
"""The settings that have no say when marks, means or priors choose the classes."""
MODEL_DECIDES = (*STEERING_DECIDES, "shading", "neighbours", "means")
"""The settings that have no say when the classes come from a model."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Frozen and self-checking. None leaves a choice to the method."""

    method: str = "plic"
    k: int | None = None
    kmin: int = 1
    kmax: int | None = None
    stop_early: bool = False
    phi: float | None = None
    shading: str = "auto"
    neighbours: int | str | None = None
    probabilities: bool = False
    seed: int = 0

    means: tuple[float, ...] | None = None
    names: tuple[str, ...] | None = None
    """These two also take a list, or text with commas."""
    corrected: bool = False
    fractions: bool = False

    smooth: bool = False
    roi: str | None = None
    keep: int | None = None
    fill_holes: bool = False
    within: bool = False

    features: str | None = None
    bins: int | None = None
    radius: int | None = None
    mesh: int | None = None
    alpha: float | None = None
    beta: float | None = None
    lambda_: float | None = None
    gamma: float | None = None
    sweeps: int | None = None
    decay: str | None = None
    decay_scale: float | None = None
    link_distance: int | None = None
    finish: bool | None = None
    preset: str | None = None

    def __post_init__(self) -> None:
        if self.means is not None:
            object.__setattr__(self, "means", _checked_means(self.means))
        if self.names is not None:
            object.__setattr__(self, "names", checked_names(self.names) or None)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type in (int, int | None) and not isinstance(value, Integral | None):
                raise UsageError(f"--{field.name} must be a whole number, not {value!r}")
        _one_of("method", self.method, METHODS)
        _one_of("shading", self.shading, SHADINGS)
        if self.neighbours is not None:
            _one_of("neighbours", self.neighbours, NEIGHBOURS)
        for name in ("k", "kmin", "kmax"):
            _within(name, getattr(self, name), 1, MOST_CLASSES)
        _within("phi", self.phi, 0, 100)
        _within("seed", self.seed, 0, 2**32 - 1)
        _within("keep", self.keep, 1)
        if self.roi is None and (self.keep or self.fill_holes):
            raise UsageError("--keep and --fill-holes shape a region, so they need --roi")
        if self.roi is None and self.within:
            raise UsageError("--within keeps to a region, so it needs --roi")
        self._check_roi()
        if not self.ks:
            raise UsageError(f"--kmin {self.kmin} is above --kmax {self.kmax or DEFAULT_KMAX}")
        if self.k is not None and self.method in DIRICHLET_METHODS:
            raise UsageError(f"--method {self.method} infers K, so --k does not apply; see --kmax")
        self._check_dirichlet()
        self._check_all_act()

    def check_use(
        self, *, edges: bool = False, model: bool = False, marks: bool = False, priors: bool = False
    ) -> None:
        """Refuse what would be ignored, given which of these come with the settings."""
        for field in fields(self) if model else ():
            if field.name in MODEL_DECIDES and getattr(self, field.name) != field.default:
                raise UsageError(f"{_flag(field.name)} does not apply: a model fixes the classes")
        given = {"marks": marks, "means": self.means, "priors": priors and not model}
        steering = [f"--{name}" for name, value in given.items() if value]
        if model and marks:
            raise UsageError("--marks does not apply: a model fixes the classes")
        if len(steering) > 1:
            raise UsageError(f"{' and '.join(steering)} each choose the classes; give only one")
        for field in fields(self) if steering else ():
            if field.name in STEERING_DECIDES and getattr(self, field.name) != field.default:
                raise UsageError(
                    f"{_flag(field.name)} does not apply: {steering[0]} gives the classes"
                )
        if self.names and not (model or marks or priors):
            self._check_names(len(self.names))
        if edges and self.method not in LINKED_METHODS:
            raise UsageError(f"--edges needs --method {' or '.join(LINKED_METHODS)}")

    def _check_roi(self) -> None:
        names = {name.casefold() for name in self.names or () if name}
        if self.roi in REGIONS and self.roi in names:
            raise UsageError(
                f"--roi {self.roi} could also be the class of that name; give its label"
            )
        if self.roi is None or self.roi in REGIONS:
            return
        words = [tidy_name(word).casefold() for word in _listed(str(self.roi))]
        if not all(word in names or (word.isdecimal() and int(word)) for word in words):
            known = ", ".join((*REGIONS, *filter(None, self.names or ())))
            raise UsageError(
                f"--roi must be {known} or labels from 1, such as 3,4, not {self.roi!r}"
            )
        if self.within and not self.roi_labels:
            raise UsageError("--within finds the named classes inside --roi, so that cannot be one")

    def _check_names(self, count: int) -> None:
        if self.method in DIRICHLET_METHODS:
            raise UsageError(f"--method {self.method} infers K, so --names does not apply")
        if count not in self.ks or not self.kmin <= count <= (self.kmax or count):
            source = "--means" if self.means else "--k, --kmin or --kmax"
            raise UsageError(f"--names lists {count} classes, which does not agree with {source}")

    def _check_all_act(self) -> None:
        """An option that would be ignored is an error, or its user would believe that it acted."""
        if self.k is not None and not self.kmin <= self.k <= (self.kmax or self.k):
            raise UsageError(f"--k {self.k} lies outside --kmin and --kmax")
        if self.stop_early and self.method not in PUBLISHED_METHODS:
            raise UsageError(f"--stop-early needs --method {' or '.join(PUBLISHED_METHODS)}")
        if self.stop_early and self.k is not None:
            raise UsageError("--stop-early does not apply: --k leaves no choice to stop")
        if self.shading == "on" and self.method in PUBLISHED_METHODS:
            raise UsageError(f"--method {self.method} removes no shading; drop --shading on")
        if self.shading == "on" and (
            self.finish is False or self.preset or self.features == "texture"
        ):
            raise UsageError("--shading on needs --features intensity, and the method's finish")
        if self.corrected and (self.method in PUBLISHED_METHODS or not self.finds_classes):
            raise UsageError("--corrected does not apply: this method removes no shading")
        if self.corrected and self.shading == "off":
            raise UsageError("--corrected does not apply: --shading is off")

    def _check_dirichlet(self) -> None:
        for name, methods in DIRICHLET_SETTINGS.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise UsageError(f"{_flag(name)} needs --method {' or '.join(methods)}")
        if self.kmin > 1 and self.method in DIRICHLET_METHODS:
            raise UsageError(f"--method {self.method} infers K, so --kmin does not apply")
        for name, choices in (("features", FEATURES), ("decay", DECAYS), ("preset", PRESETS)):
            if getattr(self, name) is not None:
                _one_of(name, getattr(self, name), choices)
        if self.preset and self.features == "texture":
            raise UsageError("--preset published has its own features; drop --features texture")
        if self.decay_scale is not None and self.decay in (None, "window"):
            raise UsageError("--decay-scale needs --decay exponential or logistic")
        _within("bins", self.bins, 2, 255)
        _within("radius", self.radius, 0, 127)
        _within("mesh", self.mesh, 1, 255)
        _within("alpha", self.alpha, 1e-100, 1e100)
        _within("gamma", self.gamma, 1e-100, 1e100)
        _within("beta", self.beta, 1e-6, 1e9)
        _within("lambda", self.lambda_, 0, 100)
        _within("sweeps", self.sweeps, 1, 100_000)
        _within("decay-scale", self.decay_scale, 0.1, 100)
        _within("link-distance", self.link_distance, 1, 8)

    def without_region(self) -> "Settings":
        return replace(self, roi=None, keep=None, fill_holes=False, within=False)

    def with_k(self, k: int) -> "Settings":
        """The same, with no choice of K."""
        return replace(self, k=k, kmin=1, kmax=None, stop_early=False, names=None)

    def with_roi_of(self, names: Mapping[int, str]) -> "Settings":
        """The same, with labels for the names in `roi`."""
        if self.roi is None or self.roi in REGIONS:
            return self
        labels = {name.casefold(): str(label) for label, name in names.items()}
        words = [labels.get(tidy_name(word).casefold(), word) for word in _listed(str(self.roi))]
        for word in (word for word in words if not word.isdecimal()):
            raise ImageError(f"it has no class named {word}, which --roi asks for")
        return replace(self, roi=",".join(words))

    @property
    def roi_names(self) -> tuple[str, ...]:
        """The names of classes that `roi` lists."""
        words = {tidy_name(word).casefold() for word in _listed(self.roi or "")}
        return tuple(name for name in self.names or () if name and name.casefold() in words)

    @property
    def roi_labels(self) -> tuple[int, ...]:
        """The labels that `roi` lists, if it is such a list."""
        listed = re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", str(self.roi))
        return tuple(map(int, listed[0].split(","))) if listed else ()

    @property
    def finds_classes(self) -> bool:
        """Whether a model can say what the method finds, unlike regions or textures."""
        raw = self.finish is False or self.preset is not None
        return not (raw or self.method == "ddcrp" or self.features == "texture")

    @property
    def suits_parts(self) -> bool:
        """Whether no step needs the whole image at once. A new setting is taken to need it."""
        others = (field for field in fields(self) if field.name not in IN_PARTS)
        is_plain = all(getattr(self, field.name) == field.default for field in others)
        return is_plain and self.method == "plic" and self.roi not in ANATOMY

    @property
    def ks(self) -> range:
        """The numbers of classes to compare."""
        if k := self.k or len(self.means or self.names or ()):
            return range(k, k + 1)
        return range(self.kmin, (self.kmax or DEFAULT_KMAX) + 1)


@dataclass(frozen=True, kw_only=True)
class Levels:
    """How many grey levels or colours `quantize` and `texture` may use."""

    k: int | None = None
    kmax: int = DEFAULT_LEVELS

    def __post_init__(self) -> None:
        _within("k", self.k, 1, MOST_LEVELS)
        _within("kmax", self.kmax, 1, MOST_LEVELS)


def tidy_name(name: str) -> str:
    """In one spelling, whichever keyboard typed its accents and spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def checked_names(given: Any) -> tuple[str, ...]:
    """A class may go without a name. If all do, there are none."""
    names = tuple(map(tidy_name, _listed(given)))
    seen = set()
    for name in filter(None, names):
        if name.casefold() in seen:
            raise UsageError(f"two classes are named {name}")
        if name.isdecimal():
            raise UsageError(f"the name {name} would pass for a label; add a letter")
        seen.add(name.casefold())
    if len(names) > MOST_CLASSES:
        raise UsageError(f"--names may list at most {MOST_CLASSES} classes")
    return names if seen else ()


def _checked_means(given: Any) -> tuple[float, ...]:
    try:
        means = tuple(float(word.replace("\u2212", "-")) for word in _listed(given))
    except ValueError:
        means = ()
    if not 2 <= len(set(means)) == len(means) <= MOST_CLASSES or not all(map(math.isfinite, means)):
        raise UsageError(
            f"--means takes 2 to {MOST_CLASSES} different numbers, such as -1000,40, not {given!r}"
        )
    return means


def _listed(given: Any) -> list[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    words = given if is_list else str(given).strip().removesuffix(",").split(",")
    return [str(word).strip() for word in words]


def _flag(name: str) -> str:
    return "--no-finish" if name == "finish" else f"--{name.strip('_').replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Measures:
    """What `measure` adds to the size and the statistics of each region."""

    below: tuple[float, ...] = ()
    above: tuple[float, ...] = ()
    objects: bool = False
    separate: bool = False
    min_size: float = 0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.below, *self.above, self.min_size))):
            raise UsageError("--below, --above and --min-size take finite numbers")
        _within("min-size", self.min_size, 0)


def _one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UsageError(f"--{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def _within(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not low <= value <= high:
        span = f"from {low} to {high}" if high < math.inf else f"at least {low}"
        raise UsageError(f"--{name} must be {span}, not {value}")
