"""Collapse thresholds from rate curves, and how well they agree with pruning utilities."""

import numpy as np

from dimscan.stats import linear_vae
from dimscan.stats.posterior import agreeing_ranks
from dimscan.util.arrays import FloatArray

WINDOW = 1e-2  # the paper fits from this share of a rank's utility up to the utility itself
_RESOLVED = 10  # a utility under ten times the lowest T leaves less than a decade to fit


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
