"""The public verbs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from dimscan.compute.executor import executors_for
from dimscan.data.labels import Input
from dimscan.data.prepare import Prepared, prepare, prepare_split
from dimscan.data.read import read, read_like
from dimscan.data.splits import folded
from dimscan.errors import InputError
from dimscan.io.formats import Data
from dimscan.io.names import Features
from dimscan.progress import Progress
from dimscan.read_options import DataKeywords, PathLike, ReadOptions, several
from dimscan.run import Run
from dimscan.settings import (
    Compute,
    Device,
    Effort,
    Encoder,
    FitSettings,
    Protocol,
    Ranking,
    ReportOptions,
    ResamplingOptions,
    Scale,
    ScanSettings,
    Shard,
    parse_tolerance,
)
from dimscan.store.folder import RunFolder
from dimscan.store.lock import claim
from dimscan.store.shards import write_record
from dimscan.study.excerpt import excerpt_of
from dimscan.study.fit.search import fit_study
from dimscan.study.run import Study
from dimscan.study.scan import shards as sharding
from dimscan.study.scan.search import scan_study
from dimscan.util.files import write_atomically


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
    repeats: int = ResamplingOptions.repeats,
    folds: int | None = None,
    workers: int | None = None,
    device: Device = Compute.device,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run:
    """Find the fewest variables for each tolerance, and the models that compute them.

    `data` is a path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData
    object. `output` is the run folder; the same call again resumes it. The other arguments are the
    options of `dimscan fit`; `scheduler` may also be a `distributed.Client`. Bad input raises
    `InputError`.
    """
    aim = None if tolerance is None else parse_tolerance(tolerance)
    settings = FitSettings(effort, aim, scale, seed, encoder)
    checks, read_options, progress = (
        ResamplingOptions(repeats, folds),
        ReadOptions.of(options),
        progress or Progress(),
    )
    with executors_for(Compute(workers, device, scheduler), progress) as executors:
        material = _material(data, read_options, validation, test, settings, checks, progress)
        stated = {"kind": "fit", **asdict(settings)}
        with claim(Path(output), stated, material.prepared.describe()) as folder:
            return _carry_out(fit_study(settings, checks, executors, progress), material, folder)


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
    repeats: int = ResamplingOptions.repeats,
    folds: int | None = None,
    workers: int | None = None,
    device: Device = Compute.device,
    scheduler: Any = None,
    shard: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run | Any:  # `Any` stands for a shard's None, so that no other caller need check for it
    """Train a β-VAE at each temperature, and read the effective dimension off their pruning.

    `data` is a path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData
    object. `output` is the run folder; the same call again resumes it. The other arguments are the
    options of `dimscan scan`; `scheduler` may also be a `distributed.Client`. With `shard="I/N"`
    there is no run until `merge`, and this returns None. Bad input raises `InputError`.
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
    read_options = ReadOptions.of(options)
    if power_window is not None and read_options.supervised:
        raise InputError(
            "A target's error levels off at its noise, so no power law is fitted. "
            "Leave out --power-window."
        )
    reading = ReportOptions(None if tolerance is None else parse_tolerance(tolerance), power_window)
    checks, progress = ResamplingOptions(repeats, folds), progress or Progress()
    share = None if shard is None else Shard.of(shard)
    stated = {"kind": "scan", **asdict(settings), **({"shard": str(share)} if share else {})}
    with executors_for(Compute(workers, device, scheduler), progress) as executors:
        material = _material(data, read_options, validation, test, settings, checks, progress)
        with claim(Path(output), stated, material.prepared.describe()) as folder:
            if share is None:
                study = scan_study(settings, reading, checks, executors, progress)
                return _carry_out(study, material, folder)
            prepared, splits, inputs = material
            _introduce(prepared, progress)
            places = [each.describe() if each else None for each in inputs]
            write_record(folder, checks, reading, places)
            sharding.train_shard(
                prepared, splits, settings, checks, share, folder, executors, progress
            )
            return None


def merge(
    shards: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Make one run of the folders that `scan` wrote for every shard, as if it had had none.

    Shards whose data or settings differ, and any that are missing, raise `InputError`.
    """
    progress = progress or Progress()
    with executors_for(Compute(workers, "cpu"), progress) as executors:
        stored = sharding.whole_set([RunFolder(Path(path)) for path in several(shards)])
        first = stored[0]
        inputs = [Input.described(each) if each else None for each in first.inputs]
        material = _Material(*sharding.rows_of(first), inputs)
        stated = {"kind": "scan", **asdict(first.settings)}
        with claim(Path(output), stated, material.prepared.describe()) as folder:
            sharding.copy_fits(stored, folder)
            study = scan_study(first.settings, first.reading, first.checks, executors, progress)
            return _carry_out(study, material, folder)


def load(path: PathLike) -> Run:
    """Open a finished run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


class _Material(NamedTuple):
    prepared: Prepared
    folds: Iterable[Prepared]  # each is made only when its turn comes
    inputs: Sequence[Input | None]  # None can no longer be read


def _material(
    data: Data,
    read_options: ReadOptions,
    validation: Data | None,
    test: Data | None,
    settings: FitSettings | ScanSettings,
    checks: ResamplingOptions,
    progress: Progress,
) -> _Material:
    given = [each for each in (validation, test) if each is not None]
    if given and checks.folds:
        raise InputError(
            "--folds holds out every row in turn, so it has no use for --validation or --test. "
            "Give either it or those."
        )
    if settings.encoder == "linear" and not read_options.supervised:
        raise InputError(
            "--encoder linear counts the weighted sums that predict a target. Give --target, or "
            "leave it out."
        )
    seed, standardise = settings.seed, settings.scale == "standard"
    dataset = read(data, read_options, seed, progress)
    checked, tested = (
        read_like(source, dataset, read_options, seed) for source in (validation, test)
    )
    prepared = prepare(dataset, seed, standardise, checked, tested, bool(checks.folds))
    features = Features(dataset.features, len(dataset.dropped_columns))
    inputs = [Input(each, read_options, features) for each in (data, *given)]
    if not checks.folds:
        return _Material(prepared, (), inputs)
    splits = folded(dataset, seed, checks.folds)
    return _Material(prepared, (prepare_split(dataset, s, standardise) for s in splits), inputs)


def _introduce(prepared: Prepared, progress: Progress) -> None:
    progress.notice(prepared.account())
    # Of the data before any training, while stopping is cheap; of the fits afterwards.
    for warning in prepared.warnings:
        progress.warning(warning)


def _carry_out(study: Study, material: _Material, folder: RunFolder) -> Run:
    (prepared, folds, inputs), progress = material, study.progress
    _introduce(prepared, progress)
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
