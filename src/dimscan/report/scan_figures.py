"""The paper's six figures, and the page's section on a scan.

All figures but the fifth show the depth that the diagnostics describe.
"""

from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Curve, Depth
from dimscan.numerics import vae as linear_vae
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.vae import ACTIVE_SIGNAL_FRACTION
from dimscan.report.charts import CurveChart, curve_chart
from dimscan.report.figures import curve_figure, set_error_axis
from dimscan.report.palette import COLOURS, GREY
from dimscan.report.sentences import DASH, number, spread
from dimscan.report.style import KEPT, blank, render, styled
from dimscan.report.tables import NOT_NESTED, Table, operating_points
from dimscan.scanning.summary import WINDOW
from dimscan.settings import Point
from dimscan.store.folder import RunFolder
from dimscan.wording import percent, share

_RELATIVE_ERROR = r"Test distortion $D(K) / D_0$"
_TEMPERATURE = r"Temperature $T = \beta\sigma_\mathrm{dec}^2 / V$"
_PLOT_POINTS = np.array([290, 190])  # about the plotting area of a one-panel figure
_UNRESOLVED = "No rank is resolved: that takes a grid of\ntemperatures well below its utility."
_CAPTIONS = {
    "1_signal_fraction": "Each latent variable switches on as the temperature T falls.",
    "2_ranked_pruning": "Each fit's test error with its first K variables, and the best at each K.",
    "3_rate_overlay": "Each variable's rate, against T over its utility. A linear mode "
    "follows the line.",
    "4_utility_threshold": "The T at which a variable switches on, against the error it saves.",
    "5_rank_distortion": "The error against the number of variables, for each kind of model.",
    "6_power_law": "The same curve on log axes, with its power law and its floor.",
}
_OF_TASK = {name: caption for name, caption in _CAPTIONS.items() if name < "5"} | {
    "5_rank_distortion": "Error and score by number of variables, for each kind of model.",
    "6_operating_points": "The fit at each T: a lower error takes more variables and more nats.",
}
_FLAGS = {
    "diverged": "diverged",
    "out_of_budget": "out of budget",
    "not_at_equilibrium": "not at equilibrium",
    "all_latents_active": "every latent variable in use",
}


@styled
def scan_figures(summary: Summary, scan: xr.Dataset) -> dict[str, Figure]:
    """The figures by file name, numbered as in the paper."""
    depth = summary.shown_depth
    figures = paper_figures(depth, scan.sel(depth=depth.depth), curve_figure(summary))
    if summary.task:
        figures["6_operating_points"] = _operating_points(depth, curve_chart(summary))
    return figures


@styled
def paper_figures(depth: Depth, fits: xr.Dataset, curves: Figure) -> dict[str, Figure]:
    """Of the `fits` of one depth, with `curves` as the fifth. A prediction has no power law."""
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
    figure, axes = _canvas()
    for index, colour in enumerate(_rank_colours(axes, 1, _most_active(fits), "Rank $k$")):
        axes.plot(fits.temperature, fits.signal_fraction[:, index], "o-", color=colour, ms=2)
    axes.axhline(ACTIVE_SIGNAL_FRACTION, color=GREY, lw=0.8, ls=":")
    axes.text(0.99, 0.16, "active", transform=axes.transAxes, ha="right", color=GREY, size=8)
    _temperature_axis(axes, fits)
    axes.set(ylim=(-0.03, 1.03), ylabel="Signal fraction $M_k^2$")
    axes.set_title(f"Latent variables switch on as $T$ falls ({_model(int(fits.depth))})")
    return figure


def _ranked_pruning(fits: xr.Dataset, depth: Depth) -> Figure:
    figure = blank(7.2, 3.4)
    left, right = figure.subplots(1, 2, sharey=True)
    # Two ranks past the active ones show that the curve has gone flat.
    last = min(_most_active(fits) + 2, fits.sizes["rank"])
    colours = _rank_colours(right, 0, last, KEPT)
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
    figure, axes = _canvas()
    utilities, _, resolved = _thresholds(depth)
    if resolved.size:
        colours = _rank_colours(axes, 1, resolved[-1] + 1, "Rank $k$")
        for index in resolved:
            scaled = fits.temperature / utilities[index]
            axes.plot(scaled, fits.rate[:, index], "o", color=colours[index], ms=2.5, mew=0)
        coldest = float(fits.temperature.min()) / utilities[resolved].max()
    else:
        _say(axes, _UNRESOLVED)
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
    figure, axes = _canvas()
    utilities, thresholds, resolved = _thresholds(depth)
    span = np.array([WINDOW, 1.0])
    dots = np.column_stack([utilities[resolved], thresholds[resolved]])
    if resolved.size:
        span = np.array([dots.min() / 4, dots.max() * 4])  # within a decade, labels collide
        axes.plot(*dots.T, "o", color=COLOURS[0], ms=4.5)
    else:
        _say(axes, _UNRESOLVED)
    _label_dots(axes, dots, [str(index + 1) for index in resolved], span)
    score = depth.diagnostics["identity_r2"]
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
    figure, axes = _canvas()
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
        _say(axes, "Too few ranks above the floor\nto fit a power law.")
    axes.xaxis.set_major_locator(LogLocator(base=2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=KEPT, ylabel=_RELATIVE_ERROR, title=f"Head, tail and floor\n{NOT_NESTED}")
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
        axes.set(xscale="log", xlabel=_TEMPERATURE)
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
        _say(error, "Every fit diverged.")
    return figure


def _temperature_axis(axes: Axes, fits: xr.Dataset) -> None:
    coldest, hottest = float(fits.temperature.min()), float(fits.temperature.max())
    margin = max(1.5, 12 * (coldest / hottest) ** 0.5)  # two decades at least, or labels collide
    axes.set(xscale="log", xlim=(coldest / margin, hottest * margin), xlabel=_TEMPERATURE)


def _most_active(fits: xr.Dataset) -> int:
    return max(1, int(fits.active_count.fillna(0).max()))


def _thresholds(depth: Depth) -> tuple[FloatArray, FloatArray, IntArray]:
    found = [np.array(depth.diagnostics[name], np.float64) for name in ("utilities", "thresholds")]
    return found[0], found[1], np.flatnonzero(np.isfinite(found[1]))


def _model(depth: int) -> str:
    return f"depth {depth}" if depth else "linear"


def _canvas() -> tuple[Figure, Axes]:
    return (figure := blank(4.8, 3.4)), figure.subplots()


def _rank_colours(axes: Axes, first: int, last: int, label: str) -> list[Any]:
    """One colour for each rank from `first` to `last`, with its key beside `axes`."""
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.92, last - first + 1))
    steps = BoundaryNorm(np.arange(first - 0.5, last + 1), len(colours))
    key = axes.figure.colorbar(ScalarMappable(steps, ListedColormap(colours)), ax=axes, pad=0.02)
    key.set_label(label)
    key.set_ticks(MaxNLocator(integer=True, min_n_ticks=1))
    key.minorticks_off()
    return list(colours)


