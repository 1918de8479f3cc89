"""The stops of the page's slider."""

from collections.abc import Iterator
from typing import Any

from dimscan.explain.explained_model import ExplainedModel
from dimscan.report import sentences
from dimscan.report.charts import CurveChart, error_axis
from dimscan.store.summary import Summary
from dimscan.util.wording import percent

_STOPS = [float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 5, 7)][:-1]  # up to 50%


def stops(
    summary: Summary, chart: CurveChart, opening: float, explained: ExplainedModel | None
) -> Iterator[dict[str, Any]]:
    """From loose to tight, each with all its text, so that the page holds no arithmetic."""
    for tolerance in sorted({*_STOPS, *summary.tolerances, opening}, reverse=True):
        best, worst, height = summary.best.count(tolerance), "", summary.error_level(tolerance)
        is_best = explained and explained.selector.curve.models == summary.best.models
        if explained and is_best and best and best < len(explained.errors_by_rank):
            errors = explained.errors_by_rank[best]
            name = explained.features[errors.argmax()]
            worst = sentences.worst_feature(summary, name, errors.max(), best)
        axis = error_axis(summary.distortion.total, max(0, min(chart.y.low, height / 1.5)))
        counts = ((summary.pca, chart.series[0]), (summary.best, chart.series[-1]))
        yield {
            "tolerance": tolerance,
            "label": percent(tolerance),
            "level": height,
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
