"""The public verbs."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import xarray as xr

from dimscan.data.formats import Data
from dimscan.data.prepare import Prepared, prepare
from dimscan.data.read import read, read_like
from dimscan.intake import DataKeywords, Intake, PathLike, several
from dimscan.progress import Progress
from dimscan.run import Run
from dimscan.settings import (
    Effort,
    FitSettings,
    Protocol,
    Ranking,
    Reading,
    Scale,
    ScanSettings,
    parse_tolerance,
    require_workers,
)
from dimscan.store.folder import RunFolder, claim
from dimscan.study.fit import run_fit
from dimscan.study.scan import run_scan

_Results = tuple[dict[str, Any], xr.Dataset]


def fit(
    data: Data,
    output: PathLike,
    *,
    tolerance: float | str | None = None,
    effort: Effort = FitSettings.effort,
    scale: Scale = FitSettings.scale,
    seed: int = FitSettings.seed,
    validation: Data | None = None,
    test: Data | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run:
    """Find the fewest variables for each tolerance, and the models that compute them.

    `data` is a path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData
    object. `output` is the run folder; the same call again resumes it. The other arguments are the
    options of `dimscan fit`. Bad input raises `InputError`.
    """
    target = None if tolerance is None else parse_tolerance(tolerance)
    settings = FitSettings(effort, target, scale, seed)
    require_workers(workers)
    listener = progress or Progress()
    prepared = _prepared(data, Intake.of(options), validation, test, settings, listener)

    def study(folder: RunFolder) -> _Results:
        return run_fit(prepared, settings, folder, workers, listener)

    return _carry_out(study, {"kind": "fit", **asdict(settings)}, prepared, output, listener)


def scan(
    data: Data,
    output: PathLike,
    *,
    protocol: Protocol = ScanSettings.protocol,
    depths: int | Iterable[int] = ScanSettings.depths,
    width: int = ScanSettings.width,
    latents: int = ScanSettings.latents,
    points: int = ScanSettings.points,
    t_max: float = ScanSettings.t_max,
    t_min: float = ScanSettings.t_min,
    temperature: float | None = None,
    steps: int | None = None,
    ranking: Ranking = ScanSettings.ranking,
    scale: Scale = ScanSettings.scale,
    seed: int = ScanSettings.seed,
    validation: Data | None = None,
    test: Data | None = None,
    tolerance: float | str | None = None,
    power_window: tuple[int, int] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run:
    """Train a β-VAE at each temperature, and read the effective dimension off their pruning.

    `data` is a path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData
    object. `output` is the run folder; the same call again resumes it. The other arguments are the
    options of `dimscan scan`. Bad input raises `InputError`.
    """
    settings = ScanSettings(
        protocol=protocol,
        depths=several(depths),
        width=width,
        latents=latents,
        points=points,
        t_max=t_max,
        t_min=t_min,
        temperature=temperature,
        steps=steps,
        ranking=ranking,
        scale=scale,
        seed=seed,
    )
    reading = Reading(None if tolerance is None else parse_tolerance(tolerance), power_window)
    require_workers(workers)
    listener = progress or Progress()
    prepared = _prepared(data, Intake.of(options), validation, test, settings, listener)

    def study(folder: RunFolder) -> _Results:
        return run_scan(prepared, settings, reading, folder, workers, listener)

    return _carry_out(study, {"kind": "scan", **asdict(settings)}, prepared, output, listener)


def load(path: PathLike) -> Run:
    """Open a finished run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


def _prepared(
    data: Data,
    intake: Intake,
    validation: Data | None,
    test: Data | None,
    settings: FitSettings | ScanSettings,
    progress: Progress,
) -> Prepared:
    dataset = read(data, intake, settings.seed, progress)
    held_out = (read_like(source, dataset, intake, settings.seed) for source in (validation, test))
    return prepare(dataset, settings.seed, settings.scale == "standard", *held_out)


def _carry_out(
    study: Callable[[RunFolder], _Results],
    settings: dict[str, Any],
    prepared: Prepared,
    output: PathLike,
    progress: Progress,
) -> Run:
    with claim(Path(output), settings, prepared.describe()) as folder:
        progress.notice(prepared.account())
        # Of the data before any training, while stopping is cheap; of the fits afterwards.
        for warning in prepared.warnings:
            progress.warning(warning)
        summary, observables = study(folder)
        folder.write_results(summary, observables)
        run = Run(folder.path, summary, observables)
        _write_figures(run, folder)
    for warning in summary["warnings"][len(prepared.warnings) :]:
        progress.warning(warning)
    return run


def _write_figures(run: Run, folder: RunFolder) -> None:
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            folder.write_figure(f"{name}.{suffix}", render(figure, suffix))
