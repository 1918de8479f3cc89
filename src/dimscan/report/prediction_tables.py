"""The tables that only a run with a target has."""

from collections.abc import Callable

import numpy as np

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import TaskSummary
from dimscan.numerics.arrays import FloatArray
from dimscan.report.numbers import DASH
from dimscan.report.tables import Table
from dimscan.wording import share

_MOST_RANKS, _MOST_WEIGHTS = 12, 10
_MOST_SUMS = 6  # whose weights fit in 80 columns


def scores(summary: Summary, task: TaskSummary) -> Table:
    """Up to just past the reference rank, and at the last rank of each curve beside the best."""
    best, curves = summary.best, [curve for curve in summary.shown_curves if curve.scores]
    ends = (k for curve in curves[:-1] for k in np.flatnonzero(np.isfinite(curve.errors))[-1:])
    first = range(min(task.reference_rank + 2, _MOST_RANKS, len(best.errors)))
    ranks = sorted({*first, *summary.answers, *map(int, ends)})
    scored = [(str(curve.label), curve.score) for curve in curves]
    notes = []
    if task.classes:
        scored.append(("Balanced", best.scores["balanced_accuracy"]))
        error = summary.distortion.error
        notes.append(f"Balanced accuracy counts each class alike. The error is the {error}.")
    columns: list[tuple[str, FloatArray, Callable[[float], str]]]
    columns = [(name, values, task.score_text) for name, values in scored]
    columns += [("Error", best.errors, share), ("Excess", best.judged.round(5), share)]
    lines = [
        [str(k), *(text(values[k]) if _has(values, k) else DASH for _, values, text in columns)]
        for k in ranks
    ]
    header = ["Variables", *(name for name, _, _ in columns)]
    return Table(f"Held-out {task.score_name}, by number of variables", header, lines, notes)


def weights(summary: Summary, task: TaskSummary) -> Table | None:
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


def _has(values: FloatArray, rank: int) -> bool:
    return rank < len(values) and bool(np.isfinite(values[rank]))
