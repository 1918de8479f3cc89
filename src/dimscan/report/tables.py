"""The tables, for the terminal, a notebook and the page alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dimscan.core.distances import NEIGHBOURS
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import (
    ANGLES,
    BEST,
    COLUMNS,
    LINEAR,
    LINEAR_ENCODER,
    NESTED,
    PCA,
    SPLIT_UP,
    VAE,
    Curve,
    TaskSummary,
)
from dimscan.explain.drivers import ABOUT_AS_WELL, Substitute
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import OF_WHAT_IS_LEFT
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.numerics.intervals import LEVEL
from dimscan.report.sentences import DASH, accuracy, certainty, correlation, number, spread, terms
from dimscan.settings import AUTO, Tolerance, label
from dimscan.wording import capitalised, counted, listed, percent, share, variables

NOT_NESTED = "Each rank uses its own best fit, so ranks are not nested."

_MOST_RANKS, _MOST_WEIGHTS = 12, 10  # of a prediction
_MOST_SUMS = 6  # whose weights fit in 80 columns
_NEIGHBOURS = (
    "Neighbours kept",
    f"The share of a row's {NEIGHBOURS} nearest rows that stay its nearest",
)
_BASELINES = {
    "PCA": "Principal components: weighted sums, with linear effects",
    "FAMD": "Factor analysis of mixed data: PCA, with categories",
    "log PCA": "Principal components of the log-normalised counts",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    lines: list[list[str]]
    notes: Sequence[str] = ()
    meanings: Sequence[tuple[str, str]] = ()  # each line's label, and what the line is


def counts(summary: Summary) -> Table:
    """Variables by tolerance: a line for each curve, and then more on the one `encode` gives."""
    if rank := summary.best.only_rank:
        return _errors(summary, rank)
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
    things = "Further variables" if summary.given else "Variables"
    return Table(
        f"{things} needed, by tolerated {terms(summary).tolerated} on held-out data",
        header,
        [line + [""] * (len(header) - len(line)) for line in lines],
        notes,
        meanings + [(name, meaning) for name, meaning, _ in about_best],
    )


def _errors(summary: Summary, rank: int) -> Table:
    """For a fit of one rank, which knows no count."""
    curves, kept = summary.shown_curves, summary.neighbours or {}
    lines = [
        [
            str(each.label),
            _at(each.errors, rank, share),
            number(kept[each.name][rank], ".0%") if each.name in kept else "",
        ]
        for each in curves
    ]
    meanings = [(str(each.label), _meaning(summary, each)) for each in curves]
    return Table(
        f"Error on held-out data, with {variables(rank)}",
        ["Model", "Error", _NEIGHBOURS[0]],
        lines,
        [certainty(summary, summary.headline.tolerance), *_given_notes(summary)],
        [*meanings, _NEIGHBOURS],
    )


def _meaning(summary: Summary, curve: Curve) -> str:
    """Short enough to stand beside its label in 80 columns."""
    task, only = summary.task, summary.only_kind
    delivered = "the kind of " + Message("{--encoder}", encoder=only) if only else ""
    known = {
        PCA: _BASELINES[summary.plain_baseline],
        COLUMNS: "Some of your columns, from which the others are rebuilt",
        LINEAR_ENCODER: "Weighted sums of your columns, whose effects may be curved",
        ANGLES: "Angles that go round the cycles, and then ordinary variables",
        NESTED: "One series, whose variables stay the same as more are added",
        VAE: "The best VAE of any depth at each count",
        BEST: "What encode gives: " + (delivered or "the best model at each count"),
        "count_factors": "Factors fitted to each row's counts, as in GLM-PCA",
    }
    if summary.given:
        name = capitalised(summary.plain_baseline)
        known[PCA] = f"{name} of what regression on the given columns leaves"
    for depth, own, _ in summary.depths:
        known[own.name] = f"The best VAE with {counted(depth, 'hidden layer')} at each count"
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
        return [_at(values, rank, text) for rank in ranks]

    if any(intervals := [best.interval(each) for each in tolerances]):
        tested = f"{units.count:,} held-out {units.unit}" if units else "the held-out rows"
        meaning = f"dimscan's likely range, over {tested}{' of all folds' * bool(summary.folds)}"
        yield f"{percent(LEVEL)} interval", meaning, map(spread, intervals)
    # A seed's or a fold's count knows nothing of the given columns alone.
    needed = [t for t in tolerances if not summary.tells_of_given or best.count(t) != 0]
    for checks, things, meaning in (
        (summary.repeats, "seeds", "dimscan's count when training is repeated with other seeds"),
        (summary.folds, "folds", "dimscan's count when each fold in turn is the test data"),
    ):
        if checks and needed:
            rows = checks["effective_dimension"]
            found: dict[Tolerance, str] = {row["tolerance"]: spread(row["best"]) for row in rows}
            cells = [found.get(each, "") if each in needed else "" for each in tolerances]
            yield f"Over {len(rows[0]['best'])} {things}", meaning, cells
    if task := summary.task:
        meaning = "How well dimscan's variables predict held-out rows"
        yield f"Its {task.score_name}", meaning, at_counts(task.score_text, best.score)
        return
    meaning = f"The share of the {total} that dimscan's variables lose"
    yield "Its error", meaning, at_counts(share, best.errors)
    if kept := summary.neighbours:
        own, by_pca = (np.array(kept[name], np.float64) for name in (BEST, PCA))
        yield *_NEIGHBOURS, at_counts("{:.0%}".format, own)
        meaning = f"The same for as many of {summary.baseline}'s variables"
        yield f"… by {summary.baseline}", meaning, at_counts("{:.0%}".format, by_pca)
    if (right := summary.accuracy(best)) is not None:
        how = "with none" if summary.given else "by guessing"
        meaning = f"How often a category is rebuilt rightly ({accuracy(right[0])} {how})"
        yield "Levels right", meaning, at_counts(accuracy, right)
    if any(worst := [summary.worst_features.get(each) for each in tolerances]):
        meaning = f"The largest share of its own {total} that a feature loses"
        yield "Worst feature", meaning, (share(each["error"]) if each else DASH for each in worst)


def _given_notes(summary: Summary) -> Iterator[str]:
    if given := summary.given:
        whole = summary.distortion.total
        yield f"Every model has the given columns, and errors are shares of the whole {whole}."
        if summary.neighbours:
            before = ", before batches are aligned" * given["aligned"]
            yield f"Neighbours are those in what the given columns leave{before}."


def _notes(summary: Summary) -> Iterator[str]:
    tolerances = summary.shown_tolerances
    intervals = [summary.best.interval(each) for each in tolerances]
    yield from _given_notes(summary)
    if summary.plain_baseline == "log PCA":
        yield f"Errors are {summary.distortion.error}."
    if AUTO in tolerances:
        noise = " Larger counts include noise." if any(map(summary.in_noise, tolerances)) else ""
        yield f"auto: the signal count, after which hidden cells are predicted no better.{noise}"
    if any(k and summary.is_too_many(k) for k in map(summary.pca.count, tolerances)):
        yield f"A count can pass the {len(summary.features):,} features, since {SPLIT_UP}."
    if any(spread(each).endswith("+") for each in intervals):
        yield "A plus: the interval has no upper end."
    if summary.depths:
        yield NOT_NESTED


def scores(summary: Summary, task: TaskSummary) -> Table:
    """Up to just past the reference rank, and at the last rank of each curve beside the best."""
    best, curves = summary.best, [curve for curve in summary.shown_curves if curve.scores]
    ends = (k for curve in curves[:-1] for k in np.flatnonzero(np.isfinite(curve.errors))[-1:])
    first = range(min(task.reference_rank + 2, _MOST_RANKS, len(best.errors)))
    ranks = sorted({*first, *summary.answers, *map(int, ends)})
    scored = [(str(curve.label), curve.score) for curve in curves]
    notes = ["With 0 variables, the given columns predict alone."] * summary.tells_of_given
    if task.classes:
        scored.append(("Balanced", best.scores["balanced_accuracy"]))
        error = summary.distortion.error
        notes.append(f"Balanced accuracy counts each class alike. The error is the {error}.")
    columns: list[tuple[str, FloatArray, Callable[[float], str]]]
    columns = [(name, values, task.score_text) for name, values in scored]
    columns += [("Error", best.errors, share), ("Excess", best.judged.round(5), share)]
    lines = [[str(k), *(_at(values, k, text) for _, values, text in columns)] for k in ranks]
    header = ["Variables", *(name for name, _, _ in columns)]
    return Table(f"Held-out {task.score_name}, by number of variables", header, lines, notes)


def prediction_weights(summary: Summary, task: TaskSummary) -> Table | None:
    """For `--encoder linear`: those of the features that count most."""
    if not (found := task.weights) or summary.settings.encoder != "linear":
        return None
    values = np.array(found["variables"])
    sizes = np.linalg.norm(values * found["scales"], axis=0)
    shown = sorted(np.argsort(-sizes, kind="stable")[:_MOST_WEIGHTS])
    lines = [
        [found["columns"][at], *(f"{each:.3g}" for each in values[:_MOST_SUMS, at])] for at in shown
    ]
    header = ["Feature", *(f"z{number}" for number in range(1, len(lines[0])))]
    whole = values.shape == (len(header) - 1, len(shown))
    notes = [] if whole else ["These count most. dimscan explain writes them all."]
    notes += [OF_WHAT_IS_LEFT] * bool(summary.given)
    return Table("Each variable's weights, in the features' own units", header, lines, notes)


def operating_points(summary: Summary, task: TaskSummary) -> Table:
    """For each number of active variables, the temperature with the least validation error."""
    lines = []
    for depth, _, diagnostics in summary.depths:
        best_last = sorted(diagnostics["operating_points"], key=lambda p: -p["validation_error"])
        chosen = {point["active"]: point for point in best_last}
        for active, point in sorted(chosen.items())[:_MOST_RANKS]:
            score = 1 - point["error"] if point["accuracy"] is None else point["accuracy"]
            where = [str(depth), str(active), f"{point['temperature']:.2e}", f"{point['rate']:.2f}"]
            lines.append([*where, share(point["error"]), task.score_text(score)])
    header = ["Depth", "Active", "T", "Rate (nats)", "Error", task.score_name.capitalize()]
    note = "For each number of active variables: the T that did best on the validation rows."
    return Table("Operating points", header, lines, [note])


def _at(values: FloatArray, rank: int | None, text: Callable[[float], str]) -> str:
    value = np.nan if rank is None or rank >= len(values) else values[rank]
    return text(value) if np.isfinite(value) else DASH


def weight_tables(
    explained: ExplainedModel, features: int, most: int, digits: int
) -> tuple[Table, Table]:
    """For the first `most` variables, and so many `features`: those with each one's largest.

    The first is on the scale where they can be compared, and the second in the input's units.
    """
    columns, _, _, weights, constants, scaled = explained.drivers
    assert weights is not None
    assert scaled is not None
    assert constants is not None
    header = ["Feature", *explained.names[:most]]
    sizes = np.abs(scaled[:, :most])
    places = np.argsort(np.argsort(-sizes, axis=0, kind="stable"), axis=0).min(axis=1)
    largest = np.lexsort((-sizes.max(axis=1), places))[:features]  # each one's, in turn
    shown = sorted(largest, key=lambda at: (sizes[at].argmax(), -sizes[at].max()))

    def lines(values: FloatArray, form: str) -> list[list[str]]:
        cells = zip(shown, values[shown, :most].tolist(), strict=True)
        return [[columns[at], *(format(each, form) for each in row)] for at, row in cells]

    form = f"z.{int(np.clip(np.ceil(1 - np.log10(sizes.max(initial=1e-9))), 2, 6))}f"
    compared, own = lines(scaled, form), lines(weights, f"z.{digits}g")
    own.append(["Constant", *(f"{each:z.{digits}g}" for each in constants[:most])])
    if (repeats := explained.repeatability) is not None:
        compared.append(["Repeats at r =", *map(correlation, repeats[:most])])
    omitted, notes = [], []
    if len(rest := np.delete(sizes, shown, axis=0)):
        omitted.append(f"{counted(len(rest), 'feature')}, with no weight above {rest.max():{form}}")
    if most < explained.rank:
        omitted.append(f"the variables after {header[-1]}")
    if omitted:
        notes.append(f"Left out: {'; and '.join(omitted)}. dimscan explain writes them all.")
    sums = ["A variable is the sum of each feature times its weight, plus the constant."]
    sums += ["These tables are only part of that sum."] * bool(len(rest))
    return (
        Table("Weights on the scaled features", header, compared, notes),
        Table(
            "Weights, in the features' own units",
            header,
            own,
            sums + [OF_WHAT_IS_LEFT] * bool(explained.summary.given),
        ),
    )


def given_table(explained: ExplainedModel, most: int) -> Table | None:
    """Each given column, with the `most` features that it accounts for most."""
    if not (given := explained.summary.given):
        return None
    lines, words = [], terms(explained.summary)
    parts = explained.of_whole(explained.given_shares)
    parts = max(0, given["explained"]) * shares_of(parts, parts.sum())  # as in the headline
    for name, own, part in zip(given["names"], explained.given_shares, parts, strict=True):
        first = [name, share(part)]
        for at in np.argsort(-own, kind="stable")[:most]:
            lines.append([*first, explained.features[at], share(own[at])])
            first = ["", ""]
    title = f"The given columns, and the {words.outputs} that each accounts for most"
    note = f"Share: of the {words.own_total}. Columns divide what they explain alike."
    return Table(title, ["Given", "Share", explained.kind.capitalize(), "Share"], lines, [note])


def columns_table(explained: ExplainedModel, substitutes: list[list[Substitute]]) -> Table:
    """The kept columns, each with those that could stand in for it."""
    features, names = explained.summary.input_features, explained.names
    lines = [
        [name, ", ".join(features[each.feature] for each in others) or "none found"]
        for name, others in zip(names, substitutes, strict=False)
    ]
    notes = [
        f"A substitute raises the error by at most {percent(ABOUT_AS_WELL - 1)} of itself, if the "
        "other columns stay."
    ]
    if rest := names[len(substitutes) :]:
        notes.append(f"Also keep these, for which none was sought: {listed(rest, 300)}.")
    error = share(explained.result.curve.errors[explained.rank])
    title = f"{counted(len(names), 'column')} to keep, for an error of {error}"
    return Table(title, ["Column", "Would serve about as well"], lines, notes)
