"""The paper's six figures. All but the fifth show the depth that the diagnostics describe."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dimscan.report.style import (
    GREY,
    KEPT,
    RELATIVE_ERROR,
    SERIES,
    TEMPERATURE,
    canvas,
    curve_axes,
    label_dots,
    rank_colours,
    say,
    shade_interval,
    styled,
)
from dimscan.report.tables import NOT_NESTED
from dimscan.report.task_figures import operating_points, task_curves
from dimscan.stats import linear_vae
from dimscan.stats.posterior import ACTIVE_SIGNAL_FRACTION
from dimscan.stats.thresholds import WINDOW
from dimscan.store.summary_dict import Summary, band_of
from dimscan.util.arrays import FloatArray

_UNRESOLVED = "No rank is resolved: that takes a grid of\ntemperatures well below its utility."


def scan_figures(summary: Summary, scan: xr.Dataset) -> dict[str, Figure]:
    """The figures by file name, numbered as in the paper."""
    diagnostics = summary["diagnostics"]
    fits = scan.sel(depth=diagnostics["depth"])
    with styled():
        first = {
            "1_signal_fraction": _signal_fraction(fits),
            "2_ranked_pruning": _ranked_pruning(fits, diagnostics),
            "3_rate_overlay": _rate_overlay(fits, diagnostics),
            "4_utility_threshold": _utility_threshold(diagnostics),
            "5_rank_distortion": scan_curve(summary, scan),
        }
        if "task" in summary:
            return first | {"6_operating_points": operating_points(summary)}
        return first | {"6_power_law": _power_law(diagnostics)}


def scan_curve(summary: Summary, scan: xr.Dataset) -> Figure:
    """The fifth alone."""
    if "task" in summary:
        return task_curves(summary)
    with styled():
        return _rank_distortion(summary, _ranks_in_use(scan))


def _signal_fraction(fits: xr.Dataset) -> Figure:
    figure, (axes,) = canvas()
    for index, colour in enumerate(rank_colours(axes, 1, _most_active(fits), "Rank $k$")):
        axes.plot(fits.temperature, fits.signal_fraction[:, index], "o-", color=colour, ms=2)
    axes.axhline(ACTIVE_SIGNAL_FRACTION, color=GREY, lw=0.8, ls=":")
    axes.text(0.99, 0.16, "active", transform=axes.transAxes, ha="right", color=GREY, size=8)
    _temperature_axis(axes, fits)
    axes.set(ylim=(-0.03, 1.03), ylabel="Signal fraction $M_k^2$")
    axes.set_title(f"Coordinates switch on as $T$ falls ({_model(int(fits.depth))})")
    return figure


def _ranked_pruning(fits: xr.Dataset, diagnostics: Summary) -> Figure:
    figure, (left, right) = canvas(2)
    last = _ranks_in_use(fits)
    colours = rank_colours(right, 0, last, KEPT)
    for kept, colour in enumerate(colours):
        left.plot(fits.temperature, fits.distortion[:, kept], "o-", color=colour, ms=1.5, lw=1)
    best = _floats(diagnostics["curve"])[: last + 1] * fits.attrs["test_d0_over_v"]
    right.plot(best, color=GREY, lw=0.8, zorder=1)
    right.scatter(np.arange(last + 1), best, c=colours, s=18, zorder=2)
    _temperature_axis(left, fits)
    left.set(yscale="log", ylabel=r"Test distortion $\tilde{D}_K = D_K / V$")
    left.set_title(f"(a) Ranked pruning of each fit ({_model(diagnostics['depth'])})")
    right.set(xlabel=KEPT, title="(b) Best fit at each rank (not nested)")
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _rate_overlay(fits: xr.Dataset, diagnostics: Summary) -> Figure:
    figure, (axes,) = canvas()
    utilities = _floats(diagnostics["utilities"])
    (resolved,) = np.nonzero(np.isfinite(_floats(diagnostics["thresholds"])))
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
    axes.set_title(f"Rates scaled by utility, nothing fitted ({_model(diagnostics['depth'])})")
    axes.legend(loc="upper right", frameon=True, edgecolor="0.8", framealpha=1)
    return figure


def _utility_threshold(diagnostics: Summary) -> Figure:
    figure, (axes,) = canvas()
    utilities, thresholds = _floats(diagnostics["utilities"]), _floats(diagnostics["thresholds"])
    (resolved,) = np.nonzero(np.isfinite(thresholds))
    span = np.array([WINDOW, 1.0])
    if resolved.size:
        both = np.concatenate([utilities[resolved], thresholds[resolved]])
        span = np.array([both.min() / 4, both.max() * 4])  # within a decade, labels collide
        axes.plot(utilities[resolved], thresholds[resolved], "o", color=SERIES[0][0], ms=4.5)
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
    axes.set_title(f"Threshold against utility, by rank ({_model(diagnostics['depth'])})")
    axes.legend(loc="upper left")
    return figure


def _rank_distortion(summary: Summary, ranks_in_use: int) -> Figure:
    figure, (axes,) = canvas()
    pca = _floats(summary["curves"]["pca"])
    last = max(ranks_in_use, min(len(pca) - 1, summary["settings"]["latents"]))
    curves = [_floats(depth["curve"])[: last + 1] for depth in summary["depths"]]
    bottom = np.nanmin(curves) / 10  # PCA falls to rounding error at full rank
    axes.plot(pca[: last + 1], "x--", color="black", label="PCA", zorder=3)
    for index, (depth, curve) in enumerate(zip(summary["depths"], curves, strict=True)):
        colour, marker = SERIES[index % len(SERIES)]
        axes.plot(curve, color=colour, marker=marker, label=f"VAE, {_model(depth['depth'])}")
        shade_interval(axes, depth.get("interval"), last, colour)
    shade_interval(axes, band_of(summary, "pca"), last, "black")
    curve_axes(axes, summary, bottom)
    axes.set_title(f"Rank–distortion curves\n{NOT_NESTED}")
    axes.legend(loc="best", frameon=True, edgecolor="none", framealpha=0.9)
    return figure


def _power_law(diagnostics: Summary) -> Figure:
    figure, (axes,) = canvas()
    window, exponent = diagnostics["power_law_window"], diagnostics["power_law_exponent"]
    curve = _floats(diagnostics["curve"])
    ranks = np.arange(1, len(curve))
    axes.set(xscale="log", yscale="log", xlim=(0.9, 1.1 * max(len(ranks), 2)))
    if np.isfinite(curve[1:]).any():
        model = f"VAE, {_model(diagnostics['depth'])}"
        axes.plot(ranks, curve[1:], "o-", color=SERIES[0][0], label=model)
        axes.axhline(diagnostics["floor"], color=GREY, lw=0.8, ls=":", label="Floor")
        if exponent is not None:
            ends = np.minimum(window, ranks[-1])
            line = diagnostics["power_law_amplitude"] * ends**-exponent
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


def _temperature_axis(axes: Axes, fits: xr.Dataset) -> None:
    coldest, hottest = float(fits.temperature.min()), float(fits.temperature.max())
    margin = max(1.5, 12 * (coldest / hottest) ** 0.5)  # two decades at least, or labels collide
    axes.set(xscale="log", xlim=(coldest / margin, hottest * margin), xlabel=TEMPERATURE)


def _most_active(fits: xr.Dataset) -> int:
    return max(1, int(fits.active_count.fillna(0).max()))


def _ranks_in_use(fits: xr.Dataset) -> int:
    """The active ranks, and two more to show that the curve has gone flat."""
    return min(_most_active(fits) + 2, fits.sizes["rank"])


def _floats(values: list[float | None]) -> FloatArray:
    return np.array(values, dtype=np.float64)


def _model(depth: int) -> str:
    return f"depth {depth}" if depth else "linear"
