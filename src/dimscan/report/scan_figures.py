"""The paper's six figures. All but the fifth show the depth that the diagnostics describe."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import ByRank, Depth
from dimscan.numerics import linear_vae
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.posterior import ACTIVE_SIGNAL_FRACTION
from dimscan.report.charts import CurveChart, curve_chart
from dimscan.report.curve_figure import curve_figure, set_error_axis
from dimscan.report.style import (
    COLOURS,
    GREY,
    KEPT,
    RELATIVE_ERROR,
    TEMPERATURE,
    blank,
    canvas,
    label_dots,
    rank_colours,
    say,
    styled,
)
from dimscan.report.tables import NOT_NESTED
from dimscan.scanning.diagnostics import WINDOW

_UNRESOLVED = "No rank is resolved: that takes a grid of\ntemperatures well below its utility."


def scan_figures(summary: Summary, scan: xr.Dataset) -> dict[str, Figure]:
    """The figures by file name, numbered as in the paper."""
    depth = summary.shown_depth
    figures = paper_figures(depth, scan.sel(depth=depth.depth), curve_figure(summary))
    if summary.task:
        with styled():
            figures["6_operating_points"] = _operating_points(depth, curve_chart(summary))
    return figures


def paper_figures(depth: Depth, fits: xr.Dataset, curves: Figure) -> dict[str, Figure]:
    """Of the `fits` of one depth, with `curves` as the fifth. A prediction has no power law."""
    with styled():
        figures = {
            "1_signal_fraction": _signal_fraction(fits),
            "2_ranked_pruning": _ranked_pruning(fits, depth),
            "3_rate_overlay": _rate_overlay(fits, depth),
            "4_utility_threshold": _utility_threshold(depth),
            "5_rank_distortion": curves,
        }
        if "power_law_exponent" in depth.diagnostics:
            figures["6_power_law"] = _power_law(depth)
    return figures


def _signal_fraction(fits: xr.Dataset) -> Figure:
    figure, (axes,) = canvas()
    for index, colour in enumerate(rank_colours(axes, 1, _most_active(fits), "Rank $k$")):
        axes.plot(fits.temperature, fits.signal_fraction[:, index], "o-", color=colour, ms=2)
    axes.axhline(ACTIVE_SIGNAL_FRACTION, color=GREY, lw=0.8, ls=":")
    axes.text(0.99, 0.16, "active", transform=axes.transAxes, ha="right", color=GREY, size=8)
    _temperature_axis(axes, fits)
    axes.set(ylim=(-0.03, 1.03), ylabel="Signal fraction $M_k^2$")
    axes.set_title(f"Latent variables switch on as $T$ falls ({_model(int(fits.depth))})")
    return figure


def _ranked_pruning(fits: xr.Dataset, depth: Depth) -> Figure:
    figure, (left, right) = canvas(2)
    # Two ranks past the active ones show that the curve has gone flat.
    last = min(_most_active(fits) + 2, fits.sizes["rank"])
    colours = rank_colours(right, 0, last, KEPT)
    for kept, colour in enumerate(colours):
        left.plot(fits.temperature, fits.distortion[:, kept], "o-", color=colour, ms=1.5, lw=1)
    best = depth.curve.errors[: last + 1] * fits.attrs["test_d0_over_v"]
    right.plot(best, color=GREY, lw=0.8, zorder=1)
    right.scatter(np.arange(last + 1), best, c=colours, s=18, zorder=2)
    _temperature_axis(left, fits)
    left.set(yscale="log", ylabel=r"Test distortion $\tilde{D}_K = D_K / V$")
    left.set_title(f"(a) Ranked pruning of each fit ({_model(depth.depth)})")
    right.set(xlabel=KEPT, title="(b) Best fit at each rank (not nested)")
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _rate_overlay(fits: xr.Dataset, depth: Depth) -> Figure:
    figure, (axes,) = canvas()
    utilities = _floats(depth.diagnostics["utilities"])
    (resolved,) = np.nonzero(np.isfinite(_floats(depth.diagnostics["thresholds"])))
    if resolved.size:
        colours = rank_colours(axes, 1, resolved[-1] + 1, "Rank $k$")
        for index in resolved:
            scaled = fits.temperature / utilities[index]
            axes.plot(scaled, fits.rate[:, index], "o", color=colours[index], ms=2.5, mew=0)
        coldest = float(fits.temperature.min()) / utilities[resolved].max()
    else:
        say(axes, _UNRESOLVED)
        coldest = WINDOW
    span = np.array([coldest / 2, 1.0, 100.0])
    law = r"$[-\frac{1}{2}\ln(T / \Delta\tilde{D}_k)]_+$"
    axes.plot(span, linear_vae.posterior(span, 1.0).rate, color="black", label=f"One mode: {law}")
    axes.axvspan(WINDOW, 1, color="0.93", zorder=0, label="Window of the threshold fits")
    axes.set(xscale="log", xlim=span[[0, -1]], xlabel=r"$T / \Delta\tilde{D}_k$")
    axes.set(ylabel="Rate $R_k$ (nats)")
    axes.set_title(f"Rates scaled by utility, nothing fitted ({_model(depth.depth)})")
    axes.legend(loc="upper right", frameon=True, edgecolor="0.8", framealpha=1)
    return figure


def _utility_threshold(depth: Depth) -> Figure:
    diagnostics = depth.diagnostics
    figure, (axes,) = canvas()
    utilities, thresholds = _floats(diagnostics["utilities"]), _floats(diagnostics["thresholds"])
    (resolved,) = np.nonzero(np.isfinite(thresholds))
    span = np.array([WINDOW, 1.0])
    if resolved.size:
        both = np.concatenate([utilities[resolved], thresholds[resolved]])
        span = np.array([both.min() / 4, both.max() * 4])  # within a decade, labels collide
        axes.plot(utilities[resolved], thresholds[resolved], "o", color=COLOURS[0], ms=4.5)
    else:
        say(axes, _UNRESOLVED)
    dots = np.column_stack([utilities[resolved], thresholds[resolved]])
    label_dots(axes, dots, [str(index + 1) for index in resolved], span)
    score = diagnostics["identity_r2"]
    label = "Identity" if score is None else f"Identity: $R^2$ = {score:.3f} on logs"
    axes.plot(span, span, color="black", lw=0.8, zorder=1, label=label)
    axes.set(xscale="log", yscale="log", xlim=span, ylim=span)
    axes.set(xlabel=r"Pruning utility $\Delta\tilde{D}_k$")
    axes.set(ylabel=r"Rate threshold $T_{c,k}^\mathrm{rate}$")
    axes.set_title(f"Threshold against utility, by rank ({_model(depth.depth)})")
    axes.legend(loc="upper left")
    return figure


def _power_law(depth: Depth) -> Figure:
    diagnostics = depth.diagnostics
    figure, (axes,) = canvas()
    window, exponent = diagnostics["power_law_window"], diagnostics["power_law_exponent"]
    curve = depth.curve.errors
    ranks = np.arange(1, len(curve))
    axes.set(xscale="log", yscale="log", xlim=(0.9, 1.1 * max(len(ranks), 2)))
    if np.isfinite(curve[1:]).any():
        model = f"VAE, {_model(depth.depth)}"
        axes.plot(ranks, curve[1:], "o-", color=COLOURS[0], label=model)
        axes.axhline(diagnostics["floor"], color=GREY, lw=0.8, ls=":", label="Floor")
        if window and exponent is not None:
            ends = np.minimum(window, ranks[-1])
            line = (diagnostics["power_law_amplitude"] or np.nan) * ends**-exponent
            label = f"$K^{{{-exponent:.2f}}}$ over ranks {ends[0]}–{ends[1]}"
            axes.plot(ends, line, "--", color="black", label=label)
        if (crossover := diagnostics["crossover_rank"]) is not None:
            axes.axvline(crossover, color=GREY, lw=0.8, label=f"Crossover, $K_c$ = {crossover}")
        axes.legend(loc="best", frameon=True, edgecolor="none", framealpha=0.9)
    if exponent is None:
        say(axes, "Too few ranks above the floor\nto fit a power law.")
    axes.xaxis.set_major_locator(LogLocator(base=2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=KEPT, ylabel=RELATIVE_ERROR, title=f"Head, tail and floor\n{NOT_NESTED}")
    return figure


def _operating_points(depth: Depth, chart: CurveChart) -> Figure:
    """Each fit of a prediction, with its active variables alone."""
    points = depth.diagnostics["operating_points"]
    rows = [(each["temperature"], each["error"], each["active"], each["rate"]) for each in points]
    temperatures, errors, active, rates = np.reshape(rows, (-1, 4)).T
    figure = blank(7.2, 5.6)
    panels = figure.subplots(2, 2).ravel()
    for axes, values in zip(panels, (errors, active, rates), strict=False):
        axes.plot(temperatures, values, "o-", color=COLOURS[0], ms=2.5)
        axes.set(xscale="log", xlabel=TEMPERATURE)
    error, count, rate, trade = panels
    error.set_title(f"(a) Task error, depth {depth.depth}")
    count.set(title="(b) Active dimension", ylabel="Latent variables with $M^2$ > 0.1")
    count.yaxis.set_major_locator(MaxNLocator(integer=True))
    rate.set(title="(c) Rate", ylabel="Rate (nats)")
    dots = trade.scatter(rates, errors, c=active, s=16, cmap="viridis", zorder=3)
    figure.colorbar(dots, label="Active dimension", ticks=MaxNLocator(integer=True))
    trade.set(title="(d) Error against rate", xlabel="Rate (nats)")
    for axes in (error, trade):
        set_error_axis(axes, chart)
    error.legend(loc="upper left")
    if not points:
        say(error, "Every fit diverged.")
    return figure


def _temperature_axis(axes: Axes, fits: xr.Dataset) -> None:
    coldest, hottest = float(fits.temperature.min()), float(fits.temperature.max())
    margin = max(1.5, 12 * (coldest / hottest) ** 0.5)  # two decades at least, or labels collide
    axes.set(xscale="log", xlim=(coldest / margin, hottest * margin), xlabel=TEMPERATURE)


def _most_active(fits: xr.Dataset) -> int:
    return max(1, int(fits.active_count.fillna(0).max()))


def _floats(values: ByRank) -> FloatArray:
    return np.array(values, dtype=np.float64)


def _model(depth: int) -> str:
    return f"depth {depth}" if depth else "linear"