def _label_dots(axes: Axes, dots: FloatArray, labels: list[str], span: FloatArray) -> None:
    """Label (dots, 2) on log axes that both cover `span`, clear of each other and the diagonal."""
    places = np.log(dots / span[0]) / np.log(span[1] / span[0]) * _PLOT_POINTS
    taken = [*np.linspace(0, 1, 100)[:, None] * _PLOT_POINTS]
    angles = np.arange(8) * np.pi / 4
    offsets = 8 * np.column_stack([np.cos(angles), np.sin(angles)])
    for index, label in enumerate(labels):
        others = np.vstack([taken, np.delete(places, index, axis=0)])
        room = np.linalg.norm((places[index] + offsets)[:, None] - others, axis=2).min(axis=1)
        offset = offsets[room.argmax()]
        taken.append(places[index] + offset)
        where: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
        axes.annotate(label, tuple(dots[index]), tuple(offset), size=7, **where)


def _say(axes: Axes, message: str) -> None:
    """Explain an empty plot."""
    card = {"facecolor": "white", "edgecolor": "0.8", "boxstyle": "round"}
    axes.text(0.5, 0.6, message, transform=axes.transAxes, ha="center", color=GREY, bbox=card)


def scan_section(summary: Summary, scan: xr.Dataset, folder: RunFolder) -> dict[str, Any]:
    """What the page adds for a scan: its figures, its depths and how each fit ended."""
    captions = _OF_TASK if summary.task else _CAPTIONS
    paths = {name: folder.figure_path(f"{name}.png") for name in captions}
    if all(path.is_file() for path in paths.values()):  # drawing them takes seconds
        figures = {name: path.read_bytes() for name, path in paths.items()}
    else:
        figures = {name: render(each, "png") for name, each in scan_figures(summary, scan).items()}
    flagged = {text: set(summary.fits[key]) for key, text in _FLAGS.items() if key in summary.fits}
    header = ["Depth", "T", "Active", "Updates", "Status"]
    return {
        "figures": [(figures[name], caption) for name, caption in captions.items()],
        "points": summary.task and operating_points(summary, summary.task),
        "depths": _depths(summary),
        "fits": Table("How each fit ended", header, list(_fits(scan, flagged))),
        "flagged": {text: len(names) for text, names in flagged.items()},
    }


def _depths(summary: Summary) -> Table:
    def count(curve: Curve, tolerance: float) -> str:
        found, interval = number(curve.count(tolerance)), spread(curve.interval(tolerance))
        return found if interval in (found, DASH) else f"{found} ({interval})"

    depths, curves, diagnostics = zip(*summary.depths, strict=True)
    lines = [
        [f"Variables at {percent(tolerance)}", *(count(curve, tolerance) for curve in curves)]
        for tolerance in summary.tolerances
    ]
    if not summary.task:
        lines.append(["Floor", *(share(each["floor"]) for each in diagnostics)])
    for label, key, form in (
        ("Ranks with a threshold", "resolved_ranks", "d"),
        ("Identity R² of thresholds and utilities", "identity_r2", ".3f"),
        ("Power-law exponent", "power_law_exponent", ".2f"),
    ):
        if key in diagnostics[0]:
            lines.append([label, *(number(each[key], form) for each in diagnostics)])
    notes = ["In brackets: the interval. A dash: not reached, or not resolved."]
    if summary.folds:
        notes.append("These are of the main split alone.")
    return Table("Depths compared", ["", *(f"Depth {depth}" for depth in depths)], lines, notes)


def _fits(scan: xr.Dataset, flagged: dict[str, set[str]]) -> Iterator[list[str]]:
    active, steps, outcome = (scan[name].values for name in ("active_count", "steps", "outcome"))
    for at in np.ndindex(steps.shape):
        point = Point(int(scan.depth[at[0]]), float(scan.temperature[at[1]]))
        flags = (text for text, names in flagged.items() if point.name in names)
        yield [
            str(point.depth),
            f"{point.temperature:.2e}",
            number(float(active[at]), ".0f"),
            f"{steps[at]:,}",
            ", ".join(dict.fromkeys([str(outcome[at]), *flags])),
        ]
