"""The table of variables by tolerance, for the terminal, a notebook and the page alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from dimscan.core.curve import BEST, COLUMNS, LINEAR, LINEAR_ENCODER, NESTED, PCA, VAE, Curve
from dimscan.core.summary import Summary
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.intervals import LEVEL
from dimscan.report.numbers import DASH, accuracy, number, spread
from dimscan.settings import AUTO, Tolerance, label
from dimscan.wording import percent, share

NOT_NESTED = "Each rank uses its own best fit, so ranks are not nested."

_BASELINES = {
    "PCA": "Principal components: weighted sums, with linear effects",
    "FAMD": "Factor analysis of mixed data: PCA, with categories",
    "log PCA": "Principal components of the log-normalised counts",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    lines: list[list[str]]
    notes: list[str]
    meanings: Sequence[tuple[str, str]] = ()  # each line's label, and what the line is


def counts(summary: Summary) -> Table:
    """A line for each curve. Those after them describe the last, which `encode` delivers."""
    tolerances = summary.shown_tolerances
    header = ["Model", *map(label, tolerances)]
    floors = {each.curve: each.diagnostics.get("floor") for each in summary.depths}
    lines, notes, about_best = [], list(_notes(summary)), list(_about_best(summary))
    for curve in summary.shown_curves:
        floor = [] if floors.get(curve) is None else [f"{floors[curve]:.1e}"]
        lines.append([str(curve.label), *map(partial(_count, summary, curve), tolerances), *floor])
    if any(DASH in line for line in lines):
        notes.insert(0, "A dash: not reached.")
    columns = summary.curves.get(COLUMNS)
    untried = columns and columns.highest_rank < len(summary.features)
    if columns and untried and columns.count(tolerances[-1]) is None:
        notes.append(f"Up to {columns.highest_rank:,} own columns were tried.")
    if any(len(line) > len(header) for line in lines):
        header.append("Floor")
        notes.append("The floor is the least error that the scan reached.")
    meanings = [(str(curve.label), _meaning(summary, curve)) for curve in summary.shown_curves]
    lines += [[name, *cells] for name, _, cells in about_best]
    return Table(
        f"Variables needed, by tolerated {'excess ' if summary.task else ''}error on held-out data",
        header,
        [line + [""] * (len(header) - len(line)) for line in lines],
        notes,
        meanings + [(name, meaning) for name, meaning, _ in about_best],
    )


def _meaning(summary: Summary, curve: Curve) -> str:
    """Short enough to stand beside its label in 80 columns."""
    task, only = summary.task, summary.only_kind
    delivered = f"the kind of --encoder {only}" if only else "the best model at each count"
    known = {
        PCA: _BASELINES[summary.baseline],
        COLUMNS: "Some of your columns, from which the others are rebuilt",
        LINEAR_ENCODER: "Weighted sums of your columns, whose effects may be curved",
        NESTED: "One series, whose variables stay the same as more are added",
        VAE: "The best VAE of any depth at each count",
        BEST: f"What encode gives: {delivered}",
        "count_factors": "Factors fitted to each row's counts, as in GLM-PCA",
    }
    for depth, own, _ in summary.depths:
        known[own.name] = (
            f"The best VAE with {depth} hidden layer{'s' * (depth != 1)} at each count"
        )
    if task:
        regression = f"{'Logistic' if task.classes else 'Linear'} regression"
        known |= {
            PCA: f"{regression} on the leading principal components",
            LINEAR: f"{regression} through the best weighted sums",
            COLUMNS: "Some of your columns, which predict without the others",
        }
    return known.get(curve.name, "That family's best model at each count")


def _count(summary: Summary, curve: Curve, tolerance: Tolerance) -> str:
    """A curve with no signal count of its own has none, or only borrows one."""
    measured = curve.name in (PCA, LINEAR_ENCODER, BEST) and curve.auto is not None
    borrowed = tolerance == AUTO and not measured
    return "" if borrowed else number(curve.count(tolerance))


def _about_best(summary: Summary) -> Iterator[tuple[str, str, Iterable[str]]]:
    """Each line's label, meaning and cells."""
    best, tolerances, units = summary.best, summary.shown_tolerances, summary.held_out
    ranks, total = [best.count(each) for each in tolerances], summary.distortion.total

    def at_counts(text: Callable[[float], str], values: FloatArray) -> list[str]:
        return [DASH if rank is None else text(values[rank]) for rank in ranks]

    if any(intervals := [best.interval(each) for each in tolerances]):
        tested = f"{units.count:,} held-out {units.unit}" if units else "the held-out rows"
        meaning = f"dimscan's likely range, over {tested}{' of all folds' * bool(summary.folds)}"
        yield f"{percent(LEVEL)} interval", meaning, map(spread, intervals)
    for checks, things, meaning in (
        (summary.repeats, "seeds", "dimscan's count when training is repeated with other seeds"),
        (summary.folds, "folds", "dimscan's count when each fold in turn is the test data"),
    ):
        if checks:
            rows = checks["effective_dimension"]
            found: dict[Tolerance, str] = {row["tolerance"]: spread(row["best"]) for row in rows}
            cells = [found.get(each, "") for each in tolerances]
            yield f"Over {len(rows[0]['best'])} {things}", meaning, cells
    if task := summary.task:
        meaning = "How well dimscan's variables predict held-out rows"
        yield f"Its {task.score_name}", meaning, at_counts(task.score_text, best.score)
        return
    yield (
        "Its error",
        f"The share of the {total} that dimscan's variables lose",
        at_counts(share, best.errors),
    )
    if (right := summary.accuracy(best)) is not None:
        meaning = f"How often a category is rebuilt rightly ({accuracy(right[0])} by guessing)"
        yield "Levels right", meaning, at_counts(accuracy, right)
    if any(worst := [summary.worst_features.get(each) for each in tolerances]):
        meaning = f"The largest share of its own {total} that a feature loses"
        yield "Worst feature", meaning, (share(each["error"]) if each else DASH for each in worst)


def _notes(summary: Summary) -> Iterator[str]:
    tolerances = summary.shown_tolerances
    intervals = [summary.best.interval(each) for each in tolerances]
    if summary.baseline == "log PCA":
        yield f"Errors are {summary.distortion.error}."
    if AUTO in tolerances:
        noise = " Larger counts include noise." if any(map(summary.in_noise, tolerances)) else ""
        yield f"auto: the signal count, after which hidden cells are predicted no better.{noise}"
    if any(spread(each).endswith("+") for each in intervals):
        yield "A plus: the interval has no upper end."
    if summary.depths:
        yield NOT_NESTED
