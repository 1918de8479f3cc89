"""Give each method its turn to put models on one leaderboard."""

import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NoReturn, Protocol, Self, TypeVar, get_args

import numpy as np

from dimscan.core.batches import Batches
from dimscan.core.cache import Cache, StoredModel
from dimscan.core.data import Basis, SplitData
from dimscan.core.distances import Distances
from dimscan.core.filling import filler_for, with_holes_filled
from dimscan.core.leaderboard import Leaderboard, SelectionRule, along
from dimscan.core.method import (
    CurveModels,
    InProcessMethod,
    Method,
    TrainerSpec,
    WorkerJob,
    WorkerMethod,
    loaded,
    stored_in,
    task_of,
)
from dimscan.core.pooling import FoldSearches
from dimscan.core.problem import Problem
from dimscan.core.signal_meter import SignalMeter
from dimscan.core.summary_parts import ANGLES, BEST, COLUMNS, NESTED, PCA, Curve
from dimscan.core.task import Task
from dimscan.core.trial import NetworkTrial
from dimscan.errors import InputError
from dimscan.models.base import Model
from dimscan.models.filler import Filler
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.settings import FEWEST_TO_TRAIN, FitSettings, ScanSettings, Tolerance

Check = Literal["intervals", "signal", "repeatability", "neighbours", "without_given", "angles"]
_TRIAL = "trial"  # the place in the cache of the split on which networks are tried
_Job = TypeVar("_Job", bound=WorkerJob)


@dataclass(frozen=True)
class Goal:
    """What is wanted of a fit."""

    settings: FitSettings | ScanSettings
    methods: Sequence[type[Method]]  # in the order of their turns, so the baselines come first
    tolerance: Tolerance | None = None  # reported beside the standard six
    repeats: int = 1  # trainings in all, each with its own seed
    checks: Collection[Check] = get_args(Check)  # what to measure beside the errors
    stops: bool = False  # whether no rank is wanted beyond the count at that tolerance

    @property
    def repeats_weights(self) -> bool:
        """Whether to measure how well linear variables repeat. A rotation would undo that."""
        return "repeatability" in self.checks and not self.settings.rotate

    def seeded(self, seed: int) -> Self:
        return replace(self, settings=replace(self.settings, seed=seed))

    def problem(self, data: SplitData) -> Problem:
        return Problem.of(data, self.settings.seed, self.settings.rank).screened()

    def rule(self, problem: Problem) -> SelectionRule:
        return task_of(problem).rule()


class Executor(Protocol):
    """Trains jobs on one data set."""

    def run(
        self,
        jobs: Sequence[_Job],
        on_check: Callable[[_Job, int], None],
        on_model: Callable[[_Job, StoredModel], None],
        most_at_once: int | None = None,
    ) -> None:
        """Start the jobs in order, and pass on each check and each finished fit as it comes.

        `most_at_once` is the size of the largest call to come, if that is larger than this one.
        """


@dataclass(frozen=True)
class ExecutorFactory:
    executor: Callable[[TrainerSpec], AbstractContextManager[Executor]]  # leaving it stops its work
    threads: int | None  # for what this process measures itself; None is one a core


def _no_executor(trainer: TrainerSpec) -> NoReturn:
    raise ValueError("networks train in workers, so this goal needs `executors`")


NO_WORKERS = ExecutorFactory(_no_executor, None)


