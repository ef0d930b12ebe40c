"""A fitted set of classes, which can label any image of the same kind and be saved as JSON."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import NEIGHBOURHOODS
from plic_cli.engine.rows import Classes
from plic_cli.engine.scaling import Scaling
from plic_cli.errors import UsageError
from plic_cli.types import Array, ClassSummary, Score

FORMAT = "plic-model"
VERSION = 2
VOLUME_DAMPING = 0.38
"""In a volume, mean field at the whole of phi wears away thin sheets such as the cortex."""


@dataclass(frozen=True, eq=False)
class Model:
    channels: int
    scaling: Scaling
    gaussians: Gaussians
    neighbours: int
    phi: float
    robust: bool
    """Whether to allow for blurred edges and long tails."""
    method: str = "plic"
    classes: tuple[ClassSummary, ...] = ()
    """In the images' own units, for people to read."""
    table: tuple[Score, ...] = ()
    notes: tuple[str, ...] = ()
    shading: str = "off"
    """As `--shading`, for each image that is labelled."""
    brightness: Array | None = None
    """Quantiles of the study's values, to tell each image's gain by; None to allow no gain."""
    sampled_k: dict[int, float] = field(default_factory=dict)
    """For the Dirichlet-process methods: the share of sweeps spent at each K."""
    plic: str | None = None
    """The release that fitted it, once it has been saved."""

    @property
    def k(self) -> int:
        return len(self.gaussians)

    @property
    def axes(self) -> int:
        return next(axes for axes, sizes in NEIGHBOURHOODS.items() if self.neighbours in sizes)

    @property
    def pull(self) -> float:
        """The phi that mean field works with."""
        return self.phi * (VOLUME_DAMPING if self.robust and self.axes == 3 else 1)

    @property
    def densities(self) -> Classes:
        return self.gaussians.mixture if self.method == "mmic" else self.gaussians.classes

    def to_json(self) -> str:
        from importlib.metadata import version

        content = {"format": FORMAT, "version": VERSION, "plic": None, "k": self.k, **asdict(self)}
        content["plic"] = self.plic or version("plic-cli")
        return json.dumps(content, indent=1, allow_nan=False, default=np.ndarray.tolist) + "\n"

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            content = json.loads(text)
            if content["format"] != FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
            if content["version"] > VERSION:
                raise ValueError(f"version {content['version']} needs a newer plic")
            if content["version"] == 1:
                content = _from_version_1(content)
            return cls._from_content(content)._checked()
        except json.JSONDecodeError as error:
            raise UsageError("not a model: `plic fit` writes JSON, and this is not") from error
        except KeyError as error:
            raise UsageError(f"not a model that this plic reads: it has no {error}") from error
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
            raise UsageError(f"not a model that this plic reads: {error}") from error

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        def arrays(part: dict[str, Any]) -> dict[str, Any]:
            return {
                name: np.array(value, int if name == "channels" else float)
                for name, value in part.items()
                if value is not None
            }

        return cls(
            int(content["channels"]),
            Scaling(**arrays(content["scaling"])),
            Gaussians(**arrays(content["gaussians"])),
            int(content["neighbours"]),
            float(content["phi"]),
            bool(content["robust"]),
            str(content["method"]),
            tuple(
                ClassSummary(**{**each, "mean": tuple(each["mean"]), "sd": tuple(each["sd"])})
                for each in content["classes"]
            ),
            tuple(Score(**row) for row in content["table"]),
            tuple(content["notes"]),
            str(content["shading"]),
            None if content["brightness"] is None else np.array(content["brightness"], float),
            {int(k): float(share) for k, share in content["sampled_k"].items()},
            content.get("plic"),
        )

    def _checked(self) -> Self:
        """The kernels test no bounds, so an edited file must not reach them with wrong shapes."""
        g, k, planes = self.gaussians, self.k, self.scaling.planes
        with np.errstate(all="ignore"):
            probe = self.scaling.apply(np.zeros((1, self.channels)))
        arrays = probe, g.counts, g.means, g.covariances, g.step
        shapes = [(planes, 1), (k,), (k, planes), (k, planes, planes), (planes,)]
        if not k or not planes or [array.shape for array in arrays] != shapes:
            raise ValueError("the sizes of its parts do not agree")
        if not all(np.isfinite(array).all() for array in (*arrays, *g.classes, self.phi)):
            raise ValueError("it holds a number that is not finite")
        positive = self.scaling.span, self.scaling.step, g.step, g.counts
        if self.phi < 0 or len(self.classes) != k or not all((a > 0).all() for a in positive):
            raise ValueError("it holds a number that no fit could give")
        if not any(self.neighbours in sizes for sizes in NEIGHBOURHOODS.values()):
            raise ValueError(f"there is no neighbourhood of {self.neighbours}")
        return self


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """That version had neither shading nor gain, and stored phi as mean field used it."""
    damped = content["robust"] and content["neighbours"] in NEIGHBOURHOODS[3]
    phi = content["phi"] / (VOLUME_DAMPING if damped else 1)
    added: dict[str, Any] = {"shading": "off", "brightness": None, "sampled_k": {}, "plic": "0.1.0"}
    return content | added | {"phi": phi}
