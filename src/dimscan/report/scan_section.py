"""What the report adds for a scan: its figures, its depths and how each fit ended."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dimscan.core.cache import Point
from dimscan.core.curve import Curve
from dimscan.core.summary import Summary
from dimscan.report.map_images import embedded
from dimscan.report.numbers import DASH, number, spread
from dimscan.report.prediction_tables import operating_points
from dimscan.report.scan_figures import scan_figures
from dimscan.report.style import render
from dimscan.report.tables import Table
from dimscan.store.folder import RunFolder
from dimscan.wording import percent, share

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


def scan_section(summary: Summary, scan: xr.Dataset, folder: RunFolder) -> dict[str, Any]:
    captions = _OF_TASK if summary.task else _CAPTIONS
    figures = _figures(
        summary, scan, {name: folder.figure_path(f"{name}.png") for name in captions}
    )
    fits = list(_fits(summary, scan))
    header = ["Depth", "T", "Active", "Updates", "Status"]
    return {
        "figures": [(embedded(figures[name]), caption) for name, caption in captions.items()],
        "points": summary.task and operating_points(summary, summary.task),
        "depths": _depths(summary),
        "fits": Table("How each fit ended", header, fits, []),
        "flagged": {text: len(names) for text, names in _flagged(summary).items()},
    }


def _figures(summary: Summary, scan: xr.Dataset, paths: dict[str, Path]) -> dict[str, bytes]:
    """As PNGs: those in the folder, since drawing them takes seconds, unless one is gone."""
    if all(path.is_file() for path in paths.values()):
        return {name: path.read_bytes() for name, path in paths.items()}
    return {name: render(figure, "png") for name, figure in scan_figures(summary, scan).items()}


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


def _flagged(summary: Summary) -> dict[str, set[str]]:
    fits = summary.fits
    return {text: set(fits[flag]) for flag, text in _FLAGS.items() if flag in fits}


def _fits(summary: Summary, scan: xr.Dataset) -> Iterator[list[str]]:
    flagged = _flagged(summary)
    active, steps, outcome = (scan[name].values for name in ("active_count", "steps", "outcome"))
    for at in np.ndindex(steps.shape):
        point = Point(int(scan.depth[at[0]]), float(scan.temperature[at[1]]))
        flags = (text for text, names in flagged.items() if point.name in names)
        yield [
            str(point.depth),
            f"{point.temperature:.2e}",
            DASH if np.isnan(active[at]) else f"{active[at]:.0f}",
            f"{steps[at]:,}",
            ", ".join(dict.fromkeys([str(outcome[at]), *flags])),
        ]
