"""A run's curves and its variables, in matplotlib."""

from collections.abc import Sequence
from itertools import islice
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Signal
from dimscan.errors import InputError
from dimscan.explain.biplot import Biplot, biplot
from dimscan.explain.explained_model import ExplainedModel
from dimscan.numerics.arrays import FloatArray
from dimscan.report import scatter
from dimscan.report.charts import (
    Axis,
    CurveChart,
    Series,
    curve_chart,
    response_charts,
    signal_chart,
)
from dimscan.report.maps import Map, Maps
from dimscan.report.palette import BLACK, COLOURS, CYCLIC, GREY, LOOKS, NO_VALUE, PLAIN, SEQUENTIAL
from dimscan.report.sentences import terms
from dimscan.report.style import KEPT, MARKER_CODES, blank, literal, styled
from dimscan.report.tables import NOT_NESTED
from dimscan.wording import listed, percent

_DASHES = {"solid": "-", "dash": "--"}
_WIDE_LABEL = 22  # characters; three such would not fit side by side
_LEGEND_LINE = 0.18  # inches

_MOST_NAMES, _MOST_RANKS = 40, 40
_MOST_PANELS, _RESPONSES = 8, 4
_LEAST_ERROR = 1e-5  # with a colour of its own


def curve_figure(summary: Summary) -> Figure:
    chart = curve_chart(summary)
    if summary.task:
        return _with_scores(chart, summary.task.score_name)
    return errors_figure(chart, summary.listed_tolerances, None if summary.depths else summary)


@styled
def signal_figure(summary: Summary, signal: Signal) -> Figure:
    chart, axes = signal_chart(summary, signal), blank(4.8, 3.2).subplots()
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
    elif summary.diagnostics["linear"] and not (summary.given and summary.given["curved"]):
        note = f"No other model beat {summary.baseline}."
    # With an en dash, the PDF would embed its font twice, and take half as long again to write.
    axes.set_title(f"Rank-distortion curves. {note}", y=1)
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


@styled
def shares_figure(explained: ExplainedModel) -> Figure:
    """Features by any given columns, and then by variables."""
    given = explained.summary.given["names"] if explained.summary.given else []
    shown = np.vstack([explained.given_shares, explained.shares[:_MOST_RANKS]]).T
    label = f"Share of its {terms(explained.summary).own_total}"
    figure, axes = _by_feature(explained, shown, "Blues", Normalize(0, 1), label)
    axes.set(xlabel=f"Variable, of {explained.rank}")
    if given:
        axes.axvline(len(given) + 0.5, color=GREY, lw=0.8)
        axes.set(xlabel=f"Given column, and variable of {explained.rank}")
    if shown.shape[1] <= 2 * _MOST_PANELS or given:
        names = [literal(name, 20) for name in (*given, *explained.names)][: shown.shape[1]]
        axes.set_xticks(range(1, len(names) + 1), names, rotation=90 * bool(given))
    return figure


@styled
def feature_errors_figure(explained: ExplainedModel) -> Figure:
    """Features by ranks."""
    shown = np.maximum(explained.errors_by_rank[1 : max(_MOST_RANKS, explained.rank) + 1].T, 1e-12)
    shown = shown[:, : max(explained.rank, 1 + np.sum(shown.max(axis=0) > _LEAST_ERROR))]
    scale = LogNorm(_LEAST_ERROR, 1, clip=True)
    figure, axes = _by_feature(explained, shown, SEQUENTIAL, scale, "Its test error")
    axes.set(xlabel=KEPT)
    return figure


@styled
def responses_figure(explained: ExplainedModel) -> Figure:
    """A line of panels for each leading variable, with the features that it drives most."""
    lines, columns = min(explained.rank, _MOST_PANELS), min(len(explained.features), _RESPONSES)
    figure = blank(1.9 * columns, 1.5 * lines)
    for variable, panels in enumerate(figure.subplots(lines, columns, squeeze=False)):
        charts = response_charts(explained, variable, columns)
        for axes, chart in zip(panels, charts, strict=True):
            axes.plot(chart.x, *chart.lines.values(), color=COLOURS[0])
            axes.set(xlabel=literal(chart.x_label, 28), title=literal(chart.y_label, 28))
    return figure


@styled
def maps_figure(explained: ExplainedModel) -> Figure:
    """The leading variables, and the residual."""
    maps, variables = Maps(explained), range(min(explained.rank, _MOST_PANELS - 1))
    kinds = [*map(maps.of_variable, variables), maps.of_errors()]
    if not (panels := [first for each in kinds for first in islice(each, 1)]):
        raise InputError("This run's data have no map. plot_scatter() shows its rows.")
    lines, (height, width) = (len(panels) + 1) // 2, panels[0].values.shape
    figure = blank(8, lines * (0.7 + 2.8 * np.clip(height / width, 0.25, 1.2)))
    for place, panel in enumerate(panels, 1):
        _map(figure.add_subplot(lines, 2, place), panel)
    return figure


