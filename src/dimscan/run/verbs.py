"""The public verbs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from dimscan.core import fit as core_fit
from dimscan.core.result import Result
from dimscan.core.search import ExecutorFactory, Goal
from dimscan.errors import InputError
from dimscan.intake.labels import Input
from dimscan.io.atomic import write_atomically
from dimscan.io.formats import Data
from dimscan.methods.registry import METHODS, fit_goal
from dimscan.progress import Progress
from dimscan.read_options import DataKeywords, PathLike, ReadOptions, named, several
from dimscan.run.inputs import Inputs, excerpt_of, read_inputs
from dimscan.run.run import Run
from dimscan.scanning import shards as sharding
from dimscan.scanning.method import GridMethod, ScanGoal, require_theory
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
    Rotation,
    Scale,
    ScanEncoder,
    ScanSettings,
    Shard,
    parse_tolerance,
    settings_of,
    warn_if_inverted,
)
from dimscan.store import legacy
from dimscan.store.folder import RunFolder, record_superseded
from dimscan.store.lock import claimed, locked, manifest_of
from dimscan.store.observables import fit_observables
from dimscan.store.summary_json import to_json
from dimscan.workers.local import executors_for


def fit(
    data: Data,
    output: PathLike,
    *,
    tolerance: float | str | None = None,
    rank: int | None = None,
    effort: Effort = FitSettings.effort,
    encoder: Encoder = FitSettings.encoder,
    keep: str | Iterable[str] = FitSettings.keep,
    whiten: bool = FitSettings.whiten,
    rotate: Rotation | None = None,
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
    rank : int, optional
        Find this many variables and no other number, which is quicker.
    effort : {"instant", "quick", "standard", "thorough"}
        "instant" takes seconds, and gives PCA, linear variables and own columns. The others then
        train networks, more of them and for longer.
    encoder : {"network", "linear", "columns", "pca", "angles"}
        The variables to deliver. "network" takes the best of all kinds. "linear" holds them to
        weighted sums of the features, and "columns" to some of the features themselves.
        "angles" makes one of them an angle for each cycle, and fails if there is none.
    keep : str or iterable of str
        Features that every set of own columns must hold.
    whiten : bool
        Give each variable a variance of 1. By default their scales keep the rows' distances.
    rotate : "varimax", optional
        Rotate the variables so that each has a few large weights.
    scale : {"standard", "center"}
        "standard" gives each feature unit variance; "center" keeps their relative sizes.
    seed : int
        Seeds the sample, the split and the training.
    validation, test : like `data`, optional
        Your own rows to choose models on, and to report errors on.
    repeats : int
        Train this many times in all, each with its own seed, and compare the answers.
    folds : int, optional
        Test every kind of model in this many further runs, so that each row is tested once.
        Up to 2,000 rows are cross-validated without it.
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
        - Which columns the decoder gets for free, such as a batch: given.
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
    settings = FitSettings(
        effort, wanted, scale, seed, encoder, named("keep", keep, data), (), rank, whiten, rotate
    )
    ResamplingOptions(repeats, folds)  # which checks them
    read_options, progress = ReadOptions.of(options, data=data), progress or Progress()
    warn_if_inverted(wanted, progress)
    compute = Compute(workers, device, scheduler).for_effort(effort)
    with executors_for(compute, progress) as executors:
        inputs = read_inputs((data, validation, test), read_options, settings, folds, progress)
        manifest = manifest_of(settings, inputs.prepared, families=list(METHODS))
        with locked(path := Path(output), manifest, progress) as found:
            if legacy.is_answered(path, found, manifest, repeats, folds):
                progress.notice("An earlier release finished this run, and it stays as it is.")
                lacks_report = report and not RunFolder(path).report_path.exists()
                return _drawn(load(path)) if lacks_report else load(path)
            folder = claimed(path, found, manifest, progress)
            built_on = (folder.read_manifest() or {})["settings"]["earlier_efforts"]
            goal = fit_goal(replace(settings, earlier_efforts=tuple(built_on)), repeats)
            return _trained(inputs, goal, folder, executors, progress, report)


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
    depths = several(depths)
    settings = settings_of("scan", locals())  # each has the name of its keyword
    read_options = ReadOptions.of(options, data=data)
    if read_options.missing == "keep":
        raise InputError.of(
            "A scan's theory holds for complete rows. Use dimscan fit with {--missing:keep}, or "
            "scan what dimscan impute makes of these."
        )
    if read_options.given:
        raise InputError.of(
            "A scan's theory has no place for known columns. Use dimscan fit with {--given}."
        )
    if encoder == "linear" and not read_options.supervised:
        raise InputError.of(
            "In a scan, {--encoder:linear} counts the weighted sums that predict a target. Give "
            "{--target}; or for those that rebuild the features, use dimscan fit."
        )
    read_options = replace(read_options, missing=read_options.missing or "drop")
    if power_window is not None and read_options.supervised:
        raise InputError.of(
            "A target's error levels off at its noise, so no power law is fitted. "
            "Leave out {--power-window}."
        )
    reading = ReportOptions(None if tolerance is None else parse_tolerance(tolerance), power_window)
    resampling, progress = ResamplingOptions(repeats, folds), progress or Progress()
    share = None if shard is None else Shard.of(shard)
    with executors_for(Compute(workers, device, scheduler), progress) as executors:
        inputs = read_inputs((data, validation, test), read_options, settings, folds, progress)
        require_theory(inputs.prepared.data.basis)
        manifest = manifest_of(settings, inputs.prepared, shard=share)
        goal = ScanGoal.of(settings, reading, repeats, share)
        with locked(Path(output), manifest, progress) as found:
            folder = claimed(Path(output), found, manifest, progress)
            if share is None:
                return _trained(inputs, goal, folder, executors, progress, report)
            inputs.prepared.introduce(progress)
            described = [each.describe() if each else None for each in inputs.sources]
            sharding.write_record(folder, resampling, reading, described)
            sharding.train_shard(inputs.prepared, inputs.folds, goal, folder, executors, progress)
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
        sources = [Input.described(each) if each else None for each in first.inputs]
        inputs = Inputs(*sharding.rows_of(first), sources)
        manifest = manifest_of(first.settings, inputs.prepared)
        with locked(Path(output), manifest, progress) as found:
            sharding.copy_fits(stored, folder := claimed(Path(output), found, manifest, progress))
            goal = ScanGoal.of(first.settings, first.reading, first.resampling.repeats)
            return _trained(inputs, goal, folder, executors, progress, report)


def load(path: PathLike) -> Run:
    """Open a run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


