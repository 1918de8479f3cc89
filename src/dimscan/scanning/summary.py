"""What a scan adds to a summary: how its fits ended, and the paper's read-outs of each depth."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dimscan.core.search import Search
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import VAE, Depth, OperatingPoint, depth_curve
from dimscan.messages import Message
from dimscan.numerics import curves
from dimscan.numerics import vae as linear_vae
from dimscan.numerics.arrays import FloatArray, IntArray, plain
from dimscan.numerics.vae import agreeing_ranks
from dimscan.scanning.observables import EQUILIBRIUM_MARGIN, LinearReference
from dimscan.settings import RANKINGS, Point, ReportOptions, ScanSettings

WINDOW = 1e-2  # the paper fits from this share of a rank's utility up to the utility itself
_RESOLVED = 10  # a utility under ten times the lowest T leaves less than a decade to fit
_NEAR_FLOOR = 2.0  # within this factor of the floor, half the error is the floor's own
_FEWEST_RANKS = 3  # a line through two points tests nothing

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


def best_per_rank(fits: xr.Dataset, reference: LinearReference) -> curves.Envelope:
    """The envelope over all of `fits`, whose choice counts along temperature, then depth."""
    ranks = fits.sizes["kept"]
    best = curves.envelope(
        fits.validation_distortion.values.reshape(-1, ranks),
        fits.distortion.values.reshape(-1, ranks),
    )
    # With no variable the prediction is the training mean, not whatever a decoder makes of 0.
    best.choice[0] = -1
    best.validation[0], best.test[0] = reference.validation[0], reference.test[0]
    return best


def diagnose(
    fits: xr.Dataset, reference: LinearReference, options: ReportOptions
) -> dict[str, Any]:
    """The paper's read-outs for one depth. Windows are chosen on the validation curve."""
    best, temperatures = best_per_rank(fits, reference), fits.temperature.values
    curve, utilities = best.test / best.test[0], curves.utilities(best.test)
    fitted = fit_thresholds(temperatures, fits.rate.values, utilities)
    names = [Point(int(fits.depth), each).name for each in temperatures]
    found = {
        "depth": int(fits.depth),
        "curve": curve,
        "chosen": [names[choice] if choice >= 0 else None for choice in best.choice],
        "utilities": utilities,
        "thresholds": fitted,
        "resolved_ranks": np.isfinite(fitted).sum(),
        "identity_r2": identity_r2(utilities, fitted),
        "order_agreement": order_agreement(utilities, fitted),
        "ranking_agreement": _ranking_agreement(fits),
    }
    if "pca_weight" not in fits:  # a prediction's error cannot fall to zero, as the rest presume
        return found
    tail = find_tail(best.validation)
    window = options.power_window or tail
    law, resolved = fit_power_law(curve, window), resolved_utilities(temperatures, utilities)
    return found | {
        "floor": curve[np.nanargmin(best.validation)],
        "pca_weights": fits.pca_weight.values,
        "crossover_rank": tail[0] if tail else None,
        "power_law_window": window,
        "power_law_exponent": law.exponent,
        "power_law_amplitude": law.amplitude,
        "power_law_r2": law.r2,
        "utility_exponent": fit_power_law(np.append(np.nan, resolved), window).exponent,
    }


def _ranking_agreement(fits: xr.Dataset) -> dict[str, dict[str, float]]:
    """For each score, over the fits that have two or more active latents to put in order."""
    ordered = fits.isel(temperature=fits.active_count.values >= 2)
    if not ordered.sizes["temperature"]:
        return {}
    table = {
        "same_order": (ordered.agreeing_ranks == ordered.active_count).mean("temperature"),
        "mean_concordance": ordered.concordance.mean("temperature"),
        "largest_count_shift": abs(fits.active_count_by - fits.active_count).max("temperature"),
    }
    return {
        ranking: {name: float(values.sel(ranking=ranking)) for name, values in table.items()}
        for ranking in RANKINGS
    }


def resolved_utilities(temperatures: FloatArray, utilities: FloatArray) -> FloatArray:
    """NaN for a utility too small for this grid to tell from rounding and training noise."""
    return np.where(utilities >= _RESOLVED * temperatures.min(), utilities, np.nan)


def fit_threshold(temperatures: FloatArray, rates: FloatArray) -> float:
    """The T_c that best fits R = [−½ ln(T/T_c)]₊, by least squares."""
    order = np.argsort(temperatures)
    temperatures, rates = temperatures[order], rates[order]
    # While the m coldest points are active, the best ln T_c is the mean of their ln T + 2R. The
    # optimum is one of those means, or else lies where a point switches on.
    means = np.cumsum(np.log(temperatures) + 2 * rates) / np.arange(1, len(rates) + 1)
    candidates = np.concatenate([np.exp(means), temperatures])
    predicted = linear_vae.posterior(temperatures, candidates[:, None]).rate
    return float(candidates[np.sum((predicted - rates) ** 2, axis=1).argmin()])


def fit_thresholds(
    temperatures: FloatArray, rates: FloatArray, utilities: FloatArray
) -> FloatArray:
    """One threshold a rank from `rates` (temperatures, ranks); NaN where it is not resolved."""
    thresholds = np.full(len(utilities), np.nan)
    resolved = resolved_utilities(temperatures, utilities)
    for rank, (utility, branch) in enumerate(zip(resolved, rates.T, strict=True)):
        inside = (temperatures >= WINDOW * utility) & (temperatures <= utility)
        inside &= np.isfinite(branch)
        if inside.sum() >= 2:
            thresholds[rank] = fit_threshold(temperatures[inside], branch[inside])
    return thresholds


