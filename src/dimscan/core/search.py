"""Ask each method for jobs, train them or find them stored, and put them on the leaderboard."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NoReturn, Protocol, Self, TypeVar

from dimscan.core.cache import Cache, StoredModel
from dimscan.core.data import Basis, SplitData
from dimscan.core.filling import filler_for, with_holes_filled
from dimscan.core.leaderboard import Candidate, Leaderboard, SelectionRule
from dimscan.core.method import (
    CurveModels,
    InProcessMethod,
    Job,
    Method,
    TrainerSpec,
    WorkerJob,
    WorkerMethod,
    Workload,
    loaded,
    stored_in,
    task_of,
)
from dimscan.core.problem import Problem
from dimscan.core.signal_meter import SignalMeter
from dimscan.core.summary_parts import BEST, COLUMNS, PCA, Curve
from dimscan.core.task import Task
from dimscan.models.base import Model
from dimscan.numerics.threads import in_threads
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ScanSettings, Tolerance

_Job = TypeVar("_Job", bound=Job | WorkerJob)
_NEARLY_DONE = 0.95  # where a job's share of the bar waits, if it runs longer than expected


@dataclass(frozen=True)
class Goal:
    """What is wanted of a fit."""

    settings: FitSettings | ScanSettings
    methods: Sequence[type[Method]]  # in the order of their turns, so the baselines come first
    tolerance: Tolerance | None = None  # reported beside the standard six
    repeats: int = 1  # trainings in all, each with its own seed
    checks: bool = True  # whether to measure the signal, the intervals and the repeatability

    def seeded(self, seed: int) -> Self:
        return replace(self, settings=replace(self.settings, seed=seed))

    def problem(self, data: SplitData) -> Problem:
        return Problem.of(data, self.settings.seed).screened()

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
    methods: list[Method] = field(default_factory=list)  # those that have had their turn

    @property
    def basis(self) -> Basis:
        return self.data.basis

    @cached_property
    def task(self) -> Task:
        return task_of(self.problem)

    @cached_property
    def board(self) -> Leaderboard:
        only = COLUMNS if self.goal.settings.encoder == "columns" else None
        return Leaderboard(self.goal.rule(self.problem), only=only)

    @cached_property
    def meter(self) -> SignalMeter:
        return SignalMeter(self.problem, self.basis, self.board, self.model, self.threads)

    def curves(self) -> dict[str, Curve]:
        """PCA's first, and the best last. Of two with one name, the earlier method's."""
        every = [curve for method in self.methods for curve in method.curves()]
        every.append(CurveModels(BEST, "dimscan", self.board.leaders))
        found: dict[str, Curve] = {}
        for each in sorted(every, key=lambda curve: curve.name != PCA):
            found.setdefault(each.name, each.measured(self.board.test_d0))
        return found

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
    data = _filled(data, goal, cache, executors.threads) if data.has_holes else data
    problem = goal.problem(data)
    data = replace(data, basis=data.basis.with_components(problem.pca, data.parts))
    cache.write_basis(data.basis)
    found = Search(data, problem, goal, cache, executors.threads)
    methods = [kind(found) for kind in goal.methods if kind.supports(problem)]
    found.methods = sorted(methods, key=lambda each: bool(each.activity))
    begin = functools.cache(lambda: checkpoint(found))
    for method in found.methods:
        try:
            if isinstance(method, InProcessMethod):
                _in_process(method, progress, begin)
            elif isinstance(method, WorkerMethod):
                _in_workers(method, executors, progress, begin)
        except KeyboardInterrupt:
            if method.activity:
                checkpoint(found)
            raise
    return found


def _filled(data: SplitData, goal: Goal, cache: Cache, threads: int | None) -> SplitData:
    def offer(problem: Problem, ranks: Sequence[int]) -> list[tuple[Model, int]]:
        first = Search(data, problem, Goal(FitSettings(), goal.methods), threads=threads)
        methods = (kind(first) for kind in goal.methods if kind.supports(problem))
        return [each for method in methods for each in method.first_models(ranks)]

    stored = cache.stored_basis()  # the stored models were trained on the rows that it gives
    filler = (stored and stored.filler) or filler_for(data, offer, threads)
    return with_holes_filled(data, filler, threads)


def _in_process(method: InProcessMethod, progress: Progress, begin: Callable[[], None]) -> None:
    for jobs in method.rounds():
        if lacking := _lacking(method, jobs, progress):
            if method.activity:
                begin()
                progress.notice(f"{method.activity}...")
            method.prepare()
            lacking.sort(key=lambda job: -len(job.ranks))  # the longest first
            trained = in_threads(method.fit, lacking, method.threads)
            for job, stored in zip(lacking, trained, strict=True):
                _keep(method, job, stored)


def _in_workers(
    method: WorkerMethod, executors: ExecutorFactory, progress: Progress, begin: Callable[[], None]
) -> None:
    tally = _Tally(method, progress)

    def on_model(job: WorkerJob, stored: StoredModel) -> None:
        _keep(method, job, stored)
        tally.finish(job)

    with ExitStack() as stack:
        stack.callback(tally.end)
        pool: Executor | None = None
        for jobs in method.rounds():
            lacking = _lacking(method, jobs, progress)
            tally.found([job for job in jobs if job not in lacking])
            if lacking:
                begin()
                tally.begin(lacking)
                pool = pool or stack.enter_context(executors.executor(tally.workload.trainer))
                pool.run(lacking, tally.check, on_model, tally.workload.widest_round)


def _lacking(method: Method, jobs: Sequence[_Job], progress: Progress) -> list[_Job]:
    """Those that no earlier attempt stored. The others join the leaderboard."""
    lacking = []
    for job in jobs:
        if stored := method.cache.stored_model(job.name, progress):
            _enter(method, job, stored)
        else:
            lacking.append(job)
    return lacking


def _keep(method: Method, job: Job | WorkerJob, stored: StoredModel) -> None:
    if method.stores_models:
        method.cache.write_model(job.name, stored)
    _enter(method, job, stored)


def _enter(method: Method, job: Job | WorkerJob, stored: StoredModel) -> None:
    stored = stored if method.builds_on_weights else replace(stored, weights={})
    kind = (method.name, method.role)
    method.board.add([Candidate(job.name, *kind, job.ranks, stored, job.nested, method.complexity)])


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