def _trained(
    inputs: Inputs,
    goal: Goal,
    folder: RunFolder,
    executors: ExecutorFactory,
    progress: Progress,
    report: bool,
) -> Run:
    """Fit, and write the run.

    A fit also writes what it has before its networks, and after Ctrl-C, unless the folder's
    earlier answer has as much.
    """
    (data, provenance, _), earlier = inputs.prepared, folder.earlier_summary()
    networks = earlier.fits["total"] if earlier else -1
    report = report or folder.report_path.exists()  # or it would contradict the summary

    def written(result: Result) -> Run:
        search = result.search
        assert search
        last = search.methods[-1]
        observables = last.observables if isinstance(last, GridMethod) else fit_observables(search)
        if earlier:
            record_superseded(folder, earlier, result.summary)
        folder.write_excerpt(excerpt_of(result, inputs, progress))
        folder.write_results(result.summary, observables)
        return Run(folder.path, to_json(result.summary), observables)

    def checkpoint(total: int, so_far: Callable[[], Result]) -> None:
        nonlocal networks
        if total > networks:
            networks, run = total, written(so_far())
            progress.answer_so_far(run)
            if report:
                _drawn(run)

    inputs.prepared.introduce(progress)
    result = core_fit.fit(
        data,
        goal,
        folds=[partial(lambda fold: fold().data, each) for each in inputs.folds],
        provenance=provenance,
        cache=folder,
        executors=executors,
        progress=progress,
        checkpoint=None if isinstance(goal, ScanGoal) else checkpoint,
    )
    run = written(result)
    for warning in result.summary.warnings[len(provenance.warnings) :]:
        progress.warning(warning)
    del result  # whose rows can be large
    run = _drawn(run) if report else run
    holders = "excerpt.safetensors and report.html hold" if report else "excerpt.safetensors holds"
    also = f", and so may {legacy.EARLIER}/" if (folder.path / legacy.EARLIER).exists() else ""
    progress.notice(f"{holders} a sample of your rows{also}. Share only where you may share those.")
    return run


def _drawn(run: Run) -> Run:
    """With its figures in its folder, in each format, and its report."""
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            path = RunFolder(run.path).figure_path(f"{name}.{suffix}")
            write_atomically(path, render(figure, suffix))
            figure.set_layout_engine("none")  # it is laid out now, which took half of the time
    run.report()
    return run