def identity_r2(utilities: FloatArray, thresholds: FloatArray) -> float:
    """R² of ln T_c as a prediction of ln ΔD. Unlike a correlation, it charges for an offset."""
    resolved = np.isfinite(thresholds)
    if resolved.sum() < 2:
        return np.nan
    observed, predicted = np.log(utilities[resolved]), np.log(thresholds[resolved])
    return float(1 - np.mean((observed - predicted) ** 2) / np.var(observed))


def order_agreement(utilities: FloatArray, thresholds: FloatArray) -> int:
    """Through how many places the resolved ranks sort alike by utility and by threshold."""
    resolved = np.isfinite(thresholds)
    return agreeing_ranks(np.argsort(-utilities[resolved]), np.argsort(-thresholds[resolved]))


class PowerLaw(NamedTuple):
    """value ≈ amplitude · K^(−exponent)."""

    exponent: float = np.nan
    amplitude: float = np.nan
    r2: float = np.nan


def fit_power_law(by_rank: FloatArray, window: tuple[int, int] | None) -> PowerLaw:
    """Least squares on logs, over the positive values whose index K lies in the closed window."""
    if window is None:
        return PowerLaw()
    ranks = np.flatnonzero(by_rank > 0)
    ranks = ranks[(ranks >= window[0]) & (ranks <= window[1])]
    if len(ranks) < _FEWEST_RANKS or np.ptp(by_rank[ranks]) == 0:
        return PowerLaw()
    logs = np.log(by_rank[ranks])
    (intercept, slope), squares = _regress(logs, np.log(ranks))
    return PowerLaw(-slope, np.exp(intercept), 1 - squares / (len(logs) * np.var(logs)))


def find_tail(curve: FloatArray) -> tuple[int, int] | None:
    """The crossover rank and the last rank clear of the floor, or None if there are too few.

    The crossover is the joint of the two connected log–log lines that fit those ranks best.
    """
    if not np.isfinite(curve[1:]).any() or np.nanmin(curve) <= 0:
        return None
    last = int(np.argmax(curve <= _NEAR_FLOOR * np.nanmin(curve))) - 1
    ranks: IntArray = np.arange(1, last + 1)
    joints = range(2, last - _FEWEST_RANKS + 2)
    if not joints:
        return None

    def misfit(joint: int) -> float:
        bend = np.log(np.maximum(ranks / joint, 1))
        return _regress(np.log(curve[ranks]), np.log(ranks), bend)[1]

    return min(joints, key=misfit), last


def _regress(observed: FloatArray, *predictors: FloatArray) -> tuple[FloatArray, float]:
    design = np.column_stack([np.ones(len(observed)), *predictors])
    coefficients = np.linalg.lstsq(design, observed)[0]
    return coefficients, float(np.sum((observed - design @ coefficients) ** 2))


def with_scan(
    summary: Summary, search: Search, scan: xr.Dataset, options: ReportOptions
) -> Summary:
    settings, task, reference = summary.settings, summary.task, LinearReference.of(search)
    assert isinstance(settings, ScanSettings)
    points, modes = settings.grid, task.most_variables if task else len(reference.weights)
    flagged = _flagged(scan, points, modes)
    warnings: list[str] = [
        f"{_some_of(each, len(points))} " + _FLAG_WARNINGS[flag]
        for flag, each in flagged.items()
        if each
    ]
    counts = ((summary.pca.count(t), summary.curves[VAE].count(t)) for t in summary.tolerances)
    summary = summary.with_networks(json.loads(scan.attrs["versions"]), warnings)
    if not task and any(pca and vae and pca < vae for pca, vae in counts):
        summary = replace(summary, warnings=[*summary.warnings, _PCA_NEEDS_FEWER])
    names = {flag: [point.name for point in each] for flag, each in flagged.items()}
    return replace(
        summary,
        fits={"total": len(points), **names},
        depths=[_depth(search, scan.sel(depth=d), reference, options) for d in settings.depths],
        nested_model=None,
        diagnostics={},
        rejected=[],
    )


def _depth(
    search: Search, fits: xr.Dataset, reference: LinearReference, options: ReportOptions
) -> Depth:
    found = diagnose(fits, reference, options)
    depth, errors, chosen = (found.pop(key) for key in ("depth", "curve", "chosen"))
    if search.problem.predicts:
        found["operating_points"] = list(_operating_points(search, fits, reference))
    return Depth(depth, depth_curve(depth, errors, chosen), plain(found))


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
    # A fit with no latent to spare keeps a large residual however well it was trained.
    full = (scan.active_count == scan.sizes["rank"]) & (scan.sizes["rank"] < modes)
    masks = {each.replace(" ", "_"): scan.outcome == each for each in ("diverged", "out of budget")}
    if "local_gain" in scan:
        measured = scan.local_gain.isel(mode=0).notnull()
        masks["not_at_equilibrium"] = ~scan.at_equilibrium & measured & ~full
    masks["all_latents_active"] = full
    return {flag: [points[i] for i in np.flatnonzero(mask)] for flag, mask in masks.items()}


def _some_of(points: list[Point], total: int) -> str:
    hottest, coldest = (f"{f(point.temperature for point in points):.2g}" for f in (max, min))
    span = hottest if hottest == coldest else f"{hottest} to {coldest}"
    return f"{len(points)} of {total} fits (T = {span})"
