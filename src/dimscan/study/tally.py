"""What a fit says while its networks train."""

from collections.abc import Sequence
from functools import cached_property

from dimscan.families.base import WorkerFamily, WorkerJob, Workload
from dimscan.progress import Progress
from dimscan.settings import USUAL_TOLERANCE
from dimscan.stats.curves import effective_dimension, excess_over
from dimscan.util.wording import percent, variables

_LOOSER = (0.05, 0.1, 0.2, 0.5, 0.8, 0.9)
_MOST_NAMED = 4


class Tally:
    """Progress through the budget. A fit ends early when nothing more is worth training."""

    def __init__(self, family: WorkerFamily, progress: Progress) -> None:
        self._family, self._progress = family, progress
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
