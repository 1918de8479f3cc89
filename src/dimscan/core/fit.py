"""The steps that a fit and a scan share: train, test, add folds and repeats, and write the run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import xarray as xr

from dimscan.columns.scaled_columns import column_names
from dimscan.core import intervals, repeatability
from dimscan.core.curve import BEST, LINEAR_ENCODER
from dimscan.core.findings import findings
from dimscan.core.held_out import HeldOut, measure
from dimscan.core.repeats import compared
from dimscan.core.summarise import Trained
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Weights, WorstFeature
from dimscan.intake.prepare import Prepared
from dimscan.methods.registry import load_codec
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.progress import Progress
from dimscan.run.excerpt import excerpt_of
from dimscan.run.inputs import StudyData
from dimscan.settings import AUTO, ResamplingOptions, Tolerance
from dimscan.store.folder import RunFolder
from dimscan.store.strict_json import plain
from dimscan.store.superseded import record_superseded

# It is offered the answer so far, which it may leave uncomputed.
Checkpoint = Callable[[Callable[[], Trained]], None]

UNFINISHED = (
    "This run is unfinished, and holds the models that were ready. Repeat its command to carry on."
)


@dataclass(frozen=True)
class Study:
    # A fit or a scan of these rows, from this seed, with its models kept in this folder.
    train: Callable[[Prepared, int, RunFolder, Checkpoint], Trained]
    seed: int
    resampling: ResamplingOptions
    threads: int | None
    progress: Progress


class Answer(NamedTuple):
    summary: Summary
    observables: xr.Dataset
    held_out: HeldOut
    prepared: Prepared  # with any holes filled


def run_study(
    study: Study, data: StudyData, folder: RunFolder, on_checkpoint: Callable[[Answer], None]
) -> Answer:
    """Write all of a run but its figures and its report.

    A fit also writes what it has before its networks, and after Ctrl-C, unless the folder's
    earlier answer has as much. `on_checkpoint` hears of each.
    """
    prepared, progress = data.prepared, study.progress
    introduce(prepared, progress)
    stored = earlier = folder.earlier_summary()

    def write(found: Answer) -> None:
        summary, observables, held_out, filled = found
        if earlier and _models(earlier) != _models(summary):
            record_superseded(folder, earlier)
        folder.write_excerpt(
            excerpt_of(summary, filled, held_out, data.inputs, folder, study.threads, progress)
        )
        folder.write_results(summary, observables)

    def checkpoint(so_far: Callable[[], Trained]) -> None:
        nonlocal stored
        trained = so_far()
        if trained.summary.kind != "fit":
            return
        if stored and stored.fits["total"] >= trained.summary.fits["total"]:
            return
        held_out = measure(trained, folder, study.threads)
        summary = replace(_tested(trained, held_out), unfinished=True)
        summary = _with_findings(summary, trained, held_out, folder)
        stored = replace(summary, warnings=[*summary.warnings, UNFINISHED])
        write(found := Answer(stored, trained.observables, held_out, trained.search.prepared))
        on_checkpoint(found)

    write(found := answer(study, data, folder, checkpoint))
    for warning in found.summary.warnings[len(prepared.warnings) :]:
        progress.warning(warning)
    return found


def introduce(prepared: Prepared, progress: Progress) -> None:
    """Warn of the data before any training, while stopping is cheap."""
    progress.notice(prepared.account())
    for warning in prepared.warnings:
        progress.warning(warning)


def answer(
    study: Study, data: StudyData, folder: RunFolder, checkpoint: Checkpoint = lambda _: None
) -> Answer:
    """Only the models are stored."""
    prepared = data.prepared
    trained = study.train(prepared, study.seed, folder, checkpoint)
    held_out = measure(trained, folder, study.threads)
    summary = _tested(trained, held_out)
    try:
        summary = _with_folds(study, data, folder, summary)
        summary = _with_repeats(study, prepared, folder, summary, trained)
    except KeyboardInterrupt:
        checkpoint(lambda: trained)
        raise
    summary = _with_findings(summary, trained, held_out, folder)
    return Answer(summary, trained.observables, held_out, trained.search.prepared)


def _tested(trained: Trained, held_out: HeldOut) -> Summary:
    """With its intervals and its signal."""
    summary = intervals.with_intervals(trained.summary, held_out, trained.search.prepared.unit)
    summary = summary.with_signal(trained.search.meter.signal(summary.curves))
    if "noise_after" not in summary.diagnostics:
        return summary
    return replace(summary, diagnostics=summary.diagnostics | {"noise_after": summary.signal_count})


def _with_folds(study: Study, data: StudyData, folder: RunFolder, summary: Summary) -> Summary:
    folds: list[HeldOut] = []
    for rows, place in zip(data.folds, fold_folders(folder, study.resampling), strict=True):
        study.progress.notice(f"Fold {len(folds) + 1} of {study.resampling.folds}.")
        trained = study.train(rows, study.seed, place, lambda _: None)
        folds.append(measure(trained, place, study.threads))
    return intervals.cross_validated(summary, folds) if folds else summary


def _with_repeats(
    study: Study, prepared: Prepared, folder: RunFolder, summary: Summary, first: Trained
) -> Summary:
    runs, resampling = [(first.summary, folder)], study.resampling
    for seed, place in repeat_folders(folder, resampling, study.seed):
        study.progress.notice(
            f"Training {len(runs) + 1} of {resampling.repeats}, with seed {seed}."
        )
        runs.append((study.train(prepared, seed, place, lambda _: None).summary, place))
    if len(runs) == 1:
        return summary
    return replace(summary, repeats=compared(summary, runs, first.search.prepared.parts.test))


def _with_findings(
    summary: Summary, trained: Trained, held_out: HeldOut, folder: RunFolder
) -> Summary:
    errors, linear = held_out.by_feature[BEST], summary.curves.get(LINEAR_ENCODER)
    models = [name for name in linear.models[1:] if name] if linear else []
    tolerances: list[Tolerance] = [*summary.listed_tolerances, AUTO]
    return replace(
        summary,
        worst_features={each: _worst(summary, errors, each) for each in tolerances},
        warnings=[*summary.warnings, *intervals.few_units(summary)],
        task=summary.task and replace(summary.task, weights=_weights(summary, folder)),
        repeatability=plain(repeatability.by_model(trained.search, models)) if models else {},
        findings=findings(summary),
    )


def _models(summary: Summary) -> object:
    return list(summary.best.models), summary.nested_model


def fold_folders(run: RunFolder, resampling: ResamplingOptions) -> list[RunFolder]:
    count = resampling.folds or 0
    return [run.within("folds", f"{number + 1}_of_{count}") for number in range(count)]


def repeat_folders(
    run: RunFolder, resampling: ResamplingOptions, seed: int
) -> list[tuple[int, RunFolder]]:
    """The seed and the folder of each training after the first."""
    seeds = ((int(seed) + number) % 2**32 for number in range(1, resampling.repeats))
    return [(each, run.within("repeats", f"seed{each}")) for each in seeds]


def _worst(summary: Summary, errors: FloatArray, tolerance: Tolerance) -> WorstFeature | None:
    """Of the features that matter, the one that loses the largest share of its own variance."""
    if not (rank := summary.best.count(tolerance)) or rank >= len(errors):
        return None
    shares = shares_of(errors[rank], errors[0])
    worst = summary.worst_first(shares, errors[0])[0]
    return WorstFeature(name=summary.outputs[worst], error=float(shares[worst]))


def _weights(summary: Summary, folder: RunFolder) -> Weights | None:
    """Those of the headline's variables, if they are weighted sums."""
    basis, rank = folder.read_basis(), summary.headline.rank
    codec = load_codec(folder, basis, str(summary.best.models[rank]), rank)
    if not (rank and codec.model.has_linear_encoder):
        return None
    weights, constants = codec.weights()
    return Weights(
        columns=column_names(basis.scaler, basis.input_features),
        variables=weights.T.tolist(),
        constants=constants.tolist(),
        scales=basis.scaler.scale[basis.scaler.varying].tolist(),
    )
