"""The steps that a fit and a scan share: train, test, add folds and repeats, and write the run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import xarray as xr

from dimscan.data.prepare import Prepared
from dimscan.data.scaled_columns import column_names
from dimscan.families.registry import load_codec
from dimscan.progress import Progress
from dimscan.settings import ResamplingOptions
from dimscan.store.curve import BEST
from dimscan.store.folder import RunFolder
from dimscan.store.summary import Summary
from dimscan.store.summary_parts import Weights, WorstFeature
from dimscan.study import intervals
from dimscan.study.data import StudyData
from dimscan.study.excerpt import excerpt_of
from dimscan.study.findings import findings
from dimscan.study.held_out import HeldOut, measure
from dimscan.study.repeats import compared
from dimscan.study.summarise import Trained
from dimscan.util.arrays import FloatArray, shares_of


@dataclass(frozen=True)
class Study:
    # A fit or a scan of these rows, from this seed, with its models kept in this folder.
    train: Callable[[Prepared, int, RunFolder], Trained]
    seed: int
    resampling: ResamplingOptions
    threads: int | None
    progress: Progress


def run_study(study: Study, data: StudyData, folder: RunFolder) -> tuple[Summary, xr.Dataset]:
    """Write all of a run but its figures and its report."""
    prepared, progress = data.prepared, study.progress
    introduce(prepared, progress)
    summary, observables, held_out = answer(study, data, folder)
    folder.write_excerpt(
        excerpt_of(summary, prepared, held_out, data.inputs, folder, study.threads, progress)
    )
    folder.write_results(summary, observables)
    for warning in summary.warnings[len(prepared.warnings) :]:
        progress.warning(warning)
    return summary, observables


def introduce(prepared: Prepared, progress: Progress) -> None:
    """Warn of the data before any training, while stopping is cheap."""
    progress.notice(prepared.account())
    for warning in prepared.warnings:
        progress.warning(warning)


def answer(study: Study, data: StudyData, folder: RunFolder) -> tuple[Summary, xr.Dataset, HeldOut]:
    """Only the models are stored."""
    prepared, resampling = data.prepared, study.resampling

    def tested(rows: Prepared, place: RunFolder) -> tuple[Summary, xr.Dataset, HeldOut]:
        trained = study.train(rows, study.seed, place)
        return trained.summary, trained.observables, measure(trained, place, study.threads)

    first, observables, held_out = tested(prepared, folder)
    summary = intervals.with_intervals(first, held_out, prepared.unit)
    folds: list[HeldOut] = []
    for rows, place in zip(data.folds, fold_folders(folder, resampling), strict=True):
        study.progress.notice(f"Fold {len(folds) + 1} of {resampling.folds}.")
        folds.append(tested(rows, place)[2])
    if folds:
        summary = intervals.cross_validated(summary, folds)
    runs: list[tuple[Summary, RunFolder]] = []
    for seed, place in repeat_folders(folder, resampling, study.seed):
        study.progress.notice(
            f"Training {len(runs) + 2} of {resampling.repeats}, with seed {seed}."
        )
        runs.append((study.train(prepared, seed, place).summary, place))

    errors = held_out.by_feature[BEST]
    summary = replace(
        summary,
        repeats=compared(summary, [(first, folder), *runs], prepared.parts.test) if runs else None,
        worst_features={each: _worst(summary, errors, each) for each in summary.tolerances},
        warnings=[*summary.warnings, *intervals.few_units(summary)],
        task=summary.task and replace(summary.task, weights=_weights(summary, folder)),
        findings=findings(summary),
    )
    return summary, observables, held_out


def fold_folders(run: RunFolder, resampling: ResamplingOptions) -> list[RunFolder]:
    count = resampling.folds or 0
    return [run.within("folds", f"{number + 1}_of_{count}") for number in range(count)]


def repeat_folders(
    run: RunFolder, resampling: ResamplingOptions, seed: int
) -> list[tuple[int, RunFolder]]:
    """The seed and the folder of each training after the first."""
    seeds = ((int(seed) + number) % 2**32 for number in range(1, resampling.repeats))
    return [(each, run.within("repeats", f"seed{each}")) for each in seeds]


def _worst(summary: Summary, errors: FloatArray, tolerance: float) -> WorstFeature | None:
    """The feature that loses the largest share of its own variance."""
    if not (rank := summary.best.count(tolerance)) or rank >= len(errors):
        return None
    shares = shares_of(errors[rank], errors[0])
    return WorstFeature(name=summary.outputs[shares.argmax()], error=float(shares.max()))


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
