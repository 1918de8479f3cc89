"""What a scan adds to a summary: its curve, each depth's read-outs, and how its fits ended."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dimscan.core.curve import VAE, depth_curve
from dimscan.core.search import Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import Depth, DepthDiagnostics, OperatingPoint
from dimscan.messages import Message
from dimscan.numerics.arrays import plain
from dimscan.scanning.diagnostics import diagnose
from dimscan.scanning.observables import EQUILIBRIUM_MARGIN, LinearReference
from dimscan.settings import Point, ReportOptions, ScanSettings

# These presume that the error can fall to zero.
_NOT_OF_A_PREDICTION = ("floor", "crossover_rank", "power_law", "utility_exponent", "pca_weights")

_FLAG_WARNINGS = {
    "diverged": "diverged, and count in no curve. Look for extreme values, or try fewer layers.",
    "out_of_budget": Message(
        "ran out of budget while still improving. More {--steps} would finish them."
    ),
    "not_at_equilibrium": Message(
        "left a local gain above {margin:g} T, so are not at equilibrium. Their errors are real, "
        "but more {--steps} or {--width} may lower them.",
        margin=EQUILIBRIUM_MARGIN,
    ),
    "all_latents_active": Message("used every latent. More {--latents} would extend the curve."),
}
_PCA_NEEDS_FEWER = (
    "At some tolerance PCA needs fewer variables than the VAE. The data may be close to linear, "
    "the rows too few, or the temperatures too sparse."
)


def with_scan(
    summary: Summary, search: Search, scan: xr.Dataset, options: ReportOptions
) -> Summary:
    settings, task, reference = summary.settings, summary.task, LinearReference.of(search)
    assert isinstance(settings, ScanSettings)
    flagged = _flagged(
        scan, points := settings.grid, task.most_variables if task else len(reference.weights)
    )
    if task:
        del flagged["not_at_equilibrium"]  # which is not measured
    warnings: list[str] = [
        f"{_some_of(each, len(points))} " + _FLAG_WARNINGS[flag]
        for flag, each in flagged.items()
        if each
    ]
    counts = ((summary.pca.count(t), summary.curves[VAE].count(t)) for t in summary.tolerances)
    summary = summary.with_networks(json.loads(scan.attrs["versions"]), warnings)
    if not task and any(pca and vae and pca < vae for pca, vae in counts):
        summary = replace(summary, warnings=[*summary.warnings, _PCA_NEEDS_FEWER])
    return replace(
        summary,
        fits={"total": len(points)}
        | {flag: [p.name for p in each] for flag, each in flagged.items()},
        depths=[_depth(search, scan.sel(depth=d), reference, options) for d in settings.depths],
        nested_model=None,
        diagnostics={},
        rejected=[],
    )


def _depth(
    search: Search, fits: xr.Dataset, reference: LinearReference, options: ReportOptions
) -> Depth:
    found = diagnose(fits, reference, options)
    kept: dict[str, Any] = {k: v for k, v in found.items() if k in DepthDiagnostics.__annotations__}
    if search.problem.predicts:
        kept = {
            key: value for key, value in kept.items() if not key.startswith(_NOT_OF_A_PREDICTION)
        }
        kept["operating_points"] = list(_operating_points(search, fits, reference))
    depth = int(fits.depth)
    return Depth(depth, depth_curve(depth, found["curve"], found["chosen"]), plain(kept))


def _operating_points(
    search: Search, fits: xr.Dataset, reference: LinearReference
) -> Iterator[OperatingPoint]:
    """Each fit with its active variables alone: what its temperature buys."""
    for temperature, active in zip(fits.temperature.values, fits.active_count.values, strict=True):
        if np.isfinite(active):
            fit, kept = search.board[Point(int(fits.depth), temperature).name], int(active)
            hits, rates = (fit.stored.measurements[name] for name in ("hits", "rate"))
            yield OperatingPoint(
                temperature=temperature,
                active=kept,
                rate=rates.sum(),
                validation_error=fit.at(kept) / reference.validation[0],
                error=fit.at(kept, "distortion") / reference.test[0],
                accuracy=hits[kept].sum() if hits.size else None,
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
