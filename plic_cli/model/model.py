"""A fitted set of classes, which can label any image of the same kind and be saved as JSON."""

from dataclasses import dataclass, field

from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import NEIGHBOURHOODS
from plic_cli.engine.rows import Classes
from plic_cli.engine.scaling import Scaling
from plic_cli.model.looks import Looks
from plic_cli.types import Array, ClassSummary, Score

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
    looks: Looks | None = None
    """For classes that marks taught: these label the pixels, in place of `gaussians`."""
    numbers: tuple[int, ...] = ()
    """Each class's label, rising, if they need not be 1 to k."""
    names: tuple[str, ...] = ()

    @property
    def k(self) -> int:
        return len(self.gaussians)

    @property
    def labels(self) -> tuple[int, ...]:
        return self.numbers or tuple(range(1, self.k + 1))

    @property
    def axes(self) -> int:
        return next(axes for axes, sizes in NEIGHBOURHOODS.items() if self.neighbours in sizes)

    @property
    def damped_phi(self) -> float:
        """The phi that mean field works with."""
        return self.phi * (VOLUME_DAMPING if self.robust and self.axes == 3 else 1)

    @property
    def densities(self) -> Classes:
        return self.gaussians.mixture if self.method == "mmic" else self.gaussians.classes

    def to_json(self) -> str:
        from plic_cli.model import saving

        return saving.to_json(self)

    @staticmethod
    def from_json(text: str) -> "Model":
        """Raises UsageError, with the cause, for a file that is damaged or wrongly edited."""
        from plic_cli.model import saving

        return saving.from_json(text)
