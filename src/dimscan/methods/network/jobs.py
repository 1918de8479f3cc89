"""A network to train, its size, and what each effort of `fit` spends, all as plain numbers."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dimscan.models.base import Arrays
from dimscan.models.kernel import LinearVariables
from dimscan.numerics.arrays import FloatArray
from dimscan.settings import Effort

# β, as a share of a model's own error. It keeps the codes smooth and of a
# standard scale, and its noise adds only this share of the error for each variable.
RELATIVE_BETA = 3e-3
MOST_LATENTS = 64  # further variables are principal components of the residual
MANY_ROWS = 50_000  # reading and measuring then take longer than a search for linear variables

_QUICK_STEPS = 1200  # on fewer rows, a network has little to add to projected linear variables
# Below this many training rows, schedules shorten in proportion, down to a half.
_FULL_SCHEDULE_ROWS = 4000

METHOD = "network"
LINEAR, RANDOM, UNROLLED = "linear", "random", "unrolled"  # the ways to start
TRIAL = "trial"  # or from the network of the same name that was tested on held-out rows


class Shape(NamedTuple):
    """A network's size. Its inputs are the data's leading principal components."""

    depth: int
    width: int
    latents: int

    @property
    def cost(self) -> float:
        """About the time of an update, against that of four layers of 64."""
        return 0.25 + 0.75 * self.depth * self.width**2 / (4 * 64**2)


class Regularisation(NamedTuple):
    """What keeps a predictor from fitting the noise in its targets."""

    decay: float  # weight decay, times the number of training rows
    jitter: float  # noise on the network's inputs, whose own mean square is 1
    whitened: bool = False  # whether minor components are read as loudly as major ones


# Validation rows choose among these, and the first four serve `quick`. Which is best differs too
# much to guess: jitter halves the error on overlapping classes, and ruins it on spectra.
FOR_NUMBERS = (
    Regularisation(3, 0),
    Regularisation(3, 0.03, True),
    Regularisation(0.3, 0, True),
    Regularisation(1, 0.3),
    Regularisation(10, 0),
    Regularisation(0.3, 0),
)
FOR_CLASSES = (
    Regularisation(0.3, 0.6),
    Regularisation(1, 0.3),
    Regularisation(0.3, 1),
    Regularisation(1, 0.03, True),
    Regularisation(0.3, 0.1),
    Regularisation(3, 0),
)


class Polish(NamedTuple):
    """A round of further training, for the ranks that lie nearest a tolerance."""

    fits: int
    steps: int
    large: bool = False  # from a fresh start, with a larger network


@dataclass(frozen=True)
class Budget:
    """Counted in updates, not in seconds, so that a slow machine gives the same answer."""

    nested_steps: int  # for each of a prediction's two nested models
    probes: int  # short fits at one rank each
    probe_steps: int
    polish: tuple[Polish, ...]


# `thorough` begins as `standard` does: longer probes tear more often, and are then rejected.
_THOROUGH_POLISH = (Polish(8, 12_000), Polish(6, 12_000, True), Polish(4, 24_000, True))
_TO_REBUILD: dict[Effort, Budget] = {
    "quick": Budget(0, 8, 2000, (Polish(2, 2500),)),
    "standard": Budget(0, 20, 4000, (Polish(6, 10_000), Polish(2, 20_000))),
    "thorough": Budget(0, 32, 4000, _THOROUGH_POLISH),
}
_TO_PREDICT: dict[Effort, Budget] = {
    "quick": Budget(3000, 8, 2000, (Polish(2, 2500),)),
    "standard": Budget(14_000, 16, 4000, (Polish(6, 10_000), Polish(4, 20_000))),
    "thorough": Budget(30_000, 24, 4000, _THOROUGH_POLISH),
}


def budget_for(effort: Effort, rows: int, predicts: bool = False) -> Budget:
    budget = (_TO_PREDICT if predicts else _TO_REBUILD)[effort]
    if not predicts and effort == "quick" and rows < MANY_ROWS:
        budget = replace(budget, probe_steps=_QUICK_STEPS)
    return shortened(budget, rows)


def shortened(budget: Budget, rows: int) -> Budget:
    """With shorter jobs and more probes, if there are few training rows."""
    share = min(1.0, max(0.5, rows / _FULL_SCHEDULE_ROWS))
    return Budget(
        math.ceil(share * budget.nested_steps),
        2 * round(budget.probes / share / 2),
        math.ceil(share * budget.probe_steps),
        tuple(each._replace(steps=math.ceil(share * each.steps)) for each in budget.polish),
    )


def shape_for(rows: int, latents: int, large: bool = False) -> Shape:
    """Fewer training rows get a smaller network."""
    if rows < 1000:
        return Shape(2, 32, latents)
    if rows < 10_000:
        return Shape(3, 64, latents)
    return Shape(6, 96, latents) if large else Shape(4, 64, latents)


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
    # And the linear variables of its rank, whose surface it follows beyond the training rows.
    guide: LinearVariables | None = field(default=None, compare=False, repr=False)

    @property
    def nested(self) -> bool:
        return self.rank is None

    @property
    def ranks(self) -> range:
        return range(self.rank or 1, (self.rank or self.shape.latents) + 1)

    @property
    def cost(self) -> float:
        return self.shape.cost * self.steps


def turned(weights: Arrays, turn: FloatArray, rebuilds: bool = False) -> dict[str, FloatArray]:
    """Those of a network that reads other inputs, unscaled. Times `turn`, they are the old ones."""
    into, first = turn / weights["input_scale"], weights["encoder.0"]
    found = {
        "encoder.0": np.vstack([into @ first[:-1], first[-1]]),
        "skip.0": into @ weights["skip.0"],
        "input_scale": np.ones(len(turn)),
    }
    if rebuilds:
        last = f"decoder.{sum(name.startswith('decoder.') for name in weights) - 1}"
        found |= {name: weights[name] @ turn.T for name in (last, "skip.1")}
    return {**weights, **{name: each.astype(np.float32) for name, each in found.items()}}
