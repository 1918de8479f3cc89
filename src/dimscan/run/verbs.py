"""The public verbs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from dimscan.core.fit import Answer, Study, introduce, run_study
from dimscan.core.fit_search import fit_study
from dimscan.errors import InputError
from dimscan.intake.labels import Input
from dimscan.io.formats import Data
from dimscan.methods.registry import METHODS
from dimscan.progress import Progress
from dimscan.read_options import DataKeywords, PathLike, ReadOptions, several
from dimscan.run.inputs import StudyData, read_study_data
from dimscan.run.run import Run, write_figures
from dimscan.scanning import shards as sharding
from dimscan.scanning.method import require_theory, scan_study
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
    ScanEncoder,
    ScanSettings,
    Shard,
    parse_tolerance,
)
from dimscan.store.folder import RunFolder
from dimscan.store.lock import begun_in, building_on, claim
from dimscan.store.shards import write_record
from dimscan.store.summary_json import to_json
from dimscan.workers.executor import executors_for


def fit(
    data: Data,
    output: PathLike,
    *,
    tolerance: float | str | None = None,
    effort: Effort = FitSettings.effort,
    encoder: Encoder = FitSettings.encoder,
    keep: str | Iterable[str] = FitSettings.keep,
    scale: Scale = FitSettings.scale,
    seed: int = FitSettings.seed,
    validation: Data | None = None,
    test: Data | None = None,
    repeats: int = ResamplingOptions.repeats,
    folds: int | None = None,
    workers: int | None = None,
    device: Device = Compute.device,
    scheduler: Any = None,
    report: bool = True,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run:
    """Find the fewest variables for each tolerance, and the models that compute them.

    Parameters
    ----------
    data : path, list of raster paths, array, or pandas, polars, xarray or AnnData object
        One row for each sample, and one column for each feature.
    output : path
        The run folder. The same call again resumes it, and a higher effort builds on it.
    tolerance : float or str, optional
        Put the effort into this error, as 0.02 or "2%". By default it is spread over six
        tolerances from 5% to 0.001%, as far as the noise. "auto" leads with the signal count.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds, and gives PCA, linear variables and own columns. The others then
        train networks, more of them and for longer.
    encoder : {"network", "linear", "columns", "pca"}
        The variables to deliver. "network" takes the best of all kinds. "linear" holds them to
        weighted sums of the features, and "columns" to some of the features themselves.
    keep : str or iterable of str
        Features that every set of own columns must hold.
    scale : {"standard", "center"}
        "standard" gives each feature unit variance; "center" keeps their relative sizes.
    seed : int
        Seeds the sample, the split and the training.
    validation, test : like `data`, optional
        Your own rows to choose models on, and to report errors on.
    repeats : int
        Train this many times in all, each with its own seed, and compare the answers.
    folds : int, optional
        Cross-validate, so that every row is tested once.
    workers : int, optional
        The number of processes to train in. By default there is one for each core.
    device : {"auto", "cpu", "gpu"}
        "auto" takes this machine's GPU if it has one.
    scheduler : str or distributed.Client, optional
        Train on this Dask cluster.
    report : bool
        False leaves out report.html and figures/, which take some seconds to draw. A folder that
        already has a report always gets a current one.
    progress : Progress, optional
        Hears of notices, warnings and progress. `TerminalProgress()` prints them.
    **options
        How to read `data`. Each is the command line's option of the same name.

        - What to predict: target, target_file, task.
        - Which features: columns, exclude, log, periodic, categories, column_weight.
        - Which other columns the run may store: label.
        - Raw counts: counts, dispersion, max_features.
        - How to read a file: nodata, sheet, header, delimiter, decimal, encoding, layer,
          sample_dims, transpose, bounds, mask.
        - Which rows: weight, max_rows, missing, outliers.
        - Their split: group, lon, lat, block_km, time, split.

    Returns
    -------
    Run
        Its `summary` has the counts, and its `encode` gives the variables.

    Raises
    ------
    InputError
        If the data or an option cannot be used. The message gives the cause and the fix.
    """
    wanted = None if tolerance is None else parse_tolerance(tolerance)
    settings = FitSettings(effort, wanted, scale, seed, encoder, several(keep))
    resampling, progress = ResamplingOptions(repeats, folds), progress or Progress()
    read_options = ReadOptions.of(options)
    compute = Compute(workers, device, scheduler).for_effort(effort)
    with executors_for(compute, progress) as executors:
        given, begun = (data, validation, test), begun_in(Path(output))
        rows = read_study_data(given, read_options, settings, resampling, progress, begun)
        settings, described = building_on(begun, settings), rows.prepared.describe()
        with claim(Path(output), settings, described, families=list(METHODS)) as folder:
            study = fit_study(settings, resampling, executors, progress, folder)
            return _finished(study, rows, folder, report)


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
    encoder: ScanEncoder = ScanSettings.encoder,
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
    report: bool = True,
    progress: Progress | None = None,
    **options: Unpack[DataKeywords],
) -> Run | Any:  # `Any` stands for a shard's None, so that no other caller need check for it
    """Train a β-VAE at each temperature, and read the effective dimension off their pruning.

    Parameters
    ----------
    data : path, list of raster paths, array, or pandas, polars, xarray or AnnData object
        One row for each sample, and one column for each feature.
    output : path
        The run folder. The same call again resumes it.
    protocol : {"fast", "paper"}
        "paper" is the published training with Adam; "fast" reaches its objective sooner.
    depths : int or iterable of int
        The hidden layers in each half of a network. Several are compared; 0 is the linear VAE.
    width : int
        The units in a hidden layer.
    latents : int
        The most variables that a network can use.
    points, t_max, t_min : int, float, float
        The grid of temperatures: this many, evenly spaced in their logarithm.
    temperature : float, optional
        Train this one point in place of a grid.
    steps : int, optional
        The updates that each network may make, in place of the protocol's own number.
    ranking : {"signal-fraction", "snr", "rate", "log-variance"}
        The score that puts a network's variables in order.
    tolerance : float or str, optional
        Also report the count at this error, as 0.02, "2%" or "auto".
    power_window : (int, int), optional
        Fit the power law over these ranks. By default validation rows choose them.
    shard : str, optional
        "I/N" trains one share of the grid. `merge` makes a run of all N.
    encoder : {"network", "linear"}
        With a target, "linear" makes each variable a weighted sum of the features.
    scale, seed, validation, test, repeats, folds
        As for `fit`.
    workers, device, scheduler, report, progress, **options
        As for `fit`.

    Returns
    -------
    Run
        Or None for a shard.

    Raises
    ------
    InputError
        If the data or an option cannot be used. The message gives the cause and the fix.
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
    if read_options.missing == "keep":
        raise InputError(
            "A scan's theory holds for complete rows. Use dimscan fit --missing keep, or scan "
            "what dimscan impute makes of these."
        )
    read_options = replace(read_options, missing=read_options.missing or "drop")
    if power_window is not None and read_options.supervised:
        raise InputError(
            "A target's error levels off at its noise, so no power law is fitted. "
            "Leave out --power-window."
        )
    reading = ReportOptions(None if tolerance is None else parse_tolerance(tolerance), power_window)
    resampling, progress = ResamplingOptions(repeats, folds), progress or Progress()
    share = None if shard is None else Shard.of(shard)
    with executors_for(Compute(workers, device, scheduler), progress) as executors:
        given, begun = (data, validation, test), begun_in(Path(output))
        rows = read_study_data(given, read_options, settings, resampling, progress, begun)
        require_theory(rows.prepared)
        with claim(Path(output), settings, rows.prepared.describe(), share) as folder:
            if share is None:
                study = scan_study(settings, reading, resampling, executors, progress)
                return _finished(study, rows, folder, report)
            introduce(rows.prepared, progress)
            places = [each.describe() if each else None for each in rows.inputs]
            write_record(folder, resampling, reading, places)
            sharding.train_shard(
                rows.prepared, rows.folds, settings, resampling, share, folder, executors, progress
            )
            return None


