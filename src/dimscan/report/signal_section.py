"""What the page and the figure show of the error on hidden cells."""

from typing import Any

import numpy as np

from dimscan.core.curve import BEST, PCA, Curve
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import IN_RUNS, SPLIT_COUNTS, Signal
from dimscan.report.charts import HIGH_FLOOR, CurveChart, error_axis, reconstruction_chart


def signal_chart(summary: Summary, signal: Signal) -> CurveChart:
    """Its `irreducible` is what the columns do not share."""
    pca, own, low, high = (
        np.array(each, np.float64)
        for each in (signal["pca_curve"], signal["curve"], *signal["band"].values())
    )
    curves = [
        Curve(PCA, summary.pca.label, pca, ()),
        Curve(BEST, summary.best.label, own, (), band=np.stack([low, high])),
    ]
    chart = reconstruction_chart(curves, summary.tolerances[-1], summary.distortion.total)
    axis = error_axis("", 0) if np.nanmin(own) > HIGH_FLOOR else chart.y
    title = f"Hidden cells' error (% of the {summary.distortion.total})"
    return chart._replace(y=axis._replace(title=title), irreducible=signal["unshared"])


def signal_section(summary: Summary) -> dict[str, Any] | None:
    if not (signal := summary.signal):
        return None
    chart, counts = signal_chart(summary, signal), (signal["pca_count"], signal["count"])
    marks = [
        (count, max(series.errors[list(series.ranks).index(count)], chart.y.low), series.colour)
        for count, series in zip(counts, chart.series, strict=True)
        if count and count in series.ranks
    ]
    how = {"of_counts": signal["hidden"] == SPLIT_COUNTS, "in_runs": signal["hidden"] == IN_RUNS}
    return {"chart": chart, "marks": marks, **how}
