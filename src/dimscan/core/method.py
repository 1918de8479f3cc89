"""`Method`: one class of model, which says what to train next and loads what it stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dimscan.columns.losses import Categorical
from dimscan.core import folding
from dimscan.core.basis import Basis
from dimscan.core.cache import StoredModel
from dimscan.core.evaluation import Measurements, by_rank, errors_of
from dimscan.core.folding import PredictionFoldingTest
from dimscan.core.leaderboard import Candidate, Leaderboard, Role
from dimscan.core.problem import Problem
from dimscan.models.base import Model
from dimscan.settings import FitSettings, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.workers.local import TrainerSpec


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


class Evaluator:
    """Errors, and the signs of a space-filling code. It draws its samples once, for all models."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem = problem
        kind = PredictionFoldingTest if problem.predicts else folding.ReconstructionFoldingTest
        self._folding: folding.FoldingTest = kind(problem, rng)
        self.test_sample = problem.parts.test.sample(folding.sample_size(problem), rng)

    def evaluate(
        self,
        model: Model,
        ranks: Sequence[int],
        rng: np.random.Generator,
        teacher: folding.RowMap | None = None,
    ) -> Measurements:
        """A `teacher` predicts the targets without their noise. By default that is the model."""
        problem = self._problem
        found = errors_of(model, ranks, problem, None if problem.predicts else problem.baseline)
        # A variable in the linear tail folds nothing, so it has the signs of the last before it.
        start = (
            model.curved_variables(ranks[-1])
            if problem.distortion.suits_least_squares
            else ranks[-1]
        )
        curved = np.minimum(ranks, start).tolist()
        teacher = teacher or (lambda inputs: model.decode(model.encode(inputs, ranks[-1])))
        signs = {k: self._folding(model, k, teacher) for k in dict.fromkeys(curved)}
        for name in folding.Folding._fields:
            found[name] = by_rank(ranks, np.array([getattr(signs[k], name) for k in curved]))
        if not problem.predicts:
            rises = {k: self._perturbation_rise(model, k, rng) for k in dict.fromkeys(curved)}
            errors = found["distortion"]
            saved = np.nan_to_num(errors[curved] - errors[list(ranks)])  # by the tail
            rise = np.array([rises[k] for k in curved]) + folding.PERTURBATION**2 * saved
            found["perturbed_distortion"] = errors + by_rank(ranks, rise)
        return found

    def _perturbation_rise(self, model: Model, rank: int, rng: np.random.Generator) -> float:
        problem = self._problem
        rise = folding.perturbation_rise(model, rank, self.test_sample, problem.distortion, rng)
        return rise / problem.variance


class Workspace(NamedTuple):
    """What a method has in this process, besides the problem that workers get too."""

    folder: RunFolder | None  # None where nothing is stored
    basis: Basis
    threads: int | None  # None is one a core
    signal_count: Callable[[], int | None] | None = None  # of the models so far, if it is known
    settled: bool = False  # whether an earlier release's search for networks finished the run


@dataclass(eq=False)
class Method(ABC):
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

    @property
    def basis(self) -> Basis:
        return self.workspace.basis

    @property
    def threads(self) -> int | None:
        return self.workspace.threads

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
        """By default one: its best model at each rank that any method serves."""
        own, ranks = self.board.of_method(self.name), range(len(self.board.leaders))
        return [CurveModels(self.name, self.label, [self.board.least(own, k) for k in ranks])]

    def nested_model(self) -> Candidate | None:
        """The one that it offers for --nested."""
        return None


class InProcessMethod(Method):
    """Its models take seconds, so this process trains them, those of a round in several threads."""

    by_least_squares: ClassVar[bool] = True

    def prepare(self) -> None:
        """Compute what a round's jobs share. It is not called if all of them are stored."""

    @abstractmethod
    def train(self, job: Job) -> Model:
        """On the training rows of `self.problem`, choosing by its validation rows alone.

        A method that sets that to `problem.on_components(…)` gets the projection put in front of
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
        """As the distortion can score it. A method that fits logits itself needs no calibration."""
        model = self.train(job)
        return self.problem.calibrated(model, job.ranks) if self.by_least_squares else model

    def fit(self, job: Job) -> StoredModel:
        model = self.trained(job)
        return to_stored(model, self.name, self.problem, self.facts(job), self.measure(model, job))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.problem, np.random.default_rng(self.problem.seed))


class Workload(NamedTuple):
    """What a method's workers hold, and the most that it may ask of them."""

    trainer: TrainerSpec
    cost: float  # in the units of its jobs' own
    widest_round: int
    highest_rank: int


class WorkerMethod(Method):
    """Its `WorkerJob`s are trained and measured in other processes, on a GPU or on a cluster."""

    activity = "Training"

    @abstractmethod
    def workload(self) -> Workload:
        """It is asked for only once there is a job to train."""


def to_stored(
    model: Model | None,
    method: str,
    problem: Problem,
    facts: dict[str, Any],
    measurements: Measurements,
) -> StoredModel:
    """`model` is None if its training diverged."""
    facts = facts | {"family": method}
    if problem.reads_components:
        facts["inputs"] = problem.inputs
    arrays = model.to_arrays() if model else {}
    if arrays and isinstance(loss := problem.distortion.groups[0].loss, Categorical):
        arrays["prior"] = np.array(loss.prior)  # by which other programs know that it gives logits
    return StoredModel(facts, measurements, arrays)
