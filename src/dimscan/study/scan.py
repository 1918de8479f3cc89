"""A scan from start to end: train what its folder lacks, then read all the fits together."""

from dataclasses import replace

import xarray as xr

from dimscan.data.prepare import Prepared
from dimscan.progress import Progress
from dimscan.settings import Checks, Reading, ScanSettings
from dimscan.store.folder import RunFolder
from dimscan.store.summary import Summary
from dimscan.study.baseline import fit_baseline
from dimscan.study.conclusion import Study
from dimscan.study.grid import train_grid
from dimscan.study.observables import collect
from dimscan.study.summary import summarise
from dimscan.study.supervised import scan as supervised
from dimscan.study.workers import Workers

_FITTER = "dimscan.study.fitting:Fitter"


def scan_study(
    settings: ScanSettings,
    reading: Reading,
    checks: Checks,
    workers: int | None,
    progress: Progress,
) -> Study:
    def train(prepared: Prepared, seed: int, folder: RunFolder) -> tuple[Summary, xr.Dataset]:
        run = supervised.run_scan if prepared.targets else _run_scan
        return run(prepared, replace(settings, seed=seed), reading, folder, workers, progress)

    return Study(train, settings.seed, checks, workers, progress)


def _run_scan(
    prepared: Prepared,
    settings: ScanSettings,
    reading: Reading,
    folder: RunFolder,
    workers: int | None,
    progress: Progress,
) -> tuple[Summary, xr.Dataset]:
    """The summary, and every observable."""
    baseline = fit_baseline(prepared.parts)
    folder.write_basis(baseline.basis(prepared))

    pool = Workers(workers, _FITTER, prepared.parts, settings, baseline.variance)
    fits = train_grid(settings, pool, folder, progress)
    observables = collect(fits, settings, baseline)
    return summarise(observables, baseline, prepared, settings, reading), observables
