"""`Method`: one class of model, which trains its jobs round by round and loads what it stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from dimscan.columns.targets import Categorical
from dimscan.core import folding
from dimscan.core.cache import Cache, StoredModel
from dimscan.core.data import Basis, SplitData
from dimscan.core.evaluation import Measurements, by_rank, errors_of
from dimscan.core.leaderboard import Candidate, Role, along
from dimscan.core.prediction import Prediction
from dimscan.core.problem import Problem
from dimscan.core.reconstruction import Reconstruction
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import PCA, Curve
from dimscan.core.task import Task
from dimscan.errors import InputError
from dimscan.models.base import Model
from dimscan.models.calibration import Calibration
from dimscan.numerics.threads import in_threads, one_thread
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ScanSettings

if TYPE_CHECKING:
    from dimscan.core.search import Executor, ExecutorFactory, Search

_Job = TypeVar("_Job", bound="Job | WorkerJob")
_NEARLY_DONE = 0.95  # where a job's share of the bar waits, if it runs longer than expected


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

    def measured(self, d0: float) -> Curve:
        errors = along(self.models, "distortion") / d0
        errors[0] = 1.0 if self.from_zero else np.nan
        names = [each.name if each else None for each in self.models]
        return Curve(self.name, self.label, errors, names)


class Evaluator:
    """Errors, and the signs of a space-filling code. It draws its samples once, for all models."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._task = problem, task_of(problem)
        self._folding = self._task.folding_test(problem, rng)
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
        found = errors_of(model, ranks, problem, self._task.rival)
        # A variable in the linear tail folds nothing, so it has the signs of the last before it.
        has_tail = problem.distortion.suits_least_squares
        last = model.curved_variables(ranks[-1]) if has_tail else ranks[-1]
        curved = np.minimum(ranks, last).tolist()
        teacher = teacher or (lambda inputs: model.decode(model.encode(inputs, ranks[-1])))
        signs = dict.fromkeys(curved, folding.Folding(0, 0))
        if not (problem.has_folds and model.has_linear_encoder):  # or those tell all that there is
            signs = {k: self._folding(model, k, teacher) for k in signs}
        for name in folding.Folding._fields:
            found[name] = by_rank(ranks, np.array([getattr(signs[k], name) for k in curved]))
        own, errors = dict(zip(ranks, curved, strict=True)), found["distortion"]
        return found | self._task.further_measurements(model, own, errors, self.test_sample, rng)


class Method(ABC):
    """It is made anew for each search, and sees the leaderboard grow as its rounds are trained."""

    name: ClassVar[str]  # in stored models, and of its curve
    role: ClassVar[Role] = "rival"
    complexity: ClassVar[int] = 1  # a rival must clearly beat those of less
    label: ClassVar[str]  # of its curve
    # What the progress says of one that comes after the instant answer, and builds on that.
    activity: ClassVar[str | None] = None
    builds_on_weights: ClassVar[bool] = True  # or else the leaderboard need not hold those

    def __init__(self, search: "Search") -> None:
        self.problem, self.basis, self.board = search.problem, search.basis, search.board
        self.goal, self.settings = search.goal, search.goal.settings
        self.cache, self.threads, self.shared = search.cache, search.threads, search

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return True

    @classmethod
    def prepared(cls, data: SplitData, settings: FitSettings | ScanSettings) -> SplitData:
        """With whatever it finds for all methods, before any problem is stated."""
        return data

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
    def rounds(self) -> Iterator[Iterable[Any]]:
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

    def summarised(self, summary: Summary) -> Summary:
        """With whatever it has to add."""
        return summary

    def concluded(self, summary: Summary) -> Summary:
        """The same, once the curves are final."""
        return summary

    def first_models(self, ranks: Sequence[int]) -> list[tuple[Model, int]]:
        """Quick curved ones of about these ranks, each with its own, that may help fill holes."""
        return []

    @abstractmethod
    def train_rounds(
        self, executors: "ExecutorFactory", progress: Progress, begin: Callable[[], None]
    ) -> None:
        """Put every job's model on the leaderboard. `begin` is called before any slow one."""

    def _unstored(self, jobs: Sequence[_Job], progress: Progress) -> list[_Job]:
        """Those that no earlier attempt stored. The others join the leaderboard."""
        lacking = []
        for job in jobs:
            if stored := self.cache.stored_model(job.name, progress):
                self._enter(job, stored)
            else:
                lacking.append(job)
        return lacking

    def _keep(self, job: Job | WorkerJob, stored: StoredModel) -> None:
        is_pca = self.name == PCA and self.basis.given  # whose batches may need aligning
        if (is_pca or (stored.weights and self.role != "baseline")) and self.shared.delivers:
            model = loaded(stored, self.basis, [type(self)])
            served = np.flatnonzero(np.isfinite(stored.measurements["distortion"])).tolist()
            added = self.shared.distances.matrices(model, served, job.nested)
            if self.role != "comparison":
                added |= self.shared.batches.arrays(model, served[-1])
            stored = replace(stored, weights=stored.weights | added)
        measurements = self._enter(job, stored).stored.measurements
        if self.stores_models:
            self.cache.write_model(job.name, replace(stored, measurements=measurements))

    def _enter(self, job: Job | WorkerJob, stored: StoredModel) -> Candidate:
        stored = stored if self.builds_on_weights else replace(stored, weights={})
        own = Candidate(
            job.name, self.name, self.role, job.ranks, stored, job.nested, self.complexity
        )
        self.board.add([own := self.shared.folds.judged(own) if self.shared.folds else own])
        return own


