"""Ask each family for jobs, train them or find them stored, and put them on the leaderboard."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.evaluation.leaderboard import Candidate, Leaderboard, SelectionRule
from dimscan.evaluation.problem import Problem
from dimscan.evaluation.rules import PredictionRule
from dimscan.families.base import (
    CurveModels,
    Family,
    InProcessFamily,
    Job,
    WorkerFamily,
    WorkerJob,
    Workload,
)
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ScanSettings
from dimscan.store.basis import Basis
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import StoredModel

_Job = TypeVar("_Job", bound=Job | WorkerJob)


@dataclass(frozen=True)
class Search:
    """A finished one."""

    prepared: Prepared
    problem: Problem
    settings: FitSettings | ScanSettings
    board: Leaderboard
    families: Sequence[Family]

    def curves(self) -> list[CurveModels]:
        return [curve for family in self.families for curve in family.curves()]


def search(
    prepared: Prepared,
    settings: FitSettings | ScanSettings,
    families: Iterable[type[Family]],
    reconstruction_rule: SelectionRule,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> Search:
    """The folder gets the basis, and each model as it ends."""
    problem = Problem.of(prepared, settings.seed)
    folder.write_basis(Basis.of(prepared, problem.pca))
    checked = len(problem.validation_units)
    board = Leaderboard(PredictionRule(checked) if problem.predicts else reconstruction_rule)
    searched = []
    for kind in families:
        if kind.supports(problem):
            searched.append(family := kind(problem, settings, board))
            if isinstance(family, WorkerFamily):
                _in_workers(family, folder, executors, progress)
            else:
                assert isinstance(family, InProcessFamily)
                _in_process(family, folder, progress)
    return Search(prepared, problem, settings, board, searched)


def _in_process(family: InProcessFamily, folder: RunFolder, progress: Progress) -> None:
    keep = _keeper(family, folder)
    for jobs in family.rounds():
        for job in _lacking(family, jobs, folder, progress):
            keep(job, family.fit(job))


def _in_workers(
    family: WorkerFamily, folder: RunFolder, executors: ExecutorFactory, progress: Progress
) -> None:
    workload, keep = family.workload(), _keeper(family, folder)
    tally = _Tally(workload, progress)

    def on_model(job: WorkerJob, stored: StoredModel) -> None:
        keep(job, stored)
        tally.finish(job)

    try:
        with executors.executor(workload.trainer) as pool:
            for jobs in family.rounds():
                lacking = _lacking(family, jobs, folder, progress)
                tally.found([job for job in jobs if job not in lacking])
                if lacking:
                    tally.begin()
                    pool.run(lacking, tally.check, on_model, workload.widest_round)
    finally:
        tally.end()


def _lacking(
    family: Family, jobs: Sequence[_Job], folder: RunFolder, progress: Progress
) -> list[_Job]:
    """Those that no earlier attempt stored. The others join the leaderboard."""
    stored = [(job, folder.stored_model(job.name, progress)) for job in jobs]
    family.board.add(_candidate(family, job, found) for job, found in stored if found)
    return [job for job, found in stored if not found]


def _keeper(family: Family, folder: RunFolder) -> Callable[[Job | WorkerJob, StoredModel], None]:
    def keep(job: Job | WorkerJob, stored: StoredModel) -> None:
        if family.stores_models:
            folder.write_model(job.name, stored)
        family.board.add([_candidate(family, job, stored)])

    return keep


def _candidate(family: Family, job: Job | WorkerJob, stored: StoredModel) -> Candidate:
    return Candidate(job.name, family.name, family.role, job.ranks, stored, job.nested)


class _Tally:
    """Progress through the budget. A fit ends early when nothing more is worth training."""

    def __init__(self, workload: Workload, progress: Progress) -> None:
        self._workload, self._progress = workload, progress
        self._spent: dict[str, float] = {}
        self._finished, self._begun = 0, False

    def found(self, stored: Sequence[WorkerJob]) -> None:
        self._spent |= {job.name: job.cost for job in stored}
        self._finished += len(stored)

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            if self._finished:
                self._progress.notice(f"Resuming: {self._finished} fits are already stored.")
            self._progress.begin(
                self._workload.activity, self._workload.cost, sum(self._spent.values())
            )

    def check(self, job: WorkerJob, step: int) -> None:
        self._spent[job.name] = job.cost * step / job.steps
        done = min(self._workload.cost, sum(self._spent.values()))
        self._progress.update(done, f"{self._finished} of at most {self._workload.jobs}")

    def finish(self, job: WorkerJob) -> None:
        self._finished += 1
        self.check(job, job.steps)

    def end(self) -> None:
        if self._begun:
            self._progress.end()
        elif self._finished:
            self._progress.notice(f"Resuming: all {self._finished} fits are already stored.")
