"""The table of variables by tolerance, for the terminal, a notebook and the page alike."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from dimscan.report.numbers import DASH, accuracy, number, spread
from dimscan.settings import AUTO, Tolerance, label
from dimscan.stats.intervals import LEVEL
from dimscan.store.curve import BEST, COLUMNS, LINEAR_ENCODER, PCA, Curve
from dimscan.store.summary import Summary
from dimscan.util.wording import percent, share

NOT_NESTED = "Each rank uses its own best fit, so ranks are not nested."


class Table(NamedTuple):
    title: str
    header: list[str]
    lines: list[list[str]]
    notes: list[str]


def counts(summary: Summary) -> Table:
    """A line for each curve. Those after them describe the last, which `encode` delivers."""
    tolerances = summary.shown_tolerances
    header = ["Model", *map(label, tolerances)]
    floors = {each.curve: each.diagnostics.get("floor") for each in summary.depths}
    lines, notes = [], list(_notes(summary))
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
    return Table(
        f"Variables needed, by tolerated {'excess ' if summary.task else ''}error on held-out data",
        header,
        [line + [""] * (len(header) - len(line)) for line in (*lines, *_about_best(summary))],
        notes,
    )


def _count(summary: Summary, curve: Curve, tolerance: Tolerance) -> str:
    """A curve with no signal count of its own has none, or only borrows one."""
    measured = curve.name in (PCA, LINEAR_ENCODER, BEST) and curve.auto is not None
    borrowed = tolerance == AUTO and not measured
    return "" if borrowed else number(curve.count(tolerance))


def _about_best(summary: Summary) -> Iterator[list[str]]:
    best, tolerances = summary.best, summary.shown_tolerances
    ranks = [best.count(each) for each in tolerances]
    if any(intervals := [best.interval(each) for each in tolerances]):
        yield [f"{percent(LEVEL)} interval", *map(spread, intervals)]
    for checks, things in ((summary.repeats, "seeds"), (summary.folds, "folds")):
        if checks:
            rows = checks["effective_dimension"]
            found: dict[Tolerance, str] = {row["tolerance"]: spread(row["best"]) for row in rows}
            yield [f"Over {len(rows[0]['best'])} {things}", *(found.get(t, "") for t in tolerances)]
    if task := summary.task:
        scores = (DASH if rank is None else task.score_text(best.score[rank]) for rank in ranks)
        yield [f"Its {task.score_name}", *scores]
        return
    yield ["Its error", *(DASH if rank is None else share(best.errors[rank]) for rank in ranks)]
    if (accuracies := summary.accuracy(best)) is not None:
        yield ["Levels right", *(DASH if k is None else accuracy(accuracies[k]) for k in ranks)]
    if any(worst := [summary.worst_features.get(each) for each in tolerances]):
        yield ["Worst feature", *(share(each["error"]) if each else DASH for each in worst)]


def _notes(summary: Summary) -> Iterator[str]:
    tolerances = summary.shown_tolerances
    intervals = [summary.best.interval(each) for each in tolerances]
    if (accuracies := summary.accuracy(summary.best)) is not None:
        yield (
            "FAMD is the factor analysis of mixed data: PCA, with categories. With no variable, "
            f"{accuracy(accuracies[0])} of their levels are right."
        )
    elif summary.baseline != "PCA":
        yield f"Log PCA is PCA of log-normalised counts. Errors are {summary.distortion.error}."
    if AUTO in tolerances:
        noise = " Larger counts include noise." if any(map(summary.in_noise, tolerances)) else ""
        yield f"auto: the signal count, after which hidden cells are predicted no better.{noise}"
    if (units := summary.held_out) and any(intervals):
        pooled = ", from all folds together" if summary.folds else ""
        yield f"The interval is over {units.count:,} held-out {units.unit}{pooled}."
    if any(spread(each).endswith("+") for each in intervals):
        yield "A plus: the interval has no upper end."
    if summary.depths:
        yield NOT_NESTED