@dataclass(eq=False)
class Search:
    """What the methods share: one problem, and the models that they have trained for it."""

    data: SplitData  # with any holes filled
    problem: Problem
    goal: Goal
    cache: Cache = field(default_factory=Cache)
    threads: int | None = None  # None is one a core
    methods: list[Method] = field(default_factory=list)  # in the order of their turns
    folds: FoldSearches | None = None  # which judge its models, if those learn from all rows
    delivers: bool = True  # or else its models are only measured

    @classmethod
    def of(cls, data: SplitData, goal: Goal, cache: Cache, threads: int | None) -> Self:
        """With any holes filled, and its folds begun. The cache gets the basis."""
        for kind in goal.methods:
            data = kind.prepared(data, goal.settings)
        data = _filled(data, goal, cache, threads) if data.has_holes else data
        with one_thread(data.parts.train.values.size):
            problem = goal.problem(data)
            basis = data.basis.with_components(problem.pca, problem.parts)
        # Only networks take long enough to be worth storing.
        is_slow = len(data.folds) == 1 and getattr(goal.settings, "network_efforts", None)
        own = cache.within(_TRIAL) if is_slow else None
        each = [
            cls.tester(fold, goal, own or Cache(), 1 if len(data.folds) > 1 else threads)
            for fold in data.folds
        ]
        if each:  # a filler needs errors on rows that did not give the axes
            errors = [np.asarray(fold.basis.pca_errors) for fold in each]
            shortest = min(map(len, errors))
            basis = replace(basis, pca_errors=np.mean([own[:shortest] for own in errors], axis=0))
        cache.write_basis(basis)
        data = replace(data, basis=basis, folds=tuple(fold.data for fold in each))
        found = cls(data, problem, goal, cache, threads)
        found.folds = FoldSearches(found, each) if each else None
        methods = [kind(found) for kind in goal.methods if kind.supports(problem)]
        found.methods = sorted(methods, key=lambda each: bool(each.activity))
        return found

    @classmethod
    def tester(cls, data: SplitData, goal: Goal, cache: Cache, threads: int | None) -> Self:
        """One whose models are only measured."""
        found = cls.of(data, replace(goal, checks=()), cache, threads)
        found.delivers = False
        return found

    def advance(self, method: str, rank: float, name: str = "") -> None:
        """Train that method's models up to this rank and name, if they take only seconds."""
        for each in self.methods:
            if each.name == method and isinstance(each, InProcessMethod):
                each.train_up_to(rank, name)

    def run_trial(
        self, executors: ExecutorFactory, progress: Progress, begin: Callable[[], None]
    ) -> "Search":
        """The split on which its networks are tried, with the models that they build on."""
        assert self.folds
        trial = self.folds.searches[0]
        if self.data.trial:
            cache = self.cache.within(_TRIAL)
            trial = self.tester(self.data.trial(), self.goal, cache, self.threads)
            self.folds.trial = NetworkTrial(
                trial, Leaderboard(self.board.rule, self.board.candidates)
            )
        for method in trial.methods:
            if isinstance(method, WorkerMethod):
                method.train_rounds(executors, progress, begin)
            elif method.name not in (COLUMNS, NESTED):  # which no network builds on
                trial.advance(method.name, math.inf)
        return trial

    def columns_in(self, other: "Search", values: FloatArray) -> FloatArray:
        """From (the other's scaled columns, any) to the same of its own. More may vary in those."""
        every = np.zeros((len(self.basis.scaler.varying), values.shape[1]))
        every[other.basis.scaler.varying] = values
        return every[self.basis.scaler.varying]

    @property
    def basis(self) -> Basis:
        return self.data.basis

    @cached_property
    def task(self) -> Task:
        return task_of(self.problem)

    @cached_property
    def board(self) -> Leaderboard:
        only = {"columns": COLUMNS, "angles": ANGLES}.get(self.goal.settings.encoder)
        return Leaderboard(self.goal.rule(self.problem), only=only)

    @cached_property
    def meter(self) -> SignalMeter:
        return SignalMeter(self)

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.problem, self.basis, applies=self.goal.settings.kind == "fit")

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.problem, self.basis.given)

    @property
    def count_so_far(self) -> float:
        """At the goal's tolerance, on the test rows. No model depends on it."""
        errors, tolerance = along(self.board.leaders, "distortion"), self.goal.tolerance
        return effective_dimension(errors, float(tolerance or 0)) or math.inf

    def curves(self) -> dict[str, Curve]:
        """PCA's first, and the best last. Of two with one name, the earlier method's."""
        every = [curve for method in self.methods for curve in method.curves()]
        every.append(CurveModels(BEST, "dimscan", self.board.leaders))
        found: dict[str, Curve] = {}
        for each in sorted(every, key=lambda curve: curve.name != PCA):
            found.setdefault(each.name, self._where_searched(each).measured(self.board.test_d0))
        return found

    def _where_searched(self, curve: CurveModels) -> CurveModels:
        """At other ranks, PCA would pass for the best. It has all, unless each takes a fit."""
        lowest = self.problem.only_rank or 0
        if curve.name == PCA and not (lowest and self.problem.distortion.has_shares):
            return curve
        highest = lowest or (self.count_so_far if self.goal.stops else math.inf)
        own = (each if lowest <= k <= highest else None for k, each in enumerate(curve.models))
        return curve._replace(models=[curve.models[0], *list(own)[1:]])

    def model(self, name: str) -> Model:
        return loaded(stored_in(self.cache, self.basis, name), self.basis, self.goal.methods)


def search(
    data: SplitData,
    goal: Goal,
    cache: Cache,
    executors: ExecutorFactory,
    progress: Progress,
    checkpoint: Callable[[Search], None] = lambda _: None,
) -> Search:
    """The cache gets the basis, and each model as it ends.

    `checkpoint` gets the instant answer before anything more is trained, and what there is after
    a later Ctrl-C.
    """
    found = Search.of(data, goal, cache, executors.threads)
    begin = functools.cache(lambda: checkpoint(found))
    for place, method in enumerate(found.methods, 1):
        try:
            method.train_rounds(executors, progress, begin)
        except KeyboardInterrupt:
            if method.activity:
                checkpoint(found)
            raise
        if not any(each.activity is None for each in found.methods[place:]):
            _require_rank(found)
    return found


def _require_rank(found: Search) -> None:
    """Once the quick methods have had their turn."""
    problem, most = found.problem, len(found.board.leaders) - 1
    if not problem.rank or problem.rank <= most:
        return
    why = ""
    if problem.predicts and found.data.fewest_trained < FEWEST_TO_TRAIN:
        why = f" With under {FEWEST_TO_TRAIN} training rows, the model is linear."
    raise InputError.of(
        "{--rank} is more than can be found in these data.{why} Ask for at most {most:,}.",
        rank=problem.rank,
        why=why,
        most=most,
    )


def fitted_filler(
    data: SplitData,
    methods: Iterable[type[Method]],
    threads: int | None,
    rank: int | None = None,
    patterns: BoolArray | None = None,
) -> Filler:
    """With the help of these methods' quick models. The rest is as for `filler_for`."""

    def offer(problem: Problem, ranks: Sequence[int]) -> list[tuple[Model, int]]:
        first = Search(data, problem, Goal(FitSettings(), [*methods], checks=()), threads=threads)
        own = (kind(first) for kind in methods if kind.supports(problem))
        return [each for method in own for each in method.first_models(ranks)]

    return filler_for(data, offer, threads, rank, patterns)


def _filled(data: SplitData, goal: Goal, cache: Cache, threads: int | None) -> SplitData:
    """The filler knows only what any given columns leave."""
    stored = cache.stored_basis()  # the stored models were trained on the rows that it gives
    filler, given = stored.filler if stored else None, data.basis.effects
    if given.columns:
        data = data.with_inputs(lambda rows: given.joined(given.left(rows), given.split(rows)[1]))
    filler = filler or fitted_filler(data, goal.methods, threads, goal.settings.rank)
    data = with_holes_filled(data, filler, threads)
    return (
        data.with_inputs(lambda rows: given.restored(*given.split(rows))) if given.columns else data
    )