class InProcessMethod(Method):
    """Its models take seconds, so this process trains them, those of a round in several threads."""

    by_least_squares: ClassVar[bool] = True
    _reach = -1  # the highest rank that `train_up_to` has come to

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
        model, problem = self.train(job), self.problem
        if self.by_least_squares:
            return problem.calibrated(model, job.ranks)
        return problem.completed(model)

    def fit(self, job: Job) -> StoredModel:
        model = self.trained(job)
        return to_stored(model, self.name, self.problem, self.facts(job), self.measure(model, job))

    def train_rounds(
        self, executors: "ExecutorFactory", progress: Progress, begin: Callable[[], None]
    ) -> None:
        with one_thread():
            for jobs in self._rounds:
                self._train_round(jobs, progress, begin)
                if self._stops and self.shared.count_so_far <= jobs[0].ranks[-1]:
                    return

    def train_up_to(self, rank: float, name: str) -> None:
        """In a fold, which says nothing. It carries on until it has the named model too."""
        while self._reach < rank or name not in self.board:
            if (jobs := next(self._rounds, None)) is None:
                return
            self._train_round(jobs, Progress(), lambda: None)
            self._reach = max([self._reach, *(job.ranks[-1] for job in jobs)])

    @property
    def _stops(self) -> bool:
        return self.goal.stops and self.role != "baseline"

    @cached_property
    def _rounds(self) -> Iterator[list[Job]]:
        rounds = self.rounds()
        return ([job] for own in rounds for job in own) if self._stops else map(list, rounds)

    def _train_round(self, jobs: list[Job], progress: Progress, begin: Callable[[], None]) -> None:
        if not (lacking := self._unstored(jobs, progress)):
            return
        if self.activity:
            begin()
            progress.notice(f"{self.activity}...")
        self.prepare()
        lacking.sort(key=lambda job: -len(job.ranks))  # the longest first
        for job, stored in zip(lacking, in_threads(self.fit, lacking, self.threads), strict=True):
            self._keep(job, stored)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.problem, np.random.default_rng(self.problem.seed))


class TrainerSpec(NamedTuple):
    """Of a `Trainer`. It goes by name, so that this process need not import it, and JAX with it."""

    trainer: str  # "module:Class"
    arguments: tuple[Any, ...]


class Workload(NamedTuple):
    """What a method's workers hold, and the most that it may ask of them."""

    trainer: TrainerSpec
    cost: float  # in the units of its jobs' own
    widest_round: int


