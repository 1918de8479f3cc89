"""A fit from start to end: train the plan's rounds, or find them stored, then read them all."""

from dataclasses import replace

import xarray as xr

from dimscan.data.prepare import Prepared
from dimscan.efforts import budget_for
from dimscan.progress import Progress
from dimscan.settings import Checks, FitSettings, Reading
from dimscan.store.fits import Fit
from dimscan.store.folder import RunFolder
from dimscan.store.summary import Summary
from dimscan.study.baseline import fit_baseline
from dimscan.study.conclusion import Study
from dimscan.study.fit_summary import collect, summarise
from dimscan.study.jobs import Job
from dimscan.study.plan import Plan
from dimscan.study.projection import projected
from dimscan.study.standings import Standings
from dimscan.study.workers import Workers

_REFINER = "dimscan.study.refiner:Refiner"


def fit_study(
    settings: FitSettings, checks: Checks, workers: int | None, progress: Progress
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder) -> tuple[Summary, xr.Dataset]:
        return _run_fit(prepared, replace(settings, seed=seed), folder, workers, progress)

    return Study(train, settings.seed, checks, workers, progress)


def _run_fit(
    prepared: Prepared,
    settings: FitSettings,
    folder: RunFolder,
    workers: int | None,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every model's measurements."""
    baseline = fit_baseline(prepared.parts)
    folder.write_basis(baseline.basis(prepared))
    reading = Reading(settings.tolerance)
    projection = projected(prepared.parts, baseline, reading.tolerances[-1], settings.seed)
    rows, features = prepared.parts.train.values.shape
    budget = budget_for(settings.effort, rows)
    plan = Plan(budget, settings.targets, rows, features, projection.latents)

    finished: dict[Job, Fit] = {}
    tally = _Tally(plan.cost, progress)

    def keep(job: Job, fit: Fit) -> None:
        folder.write_fit(job.name, fit)
        finished[job] = fit
        tally.finish(job)

    try:
        with Workers(workers, _REFINER, projection, settings.seed) as pool:
            for jobs in plan.rounds(lambda: Standings(baseline.validation, finished)):
                for job in jobs:
                    if (fit := folder.stored_fit(job.name, progress)) is not None:
                        finished[job] = fit
                if missing := [job for job in jobs if job not in finished]:
                    tally.resume(list(finished))
                    pool.run(missing, tally.check, keep, plan.widest_round)
    finally:
        tally.end(len(finished))

    standings = Standings(baseline.validation, finished)
    summary = summarise(standings, baseline, prepared, settings)
    return summary, collect(standings, baseline)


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
