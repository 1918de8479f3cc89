"""A fit from start to end: train the plan's rounds, or find them stored, then read them all."""

from dataclasses import replace

import xarray as xr

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.evaluation.leaderboard import Standings
from dimscan.families.network.budgets import budget_for
from dimscan.families.network.reconstruction_plan import Plan
from dimscan.progress import Progress
from dimscan.settings import FitSettings, ReportOptions, ResamplingOptions
from dimscan.store.folder import RunFolder
from dimscan.store.summary_dict import Summary
from dimscan.study.baseline import fit_baseline
from dimscan.study.fit.observables import collect
from dimscan.study.fit.rounds import train_rounds
from dimscan.study.fit.summarise import summarise
from dimscan.study.projection import projected
from dimscan.study.run import Study
from dimscan.study.supervised import fit as supervised

_REFINER = "dimscan.families.network.reconstruction_trainer:Refiner"


def fit_study(
    settings: FitSettings, checks: ResamplingOptions, executors: ExecutorFactory, progress: Progress
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder) -> tuple[Summary, xr.Dataset]:
        run = supervised.run_fit if prepared.targets else _run_fit
        return run(prepared, replace(settings, seed=seed), folder, executors, progress)

    return Study(train, settings.seed, checks, executors.threads, progress)


def _run_fit(
    prepared: Prepared,
    settings: FitSettings,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every model's measurements."""
    baseline = fit_baseline(prepared.parts)
    folder.write_basis(baseline.basis(prepared))
    reading = ReportOptions(settings.tolerance)
    projection = projected(prepared.parts, baseline, reading.tolerances[-1], settings.seed)
    rows, features = prepared.parts.train.values.shape
    budget = budget_for(settings.effort, rows)
    plan = Plan(budget, settings.tolerances, rows, features, projection.latents)

    finished = train_rounds(
        lambda finished: plan.rounds(lambda: Standings(baseline.validation, finished)),
        plan.cost,
        plan.widest_round,
        executors.holding(_REFINER, projection, settings.seed),
        folder,
        progress,
    )
    standings = Standings(baseline.validation, finished)
    summary = summarise(standings, baseline, prepared, settings)
    return summary, collect(standings, baseline)