@styled
def scatter_figure(explained: ExplainedModel, colour: str | None, features: bool = False) -> Figure:
    """The first two variables, or the only one against each row's error; and any `features`."""
    error, columns = scatter.error_column(explained), scatter.columns(explained)
    known = {each.name: each for group in (*columns, [error]) for each in group}
    if colour is not None and colour not in known:
        raise InputError.of(
            'The run stores no column "{colour}" to colour by. Give one of: {names}. '
            "Or repeat its command with {--label}, which trains nothing.",
            colour=colour,
            names=listed(known, 30),
            label=[colour],
        )
    across, up, *_ = *scatter.variable_columns(explained), error
    x, y = across.values, up.values
    shown = known[colour] if colour else columns.opening(explained)
    figure = blank(6.4 if shown.levels else 5.2, 3.9)
    axes = figure.subplots(subplot_kw={"xlabel": literal(across.title, 50)})
    axes.set(ylabel=literal(up.title, 50))
    for axis, own, rotation in ((axes.xaxis, across, 90), (axes.yaxis, up, 0)):
        if levels := [literal(each, 20) for each in own.levels]:
            axis.set_ticks(range(len(levels)), levels, rotation=rotation, size=7)
    look: dict[str, Any] = {"s": scatter.dot_size(len(x)) ** 2, "linewidths": 0}
    groups = [(shown.levels[at], shown.values == at) for at in shown.legend]
    rest = ~np.isin(shown.values, shown.legend) if shown.levels else np.isnan(shown.values)
    for (_, rows), (ink, marker) in zip(groups, LOOKS, strict=False):
        axes.scatter(x[rows], y[rows], color=ink, marker=MARKER_CODES[marker], **look)
    if rest.any():
        axes.scatter(x[rest], y[rest], color=NO_VALUE, zorder=0, **look)
        groups.append(("Other or missing" if shown.levels else "Missing", rest))
    if labels := [literal(name, 30) for name, _ in groups]:
        heading = literal(shown.title, 30) if shown.levels else None
        where: dict[str, Any] = {"loc": "outside right upper", "ncols": 1 + len(labels) // 18}
        figure.legend(axes.collections, labels, title=heading, markerscale=2, **where)
    if not shown.levels:
        dots = axes.scatter(x, y, c=shown.values, cmap=CYCLIC if shown.turn else PLAIN, **look)
        figure.colorbar(dots, label=literal(shown.title, 50))
    if features and (across.levels or up.levels):
        raise InputError("A biplot cannot have a category for an axis. Use plot_scatter().")
    if features:
        _draw_features(axes, biplot(explained))
    return figure


def _draw_features(axes: Axes, found: Biplot) -> None:
    if len(found.paths) < 2:
        raise InputError.of("A biplot needs two variables. Pass {--rank:2}.")
    head = {"arrowstyle": "-|>", "color": BLACK, "shrinkA": 0, "shrinkB": 0}
    box = {"facecolor": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
    for at in filter(lambda at: at >= 0, found.drawn[0, 1].tolist()):
        *_, before, tip = map(tuple, path := found.paths[:2, at].T)
        axes.plot(*path.T, color=BLACK, lw=1)
        axes.annotate("", tip, before, arrowprops=head)
        side = 1 if tip[1] >= before[1] else -1
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
        axes.annotate(literal(found.names[at], 28), tip, (0, 7 * side), size=7, bbox=box, **place)


def _by_feature(
    explained: ExplainedModel, values: FloatArray, colours: str, scale: Normalize, label: str
) -> tuple[Figure, Axes]:
    """`values` is (features, columns from 1). Of many features, some are named."""
    count, columns = values.shape
    figure = blank(min(7.2, 3.6 + 0.25 * columns), 1.4 + 0.15 * np.clip(count, 6, _MOST_NAMES))
    axes, extent = figure.subplots(), (0.5, columns + 0.5, count - 0.5, -0.5)
    image = axes.imshow(
        values, colours, scale, aspect="auto", interpolation="nearest", extent=extent
    )
    named: Sequence[int] = range(0, count, 1 + (count - 1) // _MOST_NAMES)
    axes.set_yticks(named, [literal(explained.features[feature], 32) for feature in named], size=7)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.colorbar(image, label=label).ax.yaxis.set_major_formatter(lambda at, _: percent(at))
    return figure, axes


def _map(axes: Axes, shown: Map) -> None:
    frame, scale = shown.frame, (LogNorm if shown.logarithmic else Normalize)(shown.low, shown.high)
    colours = matplotlib.colormaps[shown.colours].with_extremes(bad="0.85")
    extent = (frame.left, frame.right, frame.bottom, frame.top)
    image = axes.imshow(
        shown.values, colours, scale, aspect="auto", interpolation="nearest", extent=extent
    )
    axes.set(xlabel=literal(frame.x_label, 50), ylabel=literal(frame.y_label, 30))
    axes.set_title(fill(literal(", ".join(filter(None, [shown.title, frame.caption])), 100), 45))
    key = axes.figure.colorbar(image, ax=axes, pad=0.02)
    if shown.logarithmic:
        key.ax.yaxis.set_major_formatter(lambda at, _: percent(at))
