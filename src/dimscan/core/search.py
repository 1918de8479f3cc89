"""Ask each method for jobs, train them or find them stored, and put them on the leaderboard."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from dimscan.core.basis import Basis
from dimscan.core.cache import StoredModel
from dimscan.core.curve import COLUMNS, LINEAR_ENCODER
from dimscan.core.filling import filler_for, with_holes_filled
from dimscan.core.leaderboard import Candidate, Leaderboard, SelectionRule
from dimscan.core.method import (
    CurveModels,
    InProcessMethod,
    Job,
    Method,
    WorkerJob,
    WorkerMethod,
    Workload,
    Workspace,
)
from dimscan.core.problem import Problem
from dimscan.core.rules import PredictionRule
from dimscan.core.signal_meter import SignalMeter
from dimscan.intake.prepare import Prepared
from dimscan.numerics.curves import effective_dimension, excess_over
from dimscan.numerics.threads import in_threads
from dimscan.progress import Progress
from dimscan.settings import USUAL_TOLERANCE, FitSettings, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.wording import percent, variables
from dimscan.workers.executor import ExecutorFactory

_Job = TypeVar("_Job", bound=Job | WorkerJob)

_LOOSER = (0.05, 0.1, 0.2, 0.5, 0.8, 0.9)
_MOST_NAMED = 4


@dataclass(frozen=True)
class Search:
    """The methods that have had their turn, and their models."""

    prepared: Prepared  # with any holes filled
    problem: Problem
    settings: FitSettings | ScanSettings
    board: Leaderboard
    methods: Sequence[Method]
    meter: SignalMeter

    def curves(self) -> list[CurveModels]:
        """Of two with one name, the earlier method's."""
        found: dict[str, CurveModels] = {}
        for curve in (curve for method in self.methods for curve in method.curves()):
            found.setdefault(curve.name, curve)
        return list(found.values())


