"""The stops of the page's slider."""

from collections.abc import Iterable, Iterator
from typing import Any

from dimscan.core.summary import Summary
from dimscan.explain.explained_model import ExplainedModel
from dimscan.report import sentences
from dimscan.report.charts import CurveChart, error_axis
from dimscan.settings import AUTO, Tolerance, label

_STOPS = [float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 5, 7)][:-1]  # up to 50%


def _ordered(summary: Summary, tolerances: Iterable[Tolerance]) -> list[Tolerance]:
    """From loose to tight. Where nothing is predicted, every tolerance has the same level."""
    return sorted(set(tolerances), key=lambda t: (-_level(summary, t), 0 if t == AUTO else -t))


def _level(summary: Summary, tolerance: Tolerance) -> float:
    if tolerance == AUTO:
        return max(float(summary.best.errors[summary.best.count(AUTO) or 0]), _STOPS[0] / 2)
    return float(summary.error_level(tolerance))


def listed_stops(summary: Summary, opening: Tolerance) -> list[Tolerance]:
    """Those that have variables on the page: the table's, and the one that it opens at."""
    return _ordered(summary, [*summary.shown_tolerances, opening])


def stops(
    summary: Summary, chart: CurveChart, opening: Tolerance, explained: ExplainedModel | None
) -> Iterator[dict[str, Any]]:
    """From loose to tight, each with all its text, so that the page holds no arithmetic."""
    listed = listed_stops(summary, opening)
    every = _ordered(summary, [*_STOPS, *summary.tolerances, *listed])
    for place, tolerance in enumerate(every):
        best, worst, height = summary.best.count(tolerance), "", _level(summary, tolerance)
        nearest = min(reversed(listed), key=lambda each: abs(every.index(each) - place))
        is_best = explained and explained.selector.curve.models == summary.best.models
        if explained and is_best and best and best < len(explained.errors_by_rank):
            errors = explained.errors_by_rank[best]
            feature = explained.worst_first(errors)[0]
            name = explained.features[feature]
            worst = sentences.worst_feature(summary, name, errors[feature], best)
        axis = error_axis(summary.distortion.total, max(0, min(chart.y.low, height / 1.5)))
        counts = ((summary.pca, chart.series[0]), (summary.best, chart.series[-1]))
        yield {
            "tolerance": tolerance,
            "label": label(tolerance),
            "level": height,
            "listed": listed.index(nearest),  # of two as near, the tighter
            "nearest": ""
            if nearest == tolerance
            else f"The slider is at {label(tolerance)}, so this is the nearest listed tolerance.",
            "y": axis,
            "answer": sentences.answer(summary, tolerance),
            "detail": f"{sentences.certainty(summary, tolerance)} {worst}".strip(),
            "marks": [
                (rank, max(curve.errors[rank], 1.15 * axis.low), series.colour)
                for curve, series in counts
                if (rank := curve.count(tolerance))
            ],
            "interval": summary.best.interval(tolerance),
        }
