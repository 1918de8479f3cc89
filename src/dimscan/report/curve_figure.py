"""A fit's rank–distortion curve, beside PCA's."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dimscan.report.style import GREY, SERIES, canvas, curve_axes, shade_interval, styled
from dimscan.report.task_figures import task_curves
from dimscan.store.summary_dict import band_of

_MOST_MARKERS = 40


def fit_figures(summary: dict[str, Any]) -> dict[str, Figure]:
    """The figures by file name."""
    if "task" in summary:
        return {"rank_distortion": task_curves(summary)}
    with styled():
        return {"rank_distortion": _rank_distortion(summary)}


def _rank_distortion(summary: dict[str, Any]) -> Figure:
    figure, (axes,) = canvas()
    tightest = summary["effective_dimension"][-1]
    last = tightest["pca"] or len(summary["curves"]["pca"]) - 1
    pca, ordered, best = (
        np.array(summary["curves"][name][: last + 1], dtype=np.float64)
        for name in ("pca", "ordered", "best")
    )
    # At full rank the error falls to rounding, which would flatten the rest of the plot.
    bottom = max(min(pca.min(), best.min()) / 2, tightest["tolerance"] / 5)
    size = 3.5 if last <= _MOST_MARKERS else 0
    axes.plot(pca, "x--", color="black", ms=size, label="PCA", zorder=3)
    if summary["chosen"]["nested"] != "pca":
        axes.plot(ordered, "s-", color=SERIES[1][0], ms=0.8 * size, lw=0.8, label="Nested")
        shade_interval(axes, band_of(summary, "ordered"), last, SERIES[1][0])
    axes.plot(best, "o-", color=SERIES[0][0], ms=size, label="Best at each rank")
    shade_interval(axes, band_of(summary, "pca"), last, "black")
    shade_interval(axes, band_of(summary, "best"), last, SERIES[0][0])
    lowest: dict[int, float] = {}
    for each in summary["rejected"]:
        lowest[each["rank"]] = min(each["error"], lowest.get(each["rank"], np.inf))
    if lowest:
        look: dict[str, Any] = {
            "facecolors": "none",
            "edgecolors": GREY,
            "s": 14,
            "linewidths": 0.8,
        }
        axes.scatter(list(lowest), list(lowest.values()), label="Rejected: fills space", **look)
    if (onset := summary["diagnostics"]["noise_after"]) is not None and onset < last:
        axes.axvspan(onset, last, color="0.95", lw=0, zorder=-1, label="Looks like noise")
    curve_axes(axes, summary, bottom)
    linear = summary["diagnostics"]["linear"]
    note = "No curved model beat PCA." if linear else "The best models are not nested."
    axes.set_title(f"Rank–distortion curves. {note}")
    figure.legend(loc="outside lower center", ncols=3)
    return figure
