"""What the variables mean, as figures for print."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dimscan.errors import InputError
from dimscan.explain.explained_model import ExplainedModel
from dimscan.io.names import listed
from dimscan.report.maps import SEQUENTIAL, Layer, grid_of_features, grid_of_rows
from dimscan.report.scatter import colourings, error_name, most_telling
from dimscan.report.sentences import own_total
from dimscan.report.style import COLOURS, KEPT, blank, literal, styled
from dimscan.report.variable_cards import correlations, labelled
from dimscan.util.arrays import FloatArray
from dimscan.util.wording import percent

_MOST_NAMES, _MOST_RANKS = 40, 40
_MOST_PANELS, _RESPONSES = 8, 4
_LEAST_ERROR = 1e-5  # with a colour of its own
_MARKERS = "os^D"


def shares(explained: ExplainedModel) -> Figure:
    """Features by variables."""
    shown = explained.shares[:_MOST_RANKS].T
    with styled():
        figure, axes = _by_feature(
            explained,
            shown,
            "Blues",
            Normalize(0, 1),
            f"Share of its {own_total(explained.summary)}",
        )
        axes.set(xlabel=f"Variable, of {explained.rank}")
        if shown.shape[1] <= 2 * _MOST_PANELS:
            axes.set_xticks(range(1, shown.shape[1] + 1), explained.names[: shown.shape[1]])
    return figure


def feature_errors(explained: ExplainedModel) -> Figure:
    """Features by ranks."""
    shown = np.maximum(explained.errors_by_rank[1 : max(_MOST_RANKS, explained.rank) + 1].T, 1e-12)
    shown = shown[:, : max(explained.rank, 1 + np.sum(shown.max(axis=0) > _LEAST_ERROR))]
    with styled():
        scale = LogNorm(_LEAST_ERROR, 1, clip=True)
        figure, axes = _by_feature(explained, shown, SEQUENTIAL, scale, "Its test error")
        axes.set(xlabel=KEPT)
    return figure


def responses(explained: ExplainedModel) -> Figure:
    """A line of panels for each leading variable, with the features that it drives most."""
    lines, columns = min(explained.rank, _MOST_PANELS), min(len(explained.features), _RESPONSES)
    with styled():
        figure = blank(1.9 * columns, 1.5 * lines)
        for variable, panels in enumerate(figure.subplots(lines, columns, squeeze=False)):
            values, curves = explained.response(variable)
            for axes, feature in zip(
                panels, explained.leading_features(variable, columns), strict=True
            ):
                axes.plot(values, curves[:, feature], color=COLOURS[0])
                axes.set(
                    xlabel=explained.names[variable],
                    title=literal(labelled(explained, feature), 28),
                )
    return figure


def maps(explained: ExplainedModel) -> Figure:
    """The leading variables, and the residual."""
    names, layers = explained.names[: _MOST_PANELS - 1], {}
    if grid := grid_of_rows(explained):
        for variable, name in enumerate(names):
            layers[name] = grid.signed(explained.codes[:, variable])
        layers["Each cell's error"] = grid.of_errors(explained.row_errors)
    elif (grid := grid_of_features(explained)) and explained.summary.task:
        for variable, name in enumerate(names):
            layers[f"Correlation with {name}"] = grid.signed(correlations(explained, variable))
    elif grid:
        for variable, name in enumerate(names):
            layers[f"Change from low to high {name}"] = grid.signed(explained.swing(variable))
        layers[f"Share of its {own_total(explained.summary)} that each cell loses"] = (
            grid.of_errors(explained.feature_errors)
        )
    else:
        raise InputError("This run's data have no map. plot_scatter() shows its rows.")
    lines, (height, width) = (len(layers) + 1) // 2, grid.pixels.shape
    with styled():
        figure = blank(8, lines * (0.7 + 2.8 * np.clip(height / width, 0.25, 1.2)))
        for place, (title, layer) in enumerate(layers.items(), 1):
            _map(figure.add_subplot(lines, 2, place), layer, title)
    return figure


def scatter(explained: ExplainedModel, colour: str | None) -> Figure:
    """The first two variables; or the only one, against each row's error."""
    choices = colourings(explained)
    names = [choice.name for choice in choices]
    if colour is not None and colour not in names:
        raise InputError(
            f'There is no column "{colour}" to colour by. Give one of: {listed(names, 30)}.'
        )
    name, given, classes, rest, unit = choices[
        most_telling(explained, choices) if colour is None else names.index(colour)
    ]
    rows, values = explained.excerpt.typical, np.array(given, np.float64)
    x, y = np.column_stack([explained.codes[rows], explained.row_errors[rows]]).T[:2]
    look: dict[str, Any] = {"s": 4 if len(rows) > 1000 else 14, "linewidths": 0}
    with styled():
        figure = blank(4.8 if classes is None else 6.2, 3.6)
        axes = figure.subplots()
        axes.set(xlabel=explained.names[0], ylabel=[*explained.names, error_name(explained)][1])
        if (missing := np.isnan(values)).any():
            axes.scatter(x[missing], y[missing], color="0.75", **look)
        for place in range(len(classes or ())):
            own, marker = values == place, _MARKERS[place % len(_MARKERS)]
            axes.scatter(x[own], y[own], color=COLOURS[place % len(COLOURS)], marker=marker, **look)
        if labels := [*[rest] * int(missing.any()), *(literal(text, 30) for text in classes or ())]:
            title = None if classes is None else literal(name, 30)
            figure.legend(axes.collections, labels, title=title, loc="outside right upper")
        if classes is None:
            dots = axes.scatter(x, y, c=values, cmap="viridis", **look)
            figure.colorbar(dots, label=literal(f"{name} ({unit})" if unit else name, 50))
    return figure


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


def _map(axes: Axes, layer: Layer, title: str) -> None:
    frame, scale = layer.frame, layer.scale()
    colours = matplotlib.colormaps[layer.colours].with_extremes(bad="0.85")
    extent = (frame.left, frame.right, frame.bottom, frame.top)
    image = axes.imshow(
        layer.values, colours, scale, aspect="auto", interpolation="nearest", extent=extent
    )
    axes.set(xlabel=literal(frame.x_label, 50), ylabel=literal(frame.y_label, 30))
    axes.set_title(literal(", ".join(filter(None, [title, frame.caption])), 60))
    key = axes.figure.colorbar(image, ax=axes, pad=0.02)
    if layer.logarithmic:
        key.ax.yaxis.set_major_formatter(lambda at, _: percent(at))
