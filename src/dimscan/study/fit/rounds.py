"""Train a plan's rounds, or find them stored."""

from collections.abc import Callable, Iterable, Mapping

from dimscan.compute.executor import Executor
from dimscan.families.network.jobs import Job
from dimscan.progress import Progress
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import StoredModel

# From the jobs that have finished, which grow as it is gone through, to the rounds.
Rounds = Callable[[Mapping[Job, StoredModel]], Iterable[list[Job]]]


def train_rounds(
    rounds: Rounds,
    cost: float,
    widest: int,
    executor: Executor,
    folder: RunFolder,
    progress: Progress,
) -> dict[Job, StoredModel]:
    """`cost` is that of the whole budget, and `widest` the most jobs in one round."""
    finished: dict[Job, StoredModel] = {}
    tally = _Tally(cost, progress)

    def keep(job: Job, fit: StoredModel) -> None:
        folder.write_fit(job.name, fit)
        finished[job] = fit
        tally.finish(job)

    try:
        with executor as pool:
            for jobs in rounds(finished):
                for job in jobs:
                    if (fit := folder.stored_fit(job.name, progress)) is not None:
                        finished[job] = fit
                if missing := [job for job in jobs if job not in finished]:
                    tally.resume(list(finished))
                    pool.run(missing, tally.check, keep, widest)
    finally:
        tally.end(len(finished))
    return finished


class _Tally:
    """Progress through the budget. A fit ends early when nothing more is worth training."""

    def __init__(self, total: float, progress: Progress) -> None:
        self._total, self._progress = total, progress
        self._spent: dict[Job, float] = {}
        self._finished = 0
        self._begun = False

    def resume(self, stored: list[Job]) -> None:
        self._spent |= {job: job.cost for job in stored}
        self._finished = len(stored)
        if not self._begun:
            self._begun = True
            if stored:
                self._progress.notice(f"Resuming: {len(stored)} fits are already stored.")
            self._progress.begin("Training", self._total, sum(self._spent.values()))

    def check(self, job: Job, step: int) -> None:
        self._spent[job] = job.cost * step / job.steps
        detail = "the whole curve" if job.rank is None else f"rank {job.rank}"
        done = min(self._total, sum(self._spent.values()))
        self._progress.update(done, f"{self._finished} fits done, at {detail}")

    def finish(self, job: Job) -> None:
        self._finished += 1
        self.check(job, job.steps)

    def end(self, stored: int) -> None:
        if self._begun:
            self._progress.end()
        elif stored:
            self._progress.notice(f"Resuming: all {stored} fits are already stored.")
