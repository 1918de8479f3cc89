"""What the fits of one depth say together: its curve, utilities, thresholds and power law."""

from typing import Any

import numpy as np
import xarray as xr

from dimscan.settings import RANKINGS, ReportOptions
from dimscan.stats import curves, thresholds
from dimscan.stats.power_law import find_tail, fit_power_law
from dimscan.store.stored_model import Point
from dimscan.study.scan.reference import LinearReference


def best_per_rank(fits: xr.Dataset, reference: LinearReference) -> curves.Envelope:
    """The envelope over all of `fits`, whose choice counts along temperature, then depth."""
    ranks = fits.sizes["kept"]
    best = curves.envelope(
        fits.validation_distortion.values.reshape(-1, ranks),
        fits.distortion.values.reshape(-1, ranks),
    )
    # With no variable the prediction is the training mean, not whatever a decoder makes of 0.
    best.choice[0], best.validation[0], best.test[0] = (
        -1,
        reference.validation[0],
        reference.test[0],
    )
    return best


def diagnose(
    fits: xr.Dataset, reference: LinearReference, options: ReportOptions
) -> dict[str, Any]:
    """The paper's read-outs for one depth. Windows are chosen on the validation curve."""
    best = best_per_rank(fits, reference)
    curve = best.test / best.test[0]
    utilities = curves.utilities(best.test)
    fitted = thresholds.fit_thresholds(fits.temperature.values, fits.rate.values, utilities)
    resolved = thresholds.resolved_utilities(fits.temperature.values, utilities)
    tail = find_tail(best.validation)
    window = options.power_window or tail
    law = fit_power_law(curve, window)
    names = [Point(int(fits.depth), each).name for each in fits.temperature.values]
    return {
        "depth": int(fits.depth),
        "curve": curve,
        "chosen": [names[choice] if choice >= 0 else None for choice in best.choice],
        "floor": curve[np.nanargmin(best.validation)],
        "utilities": utilities,
        "thresholds": fitted,
        "pca_weights": fits.pca_weight.values,
        "resolved_ranks": np.isfinite(fitted).sum(),
        "identity_r2": thresholds.identity_r2(utilities, fitted),
        "order_agreement": thresholds.order_agreement(utilities, fitted),
        "crossover_rank": tail[0] if tail else None,
        "power_law_window": window,
        "power_law_exponent": law.exponent,
        "power_law_amplitude": law.amplitude,
        "power_law_r2": law.r2,
        "utility_exponent": fit_power_law(np.append(np.nan, resolved), window).exponent,
        "ranking_agreement": _ranking_agreement(fits),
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
