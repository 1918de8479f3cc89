"""The public verbs."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr

from dimscan.data.dataset import Selection
from dimscan.data.prepare import Prepared, prepare
from dimscan.data.read import PathLike, Source, read, read_like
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

_Item = TypeVar("_Item")
_Results = tuple[dict[str, Any], xr.Dataset]


def fit(
    data: Source,
    output: PathLike,
    *,
    tolerance: float | str | None = None,
    effort: Effort = FitSettings.effort,
    scale: Scale = FitSettings.scale,
    seed: int = FitSettings.seed,
    columns: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    validation: Source | None = None,
    test: Source | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Find the fewest variables for each tolerance, and the models that compute them.

    `data` is a path, a list of raster paths, or a rows × features array. `output` is the run
    folder; calling again with the same data and settings resumes it. The other arguments are the
    options of `dimscan fit`. Bad input raises `InputError`.
    """
    target = None if tolerance is None else parse_tolerance(tolerance)
    settings = FitSettings(effort, target, scale, seed)
    require_workers(workers)
    listener = progress or Progress()
    prepared = _prepared(data, columns, exclude, validation, test, settings)

    def study(folder: RunFolder) -> _Results:
        return run_fit(prepared, settings, folder, workers, listener)

    return _carry_out(study, {"kind": "fit", **asdict(settings)}, prepared, output, listener)


def scan(
    data: Source,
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
    columns: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    validation: Source | None = None,
    test: Source | None = None,
    tolerance: float | str | None = None,
    power_window: tuple[int, int] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Train a β-VAE at each temperature, and read the effective dimension off their pruning.

    `data` is a path, a list of raster paths, or a rows × features array. `output` is the run
    folder; calling again with the same data and settings resumes it. The other arguments are the
    options of `dimscan scan`. Bad input raises `InputError`.
    """
    settings = ScanSettings(
        protocol=protocol,
        depths=_several(depths),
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
    prepared = _prepared(data, columns, exclude, validation, test, settings)

    def study(folder: RunFolder) -> _Results:
        return run_scan(prepared, settings, reading, folder, workers, listener)

    return _carry_out(study, {"kind": "scan", **asdict(settings)}, prepared, output, listener)


def load(path: PathLike) -> Run:
    """Open a finished run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


def _prepared(
    data: Source,
    columns: str | Iterable[str],
    exclude: str | Iterable[str],
    validation: Source | None,
    test: Source | None,
    settings: FitSettings | ScanSettings,
) -> Prepared:
    dataset = read(data, Selection(_several(columns), _several(exclude)))
    held_out = (read_like(source, dataset) for source in (validation, test))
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


def _several(items: _Item | Iterable[_Item]) -> tuple[_Item, ...]:
    several = isinstance(items, Iterable) and not isinstance(items, str)
    return tuple(items) if several else (items,)  # type: ignore[arg-type, return-value]


def _write_figures(run: Run, folder: RunFolder) -> None:
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            folder.write_figure(f"{name}.{suffix}", render(figure, suffix))
