"""Ask each family for jobs, train them or find them stored, and put them on the leaderboard."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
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
from dimscan.study.tally import Tally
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
        """Of two with one name, the earlier family's."""
        found: dict[str, CurveModels] = {}
        for curve in (curve for family in self.families for curve in family.curves()):
            found.setdefault(curve.name, curve)
        return list(found.values())


def search(
    prepared: Prepared,
    settings: FitSettings | ScanSettings,
    families: Iterable[type[Family]],
    reconstruction_rule: SelectionRule,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
    checkpoint: Callable[[Search], None] = lambda _: None,
    settled: bool = False,
    screens: bool = False,
) -> Search:
    """The folder gets the basis, and each model as it ends.

    `checkpoint` gets the instant answer before anything more is trained, and what there is after
    a later Ctrl-C. A search that `screens` chooses on a sample of the validation rows.
    """
    filler, threads = None, executors.threads
    if prepared.hole_counts:
        stored = folder.stored_basis()  # the stored models were trained on the rows that it gives
        filler = (stored and stored.filler) or filler_for(
            prepared, settings.encoder != "pca", threads
        )
        prepared, filler = with_holes_filled(prepared, filler, threads)
    problem = Problem.of(prepared, settings.seed)
    problem = problem.screened() if screens else problem
    workspace = Workspace(folder, Basis.of(prepared, problem.pca, filler), threads, settled=settled)
    folder.write_basis(workspace.basis)
    rule = (
        PredictionRule(len(problem.validation_units)) if problem.predicts else reconstruction_rule
    )
    board = Leaderboard(rule, only=COLUMNS if settings.encoder == "columns" else None)
    searched: list[Family] = []
    meter = SignalMeter(problem, workspace.basis, board, folder, threads)
    found = Search(prepared, problem, settings, board, searched, meter)
    supported = [kind for kind in families if kind.supports(problem)]
    for kind in (kind for kind in supported if not kind.activity):
        searched.append(family := kind(problem, settings, board, workspace))
        assert isinstance(family, InProcessFamily)
        _in_process(family, folder, progress)
    # A folder with no linear variables is of the first release, whose search had no signal count.
    if meter.applies and board.of_family(LINEAR_ENCODER):
        workspace = workspace._replace(signal_count=meter.count)
    later = [kind(problem, settings, board, workspace) for kind in supported if kind.activity]
    searched += later
    begin = cache(lambda: checkpoint(found))
    try:
        for family in later:
            if isinstance(family, InProcessFamily):
                _in_process(family, folder, progress, begin)
            elif isinstance(family, WorkerFamily):
                _in_workers(family, folder, executors, progress, begin)
    except KeyboardInterrupt:
        checkpoint(found)
        raise
    return found


def _in_process(
    family: InProcessFamily,
    folder: RunFolder,
    progress: Progress,
    begin: Callable[[], None] = lambda: None,
) -> None:
    keep = _keeper(family, folder)
    for jobs in family.rounds():
        if lacking := _lacking(family, jobs, folder, progress):
            begin()
            if family.activity:
                progress.notice(f"{family.activity}...")
            family.prepare()
            lacking.sort(key=lambda job: -len(job.ranks))  # the longest first
            for job, stored in zip(
                lacking, in_threads(family.fit, lacking, family.workspace.threads), strict=True
            ):
                keep(job, stored)


def _in_workers(
    family: WorkerFamily,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
    begin: Callable[[], None],
) -> None:
    keep, tally = _keeper(family, folder), Tally(family, progress)

    def on_model(job: WorkerJob, stored: StoredModel) -> None:
        keep(job, stored)
        tally.finish(job)

    with ExitStack() as stack:
        stack.callback(tally.end)
        pool = cache(lambda: stack.enter_context(executors.executor(tally.workload.trainer)))
        for jobs in family.rounds():
            lacking = _lacking(family, jobs, folder, progress)
            tally.found([job for job in jobs if job not in lacking])
            if lacking:
                begin()
                tally.begin(lacking)
                pool().run(lacking, tally.check, on_model, tally.workload.widest_round)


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