def merge(
    shards: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    workers: int | None = None,
    report: bool = True,
    progress: Progress | None = None,
) -> Run:
    """Make one run of the folders that `scan` wrote for every shard, as if it had had none.

    `workers`, `report` and `progress` are as for `fit`.
    Shards whose data or settings differ, and any that are missing, raise `InputError`.
    """
    progress = progress or Progress()
    with executors_for(Compute(workers, "cpu"), progress) as executors:
        stored = sharding.whole_set([RunFolder(Path(path)) for path in several(shards)])
        first = stored[0]
        inputs = [Input.described(each) if each else None for each in first.inputs]
        rows = StudyData(*sharding.rows_of(first), inputs)
        with claim(Path(output), first.settings, rows.prepared.describe()) as folder:
            sharding.copy_fits(stored, folder)
            study = scan_study(first.settings, first.reading, first.resampling, executors, progress)
            return _finished(study, rows, folder, report)


def load(path: PathLike) -> Run:
    """Open a run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


def _finished(study: Study, data: StudyData, folder: RunFolder, report: bool) -> Run:
    def drawn(run: Run) -> Run:
        if report or folder.report_path.exists():  # or it would contradict the summary
            write_figures(run)
            run.report()
        return run

    def as_run(found: Answer) -> Run:
        return Run(folder.path, to_json(found.summary), found.observables)

    def on_checkpoint(found: Answer) -> None:
        study.progress.answer_so_far(run := as_run(found))
        drawn(run)

    run = drawn(as_run(run_study(study, data, folder, on_checkpoint)))
    holders = "excerpt.safetensors holds"
    if folder.report_path.exists():
        holders = "excerpt.safetensors and report.html hold"
    study.progress.notice(f"{holders} a sample of your rows. Share only where you may share those.")
    return run
