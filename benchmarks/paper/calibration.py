"""Claims 1, 3 and 4: whether a coordinate's utility foretells its threshold and its rate."""

import numpy as np
import xarray as xr

from benchmarks.paper.cells import Table, by_protocol, out_of, span, typical
from benchmarks.paper.results import Results
from benchmarks.paper.sweeps import LINEAR
from dimscan.numerics import curves
from dimscan.numerics import vae as linear_vae
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.vae import ACTIVE_SIGNAL_FRACTION, agreeing_ranks
from dimscan.scanning import summary as thresholds
from dimscan.settings import Protocol

_HEAD = 4  # ranks, as in the paper
_CLOSE = 0.15
_DECADES = 4  # below a rank's utility, over which its slope is followed
_FEWEST_FITS = 10  # for a slope: half of a decade's


def linear_case(results: Results) -> Table:
    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol, LINEAR)
        found, coldest = results.diagnosed(scan), scan.isel(temperature=-1)
        (ranks,) = np.nonzero(np.isfinite(found["thresholds"]))
        threshold, utility = found["thresholds"][ranks], found["utilities"][ranks]
        tested = curves.utilities(results.baseline.test)[ranks]
        due = int((coldest.linear_signal_fraction > ACTIVE_SIGNAL_FRACTION).sum())
        return {
            "Threshold / utility": typical(threshold / utility),
            f"… resolved ranks at which that is within {_CLOSE:.0%} of 1": out_of(
                abs(threshold / utility - 1) < _CLOSE
            ),
            "Threshold / PCA weight on the test cells": typical(threshold / tested),
            "Utility / PCA weight on the test cells": typical(utility / tested),
            "Threshold / PCA weight on the training cells": typical(
                threshold / results.baseline.weights[ranks]
            ),
            "Identity R²": f"{found['identity_r2']:.4f}",
            f"Active at the lowest T (theory: {due})": f"{float(coldest.active_count):.0f}",
        }

    return by_protocol(measure)


def overlay(results: Results) -> Table:
    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        found = results.diagnosed(scan)
        resolved = np.isfinite(found["thresholds"])
        scales = {"utility": found["utilities"], "PCA weight (a control)": found["pca_weights"]}
        return {
            f"Scaled by {name}": typical(_distances(scan, np.where(resolved, scale, np.nan)))
            for name, scale in scales.items()
        }

    return by_protocol(measure)


def slopes(results: Results) -> Table:
    """Of the rate against ln(1/T), by decade below the utility. One linear mode has ½."""
    lines = [["", *(f"{decade} to {decade + 1}" for decade in range(_DECADES))]]
    scan = results.scan("paper")
    found = results.diagnosed(scan)
    (ranks,) = np.nonzero(np.isfinite(found["thresholds"]))
    each = np.array([_slopes(scan, rank, found["utilities"][rank]) for rank in ranks.tolist()])
    groups = {f"1 to {_HEAD}": ranks < _HEAD, f"from {_HEAD + 1}": ranks >= _HEAD}
    for name, own in groups.items():
        lines.append([f"`paper`, ranks {name}", *map(typical, each[own].T)])
    return lines


def identity(results: Results) -> Table:
    def measure(protocol: Protocol) -> dict[str, str]:
        scan = results.scan(protocol)
        found, quarters = results.diagnosed(scan), results.interleaved(protocol)
        fitted, weights = found["thresholds"], found["pca_weights"]
        resolved = np.isfinite(fitted)
        settled = results.diagnosed(scan.isel(temperature=scan.at_equilibrium.values))
        peeking = results.diagnosed(scan.assign(validation_distortion=scan.distortion))
        return {
            "Resolved ranks": str(found["resolved_ranks"]),
            "Identity R²": f"{found['identity_r2']:.3f}",
            "… on each quarter of the grid": span([q["identity_r2"] for q in quarters], ".3f"),
            "… without the fits that are not at equilibrium": (
                f"{settled['identity_r2']:.3f}, from {out_of(scan.at_equilibrium)} fits"
            ),
            "… if the best fits were chosen on the test cells": f"{peeking['identity_r2']:.3f}",
            "… with PCA's weights for the utilities (a control)": (
                f"{thresholds.identity_r2(weights, fitted):.3f}"
            ),
            "Threshold / utility": typical(fitted[resolved] / found["utilities"][resolved]),
            "The two orders agree through": str(found["order_agreement"]),
            "… again on each quarter": span([q["order_agreement"] for q in quarters], "d"),
            "Thresholds fall with rank through": str(_falling(fitted[resolved])),
            "Utilities fall with rank through": str(_falling(found["utilities"][resolved])),
        }

    return by_protocol(measure)


def _distances(scan: xr.Dataset, scales: FloatArray) -> list[float]:
    """Each rank's root-mean-square distance from the one-mode line, within the window."""
    distances = []
    for rates, scale in zip(scan.rate.values.T, scales, strict=True):
        if scale > 0:
            scaled = scan.temperature.values / scale
            if (inside := (scaled >= thresholds.WINDOW) & (scaled <= 1)).any():
                gaps = rates[inside] - linear_vae.posterior(scaled[inside], 1.0).rate
                distances.append(float(np.sqrt(np.nanmean(gaps**2))))
    return distances


def _slopes(scan: xr.Dataset, rank: int, utility: float) -> list[float]:
    below, rates = np.log(utility / scan.temperature.values), scan.rate.values[:, rank]
    within = (np.floor(below / np.log(10)) == decade for decade in range(_DECADES))
    return [
        np.polyfit(below[own], rates[own], 1)[0] if own.sum() >= _FEWEST_FITS else np.nan
        for own in within
    ]


def _falling(values: FloatArray) -> int:
    return agreeing_ranks(np.argsort(-values), np.arange(len(values)))
