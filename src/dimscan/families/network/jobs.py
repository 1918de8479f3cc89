"""One network of a fit, as a plan hands it to a worker."""

from dataclasses import dataclass, field

from dimscan.families.network.budgets import Regularisation, Shape
from dimscan.util.arrays import FloatArray

FAMILY = "network"
LINEAR, RANDOM, UNROLLED = "linear", "random", "unrolled"  # the ways to start


@dataclass(frozen=True)
class NetworkJob:
    """Its name is unique in a run, and seeds it."""

    name: str
    rank: int | None  # None is a nested model, which serves every rank
    shape: Shape
    steps: int
    start: str = LINEAR  # or the name of a network whose `weights` it carries on
    weights: dict[str, FloatArray] = field(default_factory=dict, compare=False, repr=False)
    regularisation: Regularisation | None = None  # for a prediction, like the next
    # The weights of the best nested model, whose predictions stand for the targets without noise.
    teacher: dict[str, FloatArray] = field(default_factory=dict, compare=False, repr=False)
    # For a reconstruction: (leading components, variables) to start from. None is PCA's.
    linear: FloatArray | None = field(default=None, compare=False, repr=False)

    @property
    def nested(self) -> bool:
        return self.rank is None

    @property
    def ranks(self) -> range:
        return range(self.rank or 1, (self.rank or self.shape.latents) + 1)

    @property
    def cost(self) -> float:
        return self.shape.cost * self.steps
