"""A supervised run's own figures: its curves, and for a scan what each price buys."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dimscan.report import task_axes
from dimscan.report.style import (
    GREY,
    KEPT,
    RELATIVE_ERROR,
    SERIES,
    TEMPERATURE,
    blank,
    say,
    shade_interval,
    styled,
)
from dimscan.store.scores import linear_model, score_name
from dimscan.store.summary_dict import Summary

_MOST_LINEAR = 30  # ranks; more get an axis that is logarithmic after 1


def task_curves(summary: Summary) -> Figure:
    """The error at each rank, and the R² or accuracy."""
    last, scores = task_axes.last_shown(summary), summary["task"]["scores"]
    looks: dict[str, dict[str, Any]] = {
        "pca": {"color": "black", "marker": "x", "ls": "--", "label": "On principal components"},
        "linear": {
            "color": SERIES[1][0],
            "marker": "s",
            "label": linear_model(summary).capitalize(),
        },
        "best": {"color": SERIES[0][0], "marker": "o", "label": "Best at each rank"},
    }
    with styled():
        figure = blank(7.2, 3.4)
        left, right = figure.subplots(1, 2)
        for name, look in looks.items():
            score = scores[name].get("accuracy", scores[name].get("r2"))
            for axes, curve in ((left, summary["curves"][name]), (right, score)):
                values = np.array(curve[: last + 1], np.float64)
                (ranks,) = np.nonzero(np.isfinite(values))
                axes.plot(ranks, values[ranks], **look)
            shade_interval(left, task_axes.band(summary, name), last, look["color"])
        _error_axis(left, summary)
        for axes in (left, right):
            axes.set(xlabel=KEPT)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            if last > _MOST_LINEAR:
                axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
                axes.set_xlim(-0.2, 1.15 * last)
                axes.xaxis.set_major_formatter("{x:g}")
        left.set_title("(a) Error")
        right.set(ylim=(-0.05, 1.03), title=f"(b) Held-out {score_name(summary)}")
        figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def operating_points(summary: Summary) -> Figure:
    """Each fit, with its active variables alone."""
    points = summary["diagnostics"]["operating_points"]
    prices, errors, active, rates = (
        [point[name] for point in points] for name in ("temperature", "error", "active", "rate")
    )
    with styled():
        figure = blank(7.2, 5.2)
        panels = figure.subplots(2, 2).ravel()
        for axes, values in zip(panels, (errors, active, rates), strict=False):
            axes.plot(prices, values, "o-", color=SERIES[0][0], ms=2.5)
            axes.set(xscale="log", xlabel=TEMPERATURE)
        error, count, rate, trade = panels
        error.set_title(f"(a) Task error, depth {summary['diagnostics']['depth']}")
        count.set(title="(b) Active dimension", ylabel="Latents with $M^2$ > 0.1")
        count.yaxis.set_major_locator(MaxNLocator(integer=True))
        rate.set(title="(c) Rate", ylabel="Rate (nats)")
        dots = trade.scatter(rates, errors, c=active, s=16, cmap="viridis", zorder=3)
        figure.colorbar(dots, label="Active dimension", ticks=MaxNLocator(integer=True))
        trade.set(title="(d) The trade", xlabel="Rate (nats)")
        for axes in (error, trade):
            _error_axis(axes, summary)
        error.legend(loc="upper left")
        if not points:
            say(error, "Every fit diverged.")
    return figure


def _error_axis(axes: Axes, summary: Summary) -> None:
    bottom, floor = task_axes.least_shown(summary), summary["task"]["irreducible"]
    axes.axhline(floor, color=GREY, lw=0.8, ls=":", label="Irreducible")
    axes.set(ylabel=RELATIVE_ERROR)
    if task_axes.is_even(summary):
        axes.set(ylim=(bottom, 1.15))
        return
    axes.set(yscale="log", ylim=(bottom, 1.5))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if bottom > 1e-3 else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
