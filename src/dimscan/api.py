"""The public verbs."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Unpack

from dimscan.data.formats import Data
from dimscan.data.labels import Input
from dimscan.data.names import Features
from dimscan.data.prepare import Prepared, prepare, prepare_split
from dimscan.data.read import read, read_like
from dimscan.data.splits import folded
from dimscan.errors import InputError
from dimscan.files import write_atomically
from dimscan.intake import DataKeywords, Intake, PathLike, several
from dimscan.progress import Progress
from dimscan.run import Run
from dimscan.settings import (
    Checks,
    Effort,
    Encoder,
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
from dimscan.store.summary import Summary
from dimscan.study.conclusion import Study
from dimscan.study.excerpt import excerpt_of
from dimscan.study.fit import fit_study
from dimscan.study.scan import scan_study


def fit(
    data: Data,
    output: PathLike,
    *,
    tolerance: float | str | None = None,
    effort: Effort = FitSettings.effort,
    encoder: Encoder = FitSettings.encoder,
    scale: Scale = FitSettings.scale,
    seed: int = FitSettings.seed,
    validation: Data | None = None,
    test: Data | None = None,
    repeats: int = Checks.repeats,
    folds: int | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run:
    """Find the fewest variables for each tolerance, and the models that compute them.

    `data` is a path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData
    object. `output` is the run folder; the same call again resumes it. The other arguments are the
    options of `dimscan fit`. Bad input raises `InputError`.
    """
    aim = None if tolerance is None else parse_tolerance(tolerance)
    settings = FitSettings(effort, aim, scale, seed, encoder)
    require_workers(workers)
    study = fit_study(settings, Checks(repeats, folds), workers, progress or Progress())
    material = _material(data, Intake.of(options), validation, test, settings, study)
    return _carry_out(study, {"kind": "fit", **asdict(settings)}, material, output)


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
    encoder: Encoder = ScanSettings.encoder,
    scale: Scale = ScanSettings.scale,
    seed: int = ScanSettings.seed,
    validation: Data | None = None,
    test: Data | None = None,
    tolerance: float | str | None = None,
    power_window: tuple[int, int] | None = None,
    repeats: int = Checks.repeats,
    folds: int | None = None,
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
        encoder=encoder,
    )
    intake = Intake.of(options)
    if power_window is not None and intake.supervised:
        raise InputError(
            "A target's error levels off at its noise, so no power law is fitted. "
            "Leave out --power-window."
        )
    reading = Reading(None if tolerance is None else parse_tolerance(tolerance), power_window)
    require_workers(workers)
    study = scan_study(settings, reading, Checks(repeats, folds), workers, progress or Progress())
    material = _material(data, intake, validation, test, settings, study)
    return _carry_out(study, {"kind": "scan", **asdict(settings)}, material, output)


def load(path: PathLike) -> Run:
    """Open a finished run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


class _Material(NamedTuple):
    prepared: Prepared
    folds: Iterable[Prepared]  # each is made only when its turn comes
    inputs: list[Input]


def _material(
    data: Data,
    intake: Intake,
    validation: Data | None,
    test: Data | None,
    settings: FitSettings | ScanSettings,
    study: Study,
) -> _Material:
    given = [each for each in (validation, test) if each is not None]
    if given and study.checks.folds:
        raise InputError(
            "--folds holds out every row in turn, so it has no use for --validation or --test. "
            "Give either it or those."
        )
    if settings.encoder == "linear" and not intake.supervised:
        raise InputError(
            "--encoder linear counts the weighted sums that predict a target. Give --target, or "
            "leave it out."
        )
    seed, standardise = settings.seed, settings.scale == "standard"
    dataset = read(data, intake, seed, study.progress)
    checked, tested = (read_like(source, dataset, intake, seed) for source in (validation, test))
    prepared = prepare(dataset, seed, standardise, checked, tested, bool(study.checks.folds))
    features = Features(dataset.features, len(dataset.dropped_columns))
    inputs = [Input(each, intake, features) for each in (data, *given)]
    if not study.checks.folds:
        return _Material(prepared, (), inputs)
    splits = folded(dataset, seed, study.checks.folds)
    return _Material(prepared, (prepare_split(dataset, s, standardise) for s in splits), inputs)


def _carry_out(study: Study, settings: Summary, material: _Material, output: PathLike) -> Run:
    (prepared, folds, inputs), progress = material, study.progress
    with claim(Path(output), settings, prepared.describe()) as folder:
        progress.notice(prepared.account())
        # Of the data before any training, while stopping is cheap; of the fits afterwards.
        for warning in prepared.warnings:
            progress.warning(warning)
        summary, observables, held_out = study.carry_out(prepared, folder, folds)
        folder.write_excerpt(
            excerpt_of(summary, prepared, held_out, inputs, folder, study.workers, progress)
        )
        folder.write_results(summary, observables)
        run = Run(folder.path, summary, observables)
        _illustrate(run, folder)
    for warning in summary["warnings"][len(prepared.warnings) :]:
        progress.warning(warning)
    return run


def _illustrate(run: Run, folder: RunFolder) -> None:
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            write_atomically(folder.figure_path(f"{name}.{suffix}"), render(figure, suffix))
    run.report()
