"""One training job of a fit, as the plan hands it to a worker."""

from dataclasses import dataclass, field

from dimscan.families.network.budgets import Regularisation, Shape
from dimscan.store.stored_model import PCA
from dimscan.util.arrays import FloatArray

RANDOM, UNROLLED, LINEAR = "random", "unrolled", "linear"
STARTS = 4  # at one rank, since any start can get stuck with a twist in it
EARLY = 0.6  # a fit that was at its best before this share of its schedule overfitted


@dataclass(frozen=True)
class Job:
    """Its name is unique in a run, and seeds it."""

    name: str
    rank: int | None  # None is an ordered model, which serves every rank
    shape: Shape
    steps: int
    start: str = PCA  # or RANDOM, or UNROLLED, or the name of a fit whose `weights` it carries on
    weights: dict[str, FloatArray] = field(default_factory=dict, compare=False, repr=False)
    regularisation: Regularisation | None = None  # for a prediction, like the next
    # The weights of the best ordered model, whose predictions stand for the targets without noise.
    teacher: dict[str, FloatArray] = field(default_factory=dict, compare=False, repr=False)

    @property
    def ranks(self) -> range:
        return range(self.rank or 1, (self.rank or self.shape.latents) + 1)

    @property
    def cost(self) -> float:
        return self.shape.cost * self.steps


def name_of(rank: int, earlier: int) -> str:
    """For a job at a rank that has had so many before it."""
    return f"rank{rank:02d}_{earlier + 1:02d}"
