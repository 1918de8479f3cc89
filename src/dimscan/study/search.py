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
    Workspace,
)
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ScanSettings
from dimscan.store.basis import Basis
from dimscan.store.curve import COLUMNS, LINEAR_ENCODER
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import StoredModel
from dimscan.study.filling import filler_for, with_holes_filled
from dimscan.study.signal import SignalMeter
from dimscan.util.threads import in_threads

_Job = TypeVar("_Job", bound=Job | WorkerJob)


@dataclass(frozen=True)
class Search:
    """The families that have had their turn, and their models."""

    prepared: Prepared  # with any holes filled
    problem: Problem
    settings: FitSettings | ScanSettings
    board: Leaderboard
    families: Sequence[Family]
    meter: SignalMeter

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
    checkpoint: Callable[[Search], None] = lambda _: None,
) -> Search:
    """The folder gets the basis, and each model as it ends.

    `checkpoint` gets what there is before any worker starts, and again after Ctrl-C among them.
    """
    filler, threads = None, executors.threads
    if prepared.hole_counts:
        stored = folder.stored_basis()  # the stored models were trained on the rows that it gives
        filler = (stored and stored.filler) or filler_for(
            prepared, settings.encoder != "pca", threads
        )
        prepared, filler = with_holes_filled(prepared, filler, threads)
    problem = Problem.of(prepared, settings.seed)
    workspace = Workspace(folder, Basis.of(prepared, problem.pca, filler), threads)
    folder.write_basis(workspace.basis)
    rule = (
        PredictionRule(len(problem.validation_units)) if problem.predicts else reconstruction_rule
    )
    board = Leaderboard(rule, only=COLUMNS if settings.encoder == "columns" else None)
    searched: list[Family] = []
    meter = SignalMeter(problem, workspace.basis, board, folder, threads)
    found = Search(prepared, problem, settings, board, searched, meter)
    supported = (kind for kind in families if kind.supports(problem))
    for kind in sorted(supported, key=lambda kind: issubclass(kind, WorkerFamily)):
        # A folder with no linear variables is of the first release, and keeps that one's search.
        if issubclass(kind, WorkerFamily) and meter.applies and board.of_family(LINEAR_ENCODER):
            workspace = workspace._replace(signal_count=meter.count)
        searched.append(family := kind(problem, settings, board, workspace))
        if isinstance(family, InProcessFamily):
            _in_process(family, folder, progress)
        elif isinstance(family, WorkerFamily) and (workload := family.workload()):
            checkpoint(found)
            try:
                _in_workers(family, workload, folder, executors, progress)
            except KeyboardInterrupt:
                checkpoint(found)
                raise
    return found


def _in_process(family: InProcessFamily, folder: RunFolder, progress: Progress) -> None:
    keep = _keeper(family, folder)
    for jobs in family.rounds():
        if lacking := _lacking(family, jobs, folder, progress):
            family.prepare()
            lacking.sort(key=lambda job: -len(job.ranks))  # the longest first
            for job, stored in zip(
                lacking, in_threads(family.fit, lacking, family.workspace.threads), strict=True
            ):
                keep(job, stored)


def _in_workers(
    family: WorkerFamily,
    workload: Workload,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> None:
    keep, tally = _keeper(family, folder), _Tally(workload, progress)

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
    kind = (family.name, family.role)
    return Candidate(job.name, *kind, job.ranks, stored, job.nested, family.complexity)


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
