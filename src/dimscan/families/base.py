"""`Family`: one class of model, which says what to train next and loads what it stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dimscan.compute.local import TrainerSpec
from dimscan.evaluation.evaluate import Evaluator, Measurements, errors_of
from dimscan.evaluation.leaderboard import Candidate, Leaderboard, Role
from dimscan.evaluation.problem import Problem
from dimscan.families.storing import to_stored
from dimscan.models.base import Model
from dimscan.settings import FitSettings, ScanSettings
from dimscan.store.basis import Basis
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import StoredModel


@dataclass(frozen=True)
class Job:
    """One model to train. A stored one is found by name alone, so a new method needs new names."""

    name: str  # unique in a run
    ranks: Sequence[int]  # that it will serve, rising
    nested: bool = False  # whether it is one of several that serve all ranks, of which one is kept


class WorkerJob(Protocol):
    """A job for a worker process. It has the fields of a `Job`, and is hashable."""

    @property
    def name(self) -> str: ...
    @property
    def ranks(self) -> Sequence[int]: ...
    @property
    def nested(self) -> bool: ...
    @property
    def steps(self) -> int: ...
    @property
    def cost(self) -> float: ...


class CurveModels(NamedTuple):
    """One of a run's curves, as the model behind each K from 0."""

    name: str  # in summary.json
    label: str | None  # in tables and legends; None keeps it out of them
    models: Sequence[Candidate | None]
    from_zero: bool = True  # whether it starts at D₀ though it has no model of rank 0


class Workspace(NamedTuple):
    """What a family has in this process, besides the problem that workers get too."""

    folder: RunFolder | None  # None where nothing is stored
    basis: Basis
    threads: int | None  # None is one a core
    signal_count: Callable[[], int | None] | None = None  # of the models so far, if it is known
    settled: bool = False  # whether an earlier release's search for networks finished the run


@dataclass(eq=False)
class Family(ABC):
    """It is made anew for each problem, and sees the leaderboard grow as its rounds are trained."""

    name: ClassVar[str]  # in stored models, and of its curve
    role: ClassVar[Role] = "rival"
    complexity: ClassVar[int] = 1  # a rival must clearly beat those of less
    label: ClassVar[str]  # of its curve
    in_scans: ClassVar[bool] = True  # unless it is a rival, whose place the grid takes
    # What the progress says of one that comes after the instant answer, and builds on that.
    activity: ClassVar[str | None] = None

    problem: Problem
    settings: FitSettings | ScanSettings
    board: Leaderboard
    workspace: Workspace

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return True

    @property
    def is_wanted(self) -> bool:
        """Of one with an `activity`: by the effort, and by the kind of variable."""
        settings = self.settings
        if not isinstance(settings, FitSettings) or settings.only_kind(self.problem.predicts):
            return False
        return bool(settings.network_efforts)

    @property
    def stores_models(self) -> bool:
        return True

    @abstractmethod
    def rounds(self) -> Iterator[Sequence[Any]]:
        """Jobs. Each round is on the leaderboard before the next is asked for.

        A round may depend on validation errors alone. The answer is then the same for any number
        of workers, and a resumed run retraces its steps.
        """

    @classmethod
    @abstractmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        """From `stored.weights`, which are what the model's `to_arrays` gave."""

    def curves(self) -> list[CurveModels]:
        """By default one: its best model at each rank that any family serves."""
        own, ranks = self.board.of_family(self.name), range(len(self.board.leaders))
        return [CurveModels(self.name, self.label, [self.board.least(own, k) for k in ranks])]

    def nested_model(self) -> Candidate | None:
        """The one that it offers for --nested."""
        return None


class InProcessFamily(Family):
    """Its models take seconds, so this process trains them, those of a round in several threads."""

    by_least_squares: ClassVar[bool] = True

    def prepare(self) -> None:
        """Compute what a round's jobs share. It is not called if all of them are stored."""

    @abstractmethod
    def train(self, job: Job) -> Model:
        """On the training rows of `self.problem`, choosing by its validation rows alone.

        A family that sets that to `problem.on_components(…)` gets the projection put in front of
        its models when they are loaded.
        """

    def measure(self, model: Model, job: Job) -> Measurements:
        if self.role != "rival":
            return errors_of(model, job.ranks, self.problem)
        return self._evaluator.evaluate(model, job.ranks, np.random.default_rng(self.problem.seed))

    def facts(self, job: Job) -> dict[str, Any]:
        """What is stored beside the model, and listed in fit.nc."""
        return {"rank": job.ranks[0] if len(job.ranks) == 1 else 0}

    def trained(self, job: Job) -> Model:
        """As the distortion can score it. A family that fits logits itself needs no calibration."""
        model = self.train(job)
        return self.problem.calibrated(model, job.ranks) if self.by_least_squares else model

    def fit(self, job: Job) -> StoredModel:
        model = self.trained(job)
        return to_stored(model, self.name, self.problem, self.facts(job), self.measure(model, job))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.problem, np.random.default_rng(self.problem.seed))


class Workload(NamedTuple):
    """What a family's workers hold, and the most that it may ask of them."""

    trainer: TrainerSpec
    cost: float  # in the units of its jobs' own
    widest_round: int
    highest_rank: int


class WorkerFamily(Family):
    """Its `WorkerJob`s are trained and measured in other processes, on a GPU or on a cluster."""

    activity = "Training"

    @abstractmethod
    def workload(self) -> Workload:
        """It is asked for only once there is a job to train."""
