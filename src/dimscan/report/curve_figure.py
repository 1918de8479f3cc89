"""The rank–distortion curves, in matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dimscan.core.summary import Summary
from dimscan.numerics.arrays import FloatArray
from dimscan.report.charts import Axis, CurveChart, Series, curve_chart
from dimscan.report.style import GREY, MARKER_CODES, blank, literal, styled
from dimscan.report.tables import NOT_NESTED
from dimscan.wording import percent

_DASHES = {"solid": "-", "dash": "--"}
_WIDE_LABEL = 22  # characters; three such would not fit side by side
_LEGEND_LINE = 0.18  # inches


def curve_figure(summary: Summary) -> Figure:
    chart = curve_chart(summary)
    if summary.task:
        return _with_scores(chart, summary.task.score_name)
    return errors_figure(chart, summary.listed_tolerances, None if summary.depths else summary)


@styled
def signal_figure(chart: CurveChart) -> Figure:
    axes = blank(4.8, 3.2).subplots()
    _draw_curves(axes, chart._replace(irreducible=None))
    if chart.irreducible:
        axes.axhline(chart.irreducible, color=GREY, lw=0.8, ls=":", label="Floor")
    axes.set_title("Cells that the encoder did not see")
    return _with_legend(axes, 3)


@styled
def errors_figure(
    chart: CurveChart, tolerances: Sequence[float], fit: Summary | None = None
) -> Figure:
    """With a line at each tolerance, and for a `fit` its rejected models and its noise."""
    axes = blank(4.8, 3.2).subplots()
    _draw_curves(axes, chart)
    for tolerance in (each for each in tolerances if each > chart.y.low):
        axes.axhline(tolerance, color="0.88", lw=0.7, zorder=0)
        where: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
        axes.text(1.01, tolerance, percent(tolerance), color=GREY, size=7, **where)
    axes.set_title(f"Rank–distortion curves\n{NOT_NESTED}")
    if fit:
        _annotate_fit(axes, chart, fit)
    return _with_legend(axes, 3)


def _draw_curves(axes: Axes, chart: CurveChart) -> None:
    for series in chart.series:
        _line(axes, series, series.errors)
        for band in series.bands:
            axes.fill_between(*band, color=series.colour, alpha=0.15, lw=0)
    _set_axis(axes, "x", chart.x)
    set_error_axis(axes, chart)


def set_error_axis(axes: Axes, chart: CurveChart) -> None:
    _set_axis(axes, "y", chart.y)
    if chart.irreducible is not None:
        axes.axhline(chart.irreducible, color=GREY, lw=0.8, ls=":", label="Irreducible")


@styled
def _with_scores(chart: CurveChart, score_name: str) -> Figure:
    left, right = blank(7.2, 3.2).subplots(1, 2)
    _draw_curves(left, chart)
    for series in chart.series:
        if series.scores is not None:
            _line(right, series, series.scores)
    _set_axis(right, "x", chart.x)
    left.set_title("(a) Error")
    right.set(ylim=(-0.05, 1.03), title=f"(b) Held-out {score_name}")
    return _with_legend(left, 5)


def _annotate_fit(axes: Axes, chart: CurveChart, summary: Summary) -> None:
    note = "The best models are not nested."
    if summary.only_kind == "pca":
        note = ""
    elif summary.diagnostics["linear"]:
        note = f"No other model beat {summary.baseline}."
    # With an en dash, the PDF would embed its font twice, and take half as long again to write.
    axes.set_title(f"Rank-distortion curves. {note}")
    lowest: dict[int, float] = {}
    for each in summary.rejected:
        lowest[each["rank"]] = min(each["error"], lowest.get(each["rank"], np.inf))
    if lowest:
        look: dict[str, Any] = {"facecolors": "none", "edgecolors": GREY, "s": 14, "lw": 0.8}
        axes.scatter(list(lowest), list(lowest.values()), label="Rejected: fills space", **look)
    onset, last = summary.diagnostics.get("noise_after"), chart.series[0].ranks[-1]
    if onset is not None and onset < last:
        start, label = max(onset, chart.x.low), "Past the signal count"
        axes.axvspan(start, last, color="0.95", lw=0, zorder=-1, label=label)


def _line(axes: Axes, series: Series, values: FloatArray) -> None:
    """The best is wide and lies beneath, since it runs along whichever other curve leads."""
    width, size, layer = (2.4, 5.0, 2) if series.is_best else (1.0, 3.0, 3)
    look: dict[str, Any] = {"color": series.colour, "ls": _DASHES[series.dash], "zorder": layer}
    marker, label = MARKER_CODES.get(series.marker or ""), literal(series.label, 40)
    axes.plot(series.ranks, values, marker=marker, lw=width, ms=size, label=label, **look)


def _set_axis(axes: Axes, side: str, axis: Axis) -> None:
    axes.set(**{f"{side}scale": "log" if axis.logarithmic else "linear"})
    own = axes.xaxis if side == "x" else axes.yaxis
    own.set_ticks([at for at, _ in axis.ticks], [label for _, label in axis.ticks])
    own.set_ticks([], minor=True)
    axes.set(**{f"{side}lim": (axis.low, axis.high), f"{side}label": literal(axis.title, 60)})


def _with_legend(axes: Axes, columns: int) -> Figure:
    """Below the plot, in a figure made taller to hold it."""
    handles, labels = axes.get_legend_handles_labels()
    if max(map(len, labels)) > _WIDE_LABEL:
        columns = (columns + 1) // 2
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * np.ceil(len(labels) / columns))
    return figure
