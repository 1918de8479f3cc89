"""From a study's first answer to one that says how sure it is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import xarray as xr

from dimscan.data.prepare import Prepared
from dimscan.progress import Progress
from dimscan.settings import ResamplingOptions
from dimscan.store.folder import RunFolder
from dimscan.store.summary_dict import Summary, output_names
from dimscan.study import intervals
from dimscan.study.findings import findings
from dimscan.study.held_out import HeldOut, measure
from dimscan.study.repeats import compared
from dimscan.study.supervised import verdict
from dimscan.study.supervised.findings import findings as task_findings
from dimscan.util.arrays import FloatArray, shares_of

# A fit or a scan of these rows, trained from this seed, with its models kept in this folder.
Train = Callable[[Prepared, int, RunFolder], tuple[Summary, xr.Dataset]]


@dataclass(frozen=True)
class Study:
    train: Train
    seed: int
    checks: ResamplingOptions
    workers: int | None
    progress: Progress

    def carry_out(
        self, prepared: Prepared, folder: RunFolder, folds: Iterable[Prepared] = ()
    ) -> tuple[Summary, xr.Dataset, HeldOut]:
        first, observables = self.train(prepared, self.seed, folder)
        held_out, supervised = self._measure(first, prepared, folder), bool(prepared.targets)
        # A task's counts rest on its held-out errors unit by unit, so they come with intervals.
        summary = first if supervised else intervals.with_intervals(first, held_out, prepared.unit)
        summary = summary | {"folds": None, "repeats": None}
        if tested := [self._fold(*numbered, folder) for numbered in enumerate(folds, 1)]:
            pool = verdict.cross_validated if supervised else intervals.cross_validated
            summary = pool(summary, tested)
        if others := [self._repeat(n, prepared, folder) for n in range(1, self.checks.repeats)]:
            summary["repeats"] = compared(summary, [(first, folder), *others], prepared.parts.test)
        summary["effective_dimension"] = [
            row | {"worst_feature": _worst(summary, held_out.by_feature["best"], row["best"])}
            for row in summary["effective_dimension"]
        ]
        summary["warnings"] = [*summary["warnings"], *intervals.few_units(summary)]
        if supervised:
            summary = verdict.with_weights(summary, folder)
            summary["findings"] = list(task_findings(summary))
        elif summary["kind"] == "fit":
            summary["findings"] = list(findings(summary))
        return summary, observables, held_out

    def _measure(self, summary: Summary, prepared: Prepared, folder: RunFolder) -> HeldOut:
        if prepared.targets:
            return verdict.measure(summary, prepared, folder)
        return measure(summary, prepared, folder, self.workers)

    def _fold(self, number: int, prepared: Prepared, run: RunFolder) -> tuple[float, HeldOut]:
        self.progress.notice(f"Fold {number} of {self.checks.folds}.")
        folder = fold_folders(run, self.checks)[number - 1]
        summary, _ = self.train(prepared, self.seed, folder)
        return prepared.part_weights[-1], self._measure(summary, prepared, folder)

    def _repeat(self, number: int, prepared: Prepared, run: RunFolder) -> tuple[Summary, RunFolder]:
        seed, folder = repeat_folders(run, self.checks, self.seed)[number - 1]
        self.progress.notice(f"Training {number + 1} of {self.checks.repeats}, with seed {seed}.")
        return self.train(prepared, seed, folder)[0], folder


def fold_folders(run: RunFolder, checks: ResamplingOptions) -> list[RunFolder]:
    return [run.within("folds", f"{n + 1}_of_{checks.folds}") for n in range(checks.folds or 0)]


def repeat_folders(
    run: RunFolder, checks: ResamplingOptions, seed: int
) -> list[tuple[int, RunFolder]]:
    """The seed and the folder of each training after the first."""
    seeds = ((int(seed) + number) % 2**32 for number in range(1, checks.repeats))
    return [(each, run.within("repeats", f"seed{each}")) for each in seeds]


def _worst(summary: Summary, errors: FloatArray, rank: int | None) -> Summary | None:
    """The feature that loses the largest share of its own variance."""
    if not rank or rank >= len(errors):
        return None
    shares = shares_of(errors[rank], errors[0])
    return {"name": output_names(summary)[shares.argmax()], "error": float(shares.max())}
