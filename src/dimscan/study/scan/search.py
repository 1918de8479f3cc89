"""A scan from start to end: train what its folder lacks, then read all the fits together."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from dimscan.compute.executor import ExecutorFactory
from dimscan.data.prepare import Prepared
from dimscan.progress import Progress
from dimscan.settings import ReportOptions, ResamplingOptions, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.store.stored_model import Point, StoredModel
from dimscan.store.summary_dict import Summary
from dimscan.study.baseline import Baseline, fit_baseline
from dimscan.study.run import Study
from dimscan.study.scan.grid import train_grid
from dimscan.study.scan.observables import collect, grid_points
from dimscan.study.scan.summarise import summarise
from dimscan.study.supervised import scan as supervised

FITTER = "dimscan.study.scan.trainer:ScanTrainer"


def scan_study(
    settings: ScanSettings,
    reading: ReportOptions,
    checks: ResamplingOptions,
    executors: ExecutorFactory,
    progress: Progress,
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder) -> tuple[Summary, xr.Dataset]:
        run = supervised.run_scan if prepared.targets else _run_scan
        return run(prepared, replace(settings, seed=seed), reading, folder, executors, progress)

    return Study(train, settings.seed, checks, executors.threads, progress)


def train_points(
    prepared: Prepared,
    settings: ScanSettings,
    points: Sequence[Point],
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> None:
    """Store these fits and the basis, and read nothing from them."""
    train = supervised.train if prepared.targets else _train
    train(prepared, settings, points, folder, executors, progress)


def _train(
    prepared: Prepared,
    settings: ScanSettings,
    points: Sequence[Point],
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Baseline, dict[Point, StoredModel]]:
    baseline = fit_baseline(prepared.parts)
    folder.write_basis(baseline.basis(prepared))
    executor = executors.holding(FITTER, prepared.parts, settings, baseline.variance)
    return baseline, train_grid(settings, points, executor, folder, progress)


def _run_scan(
    prepared: Prepared,
    settings: ScanSettings,
    reading: ReportOptions,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every observable."""
    baseline, fits = _train(prepared, settings, grid_points(settings), folder, executors, progress)
    observables = collect(fits, settings, baseline)
    return summarise(observables, baseline, prepared, settings, reading), observables