def search(
    prepared: Prepared,
    settings: FitSettings | ScanSettings,
    methods: Iterable[type[Method]],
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
    searched: list[Method] = []
    meter = SignalMeter(problem, workspace.basis, board, folder, threads)
    found = Search(prepared, problem, settings, board, searched, meter)
    supported = [kind for kind in methods if kind.supports(problem)]
    for kind in (kind for kind in supported if not kind.activity):
        searched.append(method := kind(problem, settings, board, workspace))
        assert isinstance(method, InProcessMethod)
        _in_process(method, folder, progress)
    # A folder with no linear variables is of the first release, whose search had no signal count.
    if meter.applies and board.of_method(LINEAR_ENCODER):
        workspace = workspace._replace(signal_count=meter.count)
    later = [kind(problem, settings, board, workspace) for kind in supported if kind.activity]
    searched += later
    begin = cache(lambda: checkpoint(found))
    try:
        for method in later:
            if isinstance(method, InProcessMethod):
                _in_process(method, folder, progress, begin)
            elif isinstance(method, WorkerMethod):
                _in_workers(method, folder, executors, progress, begin)
    except KeyboardInterrupt:
        checkpoint(found)
        raise
    return found


def _in_process(
    method: InProcessMethod,
    folder: RunFolder,
    progress: Progress,
    begin: Callable[[], None] = lambda: None,
) -> None:
    keep = _keeper(method, folder)
    for jobs in method.rounds():
        if lacking := _lacking(method, jobs, folder, progress):
            begin()
            if method.activity:
                progress.notice(f"{method.activity}...")
            method.prepare()
            lacking.sort(key=lambda job: -len(job.ranks))  # the longest first
            for job, stored in zip(
                lacking, in_threads(method.fit, lacking, method.workspace.threads), strict=True
            ):
                keep(job, stored)


def _in_workers(
    method: WorkerMethod,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
    begin: Callable[[], None],
) -> None:
    keep, tally = _keeper(method, folder), Tally(method, progress)

    def on_model(job: WorkerJob, stored: StoredModel) -> None:
        keep(job, stored)
        tally.finish(job)

    with ExitStack() as stack:
        stack.callback(tally.end)
        pool = cache(lambda: stack.enter_context(executors.executor(tally.workload.trainer)))
        for jobs in method.rounds():
            lacking = _lacking(method, jobs, folder, progress)
            tally.found([job for job in jobs if job not in lacking])
            if lacking:
                begin()
                tally.begin(lacking)
                pool().run(lacking, tally.check, on_model, tally.workload.widest_round)


def _lacking(
    method: Method, jobs: Sequence[_Job], folder: RunFolder, progress: Progress
) -> list[_Job]:
    """Those that no earlier attempt stored. The others join the leaderboard."""
    stored = [(job, folder.stored_model(job.name, progress)) for job in jobs]
    method.board.add(_candidate(method, job, found) for job, found in stored if found)
    return [job for job, found in stored if not found]


def _keeper(method: Method, folder: RunFolder) -> Callable[[Job | WorkerJob, StoredModel], None]:
    def keep(job: Job | WorkerJob, stored: StoredModel) -> None:
        if method.stores_models:
            folder.write_model(job.name, stored)
        method.board.add([_candidate(method, job, stored)])

    return keep


def _candidate(method: Method, job: Job | WorkerJob, stored: StoredModel) -> Candidate:
    kind = (method.name, method.role)
    return Candidate(job.name, *kind, job.ranks, stored, job.nested, method.complexity)


class Tally:
    """Progress through the budget. A fit ends early when nothing more is worth training."""

    def __init__(self, method: WorkerMethod, progress: Progress) -> None:
        self._family, self._progress = method, progress
        self._spent: dict[str, float] = {}
        self._round: list[WorkerJob] = []
        self._finished, self._begun, self._so_far = 0, False, ""

    @cached_property
    def workload(self) -> Workload:
        return self._family.workload()

    def found(self, stored: Sequence[WorkerJob]) -> None:
        self._spent |= {job.name: job.cost for job in stored}
        self._finished += len(stored)

    def begin(self, jobs: Sequence[WorkerJob]) -> None:
        """Of each round."""
        self._round, self._so_far = list(jobs), self._count()
        if not self._begun:
            self._begun = True
            if self._finished:
                self._progress.notice(f"Resuming: {self._finished} fits are already stored.")
            self._progress.begin(
                str(self._family.activity), self.workload.cost, sum(self._spent.values())
            )

    def check(self, job: WorkerJob, step: int) -> None:
        self._spent[job.name] = job.cost * step / job.steps
        done = min(self.workload.cost, sum(self._spent.values()))
        self._progress.update(done, "; ".join(filter(None, (self._training(), self._so_far))))

    def finish(self, job: WorkerJob) -> None:
        self._finished += 1
        self._so_far = self._count()
        self.check(job, job.steps)

    def end(self) -> None:
        if self._begun:
            self._progress.end()
        elif self._finished:
            self._progress.notice(f"Resuming: all {self._finished} fits are already stored.")

    def _training(self) -> str:
        if any(job.nested for job in self._round):
            return "for any number of variables"
        *fewer, most = sorted({job.ranks[0] for job in self._round})
        if len(fewer) >= _MOST_NAMED:
            return f"for {fewer[0]} to {variables(most)}"
        return f"for {', '.join(map(str, fewer))}{' and ' * bool(fewer)}{variables(most)}"

    def _count(self) -> str:
        """On validation rows, and so only about the count that the test rows will give."""
        board, aim = self._family.board, getattr(self._family.settings, "aim", None)
        errors, floor = board.errors, board.floor_rank
        if floor == 0:
            return ""
        judged = errors if floor is None else excess_over(errors, errors[floor])
        for tolerance in [aim] if aim else (USUAL_TOLERANCE, *_LOOSER):
            count = effective_dimension(judged, tolerance)
            if count and (aim or floor or count <= self.workload.highest_rank):
                return f"best so far, about {count} at {percent(tolerance)}"
        return ""
