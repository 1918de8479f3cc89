"""A scan's answer as plain values: the content of summary.json."""

import json
from typing import Any

import numpy as np
import xarray as xr

from dimscan.data.prepare import Prepared
from dimscan.settings import ReportOptions, ScanSettings
from dimscan.stats.curves import envelope, resized
from dimscan.store.stored_model import PCA, Point
from dimscan.study.baseline import Baseline
from dimscan.study.scan.diagnostics import best_per_rank, diagnose
from dimscan.study.scan.observables import EQUILIBRIUM_MARGIN, grid_points
from dimscan.study.summarise import dimension_table, summary_of

_REPRESENTATIVE_DEPTH = 4  # the one that the paper's figures show

_FLAG_WARNINGS = {
    "diverged": "diverged, and count in no curve. Look for extreme values, or try fewer layers.",
    "out_of_budget": "ran out of budget while still improving. More --steps would finish them.",
    "not_at_equilibrium": (
        f"left a residual mode above {EQUILIBRIUM_MARGIN:g} T, so are not at equilibrium. Their "
        "errors are real, but more --steps or --width may lower them."
    ),
    "all_latents_active": "used every latent. More --latents would extend the curve.",
}


def summarise(
    scan: xr.Dataset,
    baseline: Baseline,
    prepared: Prepared,
    settings: ScanSettings,
    reading: ReportOptions,
) -> dict[str, Any]:
    """Curves are test error over the test split's D₀. Null is not measured, or not reached."""
    points = grid_points(settings)
    curves, chosen = _curves(scan, baseline, points)
    table = dimension_table(curves, reading)
    depths = {d: diagnose(scan.sel(depth=d), baseline, reading) for d in settings.depths}
    fits, warnings = how_fits_ended(scan, points, modes=len(baseline.weights))
    versions = json.loads(scan.attrs["versions"])
    if any(row["vae"] and row["pca"] and row["pca"] < row["vae"] for row in table):
        warnings.append(
            "At some tolerance PCA needs fewer variables than the VAE. The data may be close to "
            "linear, the rows too few, or the temperatures too sparse."
        )
    findings = {
        "effective_dimension": table,
        "curves": curves,
        "chosen": chosen,
        "diagnostics": depths[shown_depth(settings)],
        "depths": list(depths.values()),
        "fits": fits,
    }
    return summary_of(findings, warnings, versions, baseline, prepared, settings, reading)


def shown_depth(settings: ScanSettings) -> int:
    return _REPRESENTATIVE_DEPTH if _REPRESENTATIVE_DEPTH in settings.depths else settings.depths[0]


def how_fits_ended(
    scan: xr.Dataset, points: list[Point], modes: int
) -> tuple[dict[str, Any], list[str]]:
    """The names of the fits under each flag, and a warning for each flag that has any."""
    flagged = _flagged(scan, points, modes)
    warnings = [
        f"{_some_of(flagged[flag], len(points))} {advice}"
        for flag, advice in _FLAG_WARNINGS.items()
        if flagged[flag]
    ]
    names = {flag: [point.name for point in found] for flag, found in flagged.items()}
    return {"total": len(points)} | names, warnings


def _curves(
    scan: xr.Dataset, baseline: Baseline, points: list[Point]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The three curves, and the model behind each rank of `vae` and of `best`."""
    vae = best_per_rank(scan, baseline)
    ranks = len(baseline.test)
    best = envelope(
        np.stack([baseline.validation, resized(vae.validation, ranks)]),
        np.stack([baseline.test, resized(vae.test, ranks)]),
    )
    fits = [points[choice].name if choice >= 0 else None for choice in vae.choice]
    errors = {"pca": baseline.test, "vae": vae.test, "best": best.test}
    return (
        {name: error / error[0] for name, error in errors.items()},
        {"vae": fits, "best": [fits[k] if won else PCA for k, won in enumerate(best.choice)]},
    )


def _flagged(scan: xr.Dataset, points: list[Point], modes: int) -> dict[str, list[Point]]:
    measured = scan.local_gain.isel(mode=0).notnull()
    # A fit with no latent to spare keeps a large residual however well it was trained.
    full = (scan.active_count == scan.sizes["rank"]) & (scan.sizes["rank"] < modes)
    masks = {
        "diverged": scan.outcome == "diverged",
        "out_of_budget": scan.outcome == "out of budget",
        "not_at_equilibrium": ~scan.at_equilibrium & measured & ~full,
        "all_latents_active": full,
    }
    return {flag: [points[i] for i in np.flatnonzero(mask)] for flag, mask in masks.items()}


def _some_of(points: list[Point], total: int) -> str:
    hottest, coldest = (f"{f(point.temperature for point in points):.2g}" for f in (max, min))
    span = hottest if hottest == coldest else f"{hottest} to {coldest}"
    return f"{len(points)} of {total} fits (T = {span})"