class WorkerMethod(Method):
    """Its `WorkerJob`s are trained and measured in other processes, on a GPU or on a cluster."""

    activity = "Training"

    @abstractmethod
    def workload(self) -> Workload:
        """It is asked for only once there is a job to train."""

    @abstractmethod
    def status(self, jobs: Sequence[Any], finished: int) -> str:
        """What the progress says while this round trains."""

    def train_rounds(
        self, executors: "ExecutorFactory", progress: Progress, begin: Callable[[], None]
    ) -> None:
        tally = _Tally(self, progress)

        def on_model(job: WorkerJob, stored: StoredModel) -> None:
            self._keep(job, stored)
            tally.finish(job)

        with ExitStack() as stack:
            stack.callback(tally.end)
            pool: Executor | None = None
            for jobs in map(list, self.rounds()):
                lacking = self._unstored(jobs, progress)
                tally.found([job for job in jobs if job not in lacking])
                if lacking:
                    begin()
                    tally.begin(lacking)
                    pool = pool or stack.enter_context(executors.executor(tally.workload.trainer))
                    pool.run(lacking, tally.check, on_model, tally.workload.widest_round)


class _Tally:
    """Progress in units of work. A method may end early, when nothing more is worth training."""

    def __init__(self, method: WorkerMethod, progress: Progress) -> None:
        self._method, self._progress = method, progress
        self._spent: dict[str, float] = {}
        self._round: Sequence[WorkerJob] = ()
        self._finished, self._status = 0, ""

    @cached_property
    def workload(self) -> Workload:
        return self._method.workload()

    def found(self, stored: Sequence[WorkerJob]) -> None:
        self._spent |= {job.name: job.cost for job in stored}
        self._finished += len(stored)

    def begin(self, jobs: Sequence[WorkerJob]) -> None:
        """Of each round."""
        if not self._round:
            if self._finished:
                self._progress.notice(f"Resuming: {self._finished} fits are already stored.")
            label, spent = str(self._method.activity), sum(self._spent.values())
            self._progress.begin(label, self.workload.cost, spent)
        self._round, self._status = jobs, self._method.status(jobs, self._finished)

    def check(self, job: WorkerJob, step: int) -> None:
        self._show(job, _NEARLY_DONE * min(1, step / job.steps))

    def finish(self, job: WorkerJob) -> None:
        self._finished += 1
        self._status = self._method.status(self._round, self._finished)
        self._show(job, 1)

    def end(self) -> None:
        if self._round:
            self._progress.end()
        elif self._finished:
            self._progress.notice(f"Resuming: all {self._finished} fits are already stored.")

    def _show(self, job: WorkerJob, share: float) -> None:
        self._spent[job.name] = share * job.cost
        self._progress.update(min(self.workload.cost, sum(self._spent.values())), self._status)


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


def task_of(problem: Problem) -> Task:
    return Prediction(problem) if problem.predicts else Reconstruction(problem)


def loaded(stored: StoredModel, basis: Basis, methods: Iterable[type[Method]]) -> Model:
    """As one that reads the scaled features, and gives the outputs that the distortion scores."""
    name = stored.facts["family"]
    if not (method := next((each for each in methods if each.name == name), None)):
        raise InputError(f'This dimscan does not have the method "{name}". Upgrade dimscan.')
    model = method.load(stored, basis)
    if "inputs" in stored.facts:
        model = model.on_components(basis.pca_axes[: stored.facts["inputs"]], basis.targets is None)
    calibration = Calibration.of(stored.weights, basis.distortion)
    gives_logits = not (calibration or basis.distortion.outputs_are_means)
    return replace(model.with_given(basis.effects, gives_logits), calibration=calibration)


def stored_in(cache: Cache, basis: Basis, name: str) -> StoredModel:
    """Plain PCA has no more to it than the basis."""
    in_basis = name == PCA and not (basis.targets or basis.given or basis.distortion.has_shares)
    return StoredModel({"family": PCA}, {}, {}) if in_basis else cache.read_model(name)
