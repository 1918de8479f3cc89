"""The two kinds of variable that can be read: weights of the linear ones, and columns to keep."""

from collections.abc import Iterator, Sequence

import numpy as np

from dimscan.core.curve import COLUMNS, LINEAR_ENCODER
from dimscan.core.summary import Summary
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.substitutes import ABOUT_AS_WELL, MOST_REPLACED
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.repeatability import REPEATS
from dimscan.report.numbers import DASH
from dimscan.report.tables import Table
from dimscan.settings import AUTO
from dimscan.wording import listed, percent, share, variables, word_list

_MOST_NAMED = 6  # variables in a sentence


def weights_table(explained: ExplainedModel, features: int, most: int, digits: int) -> Table:
    """In the input's units, for the `features` that count most and the first `most` variables."""
    found, names = explained.drivers, explained.names[:most]
    assert found.weights is not None
    assert found.constants is not None
    shown = sorted(np.argsort(-found.influence[:, :most].sum(axis=1), kind="stable")[:features])
    rows = [
        *((found.columns[at], found.weights[at]) for at in shown),
        ("Constant", found.constants),
    ]
    lines = [[name, *(f"{each:z.{digits}g}" for each in values[:most])] for name, values in rows]
    notes = ["A variable is the sum of each feature times its weight, plus the constant."]
    if len(shown) < len(found.columns) or len(names) < explained.rank:
        notes.append("These count most; dimscan explain writes them all, to full precision.")
    return Table("Weights, in the features' own units", ["Feature", *names], lines, notes)


def scaled_weights_table(explained: ExplainedModel, features: int, most: int) -> Table:
    """The same features and variables, on the scale where they can be compared."""
    found, names = explained.drivers, explained.names[:most]
    assert found.scaled_weights is not None
    shown = sorted(np.argsort(-found.influence[:, :most].sum(axis=1), kind="stable")[:features])
    rows = [(found.columns[at], found.scaled_weights[at]) for at in shown]
    if (repeats := explained.repeatability) is not None:
        rows.append(("Repeats at r =", repeats))
    largest = np.abs(found.scaled_weights[:, :most]).max(initial=1e-9)
    digits = int(np.clip(np.ceil(1 - np.log10(largest)), 2, 6))
    lines = [
        [name, *(DASH if np.isnan(each) else f"{each:z.{digits}f}" for each in values[:most])]
        for name, values in rows
    ]
    return Table("Weights on the scaled features", ["Feature", *names], lines, [])


def columns_table(explained: ExplainedModel) -> Table:
    """The kept columns, each with those that could stand in for it."""
    features, names = explained.summary.input_features, explained.names
    lines = [
        [name, ", ".join(features[each.feature] for each in others) or "none found"]
        for name, others in zip(names, explained.substitutes, strict=False)
    ]
    notes = [
        f"A substitute raises the error by at most {percent(ABOUT_AS_WELL - 1)} of itself, if the "
        "other columns stay."
    ]
    if rest := names[MOST_REPLACED:]:
        notes.append(f"Also keep: {listed(rest, 300)}.")
    count, error = len(names), share(explained.selector.curve.errors[explained.rank])
    title = f"{count:,} column{'s' * (count > 1)} to keep, for an error of {error}"
    return Table(title, ["Column", "Would serve about as well"], lines, notes)


def kept_by_tolerance(summary: Summary) -> Table:
    curve, lines = summary.curves[COLUMNS], []
    for tolerance in summary.shown_tolerances:
        if tolerance != AUTO and (rank := curve.count(tolerance)):
            lines.append([percent(tolerance), str(rank), listed(summary.kept_columns(rank), 25)])
    return Table("Columns to keep, by tolerated error", ["Error", "Count", "Columns"], lines, [])


def remarks(summary: Summary) -> Iterator[str]:
    """At the headline's tolerance: which columns to keep, and which linear variables repeat."""
    if not summary.headline.rank or (summary.headline.tolerance, summary.signal_count) == (AUTO, 0):
        return
    tolerance, columns = summary.headline.tolerance, summary.curves.get(COLUMNS)
    rank = columns.count(tolerance) if columns else None
    if rank and rank < len(summary.features) and tolerance != AUTO:
        yield f"Columns to keep for {percent(tolerance)}: {listed(summary.kept_columns(rank))}."
    if linear := summary.curves.get(LINEAR_ENCODER):
        rank = summary.usual_rank(linear)
        if (found := summary.repeatability_of(str(linear.models[rank]), rank)) is not None:
            yield repeatability(summary, found, [f"w{k}" for k in range(1, rank + 1)])


def repeatability(summary: Summary, found: FloatArray, variable_names: Sequence[str]) -> str:
    """From each linear variable's |r|, which is NaN where it was not measured."""
    rank, known = len(found), int(np.isfinite(found).sum())
    unit = summary.held_out.unit if summary.held_out else "rows"
    how = f"learnt again from half of the {unit} used for training"
    scope = f"first {known} of the {rank:,}" if known < rank else f"{rank:,}"
    (weak,) = np.nonzero(found < REPEATS)
    if not weak.size:
        least = f"r = {np.floor(100 * np.nanmin(found)) / 100:.2f}"
        if rank == 1:
            return f"The linear variable repeats: {how}, it agrees at {least}."
        return f"The {scope} linear variables repeat: {how}, each agrees at {least} or more."
    names = [
        f"{variable_names[k]} (r = {np.floor(100 * found[k]) / 100:.2f})" for k in weak.tolist()
    ]
    names[_MOST_NAMED:] = [f"{len(weak) - _MOST_NAMED} more"] * (len(weak) > _MOST_NAMED)
    verb, them = ("does", "its") if len(weak) == 1 else ("do", "their")
    among = f"Of the {scope} linear variables" if rank > 1 else f"With {variables(1)}"
    return (
        f"{among}, {word_list(names, 'and')} {verb} not repeat when {how}. The error holds, but "
        f"do not interpret {them} weights."
    )
