"""How well variables repeat when they are learnt from half of the training units.

An estimate from a random half differs from the whole's by about as much as that differs from the
truth. A bootstrap would too, but its repeated rows would be each other's nearest neighbours.
"""

from collections.abc import Iterable

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, eigenvectors, unit_columns
from dimscan.numerics.threads import one_thread

REPEATS = 0.9  # the correlation from which a variable is said to repeat

_HALVES, _WORST_SHARE = 10, 0.2
_FEWEST_UNITS = 4


def random_half(units: IntArray, rng: np.random.Generator) -> IntArray:
    """The rows of whole units, drawn until they are half of all. Of a few units, half the rows."""
    distinct, numbered, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(distinct) < _FEWEST_UNITS or 2 * sizes.max() > len(units):
        return np.sort(rng.permutation(len(units))[: (len(units) + 1) // 2])
    order = rng.permutation(len(distinct))
    count = np.searchsorted(np.cumsum(sizes[order]), len(units) / 2) + 1
    return np.flatnonzero(np.isin(numbered, order[: min(count, len(order) - 1)]))


def correlations(first: FloatArray, second: FloatArray, weights: FloatArray) -> FloatArray:
    """|r| of each variable with the one in the same place, so two that swap do not repeat."""
    own, other = (unit_columns(each.astype(np.float64), weights) for each in (first, second))
    return np.asarray(np.minimum(np.abs(np.sum(own * other, axis=0)), 1))


def covariance_of(values: FloatArray, weights: FloatArray) -> FloatArray:
    shares = weights.astype(np.float64) / weights.sum(dtype=np.float64)
    centred = (values - shares @ values) * np.sqrt(shares)[:, None]
    return np.asarray(centred.T @ centred)


def half_covariances(
    values: FloatArray, weights: FloatArray, units: IntArray, rng: np.random.Generator
) -> list[FloatArray]:
    halves = (random_half(units, rng) for _ in range(_HALVES))
    return [covariance_of(values[rows], weights[rows]) for rows in halves]


def low_correlations(
    own: FloatArray, others: Iterable[FloatArray], covariance: FloatArray
) -> FloatArray:
    """A low quantile of each variable's |r| with its like in `others`, which are all weights."""
    patterns = covariance @ (every := np.array([own, *others]))
    spreads = np.sqrt(np.abs(np.sum(every * patterns, axis=1)))
    found = np.abs(np.sum(own * patterns[1:], axis=1)) / (spreads[0] * spreads[1:] + 1e-300)
    return np.asarray(np.minimum(np.quantile(found, _WORST_SHARE, axis=0), 1))


def of_components(
    scores: FloatArray, weights: FloatArray, units: IntArray, rng: np.random.Generator
) -> FloatArray:
    """For each of these principal components, over several halves."""
    with one_thread():
        axes = map(eigenvectors, half_covariances(scores, weights, units, rng))
        return low_correlations(np.eye(scores.shape[1]), axes, covariance_of(scores, weights))


def agreement(
    first: FloatArray, second: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """For each of the `first` variables, (rows, K): its |r| with its partner, and its R² on all.

    Partners are matched one to one. A low |r| with a high R² is the same space, turned. The R² is
    adjusted for its K coefficients, and NaN if there are too few rows for them.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    rows, count = second.shape
    own, other = unit_columns(first, weights), unit_columns(second, weights)
    correlations = np.abs(own.T @ other)
    matched = correlations[linear_sum_assignment(correlations, maximize=True)]
    missed = np.sum((own - other @ np.linalg.lstsq(other, own)[0]) ** 2, axis=0)
    inflation = (rows - 1) / (rows - count - 1) if rows > count + 1 else np.nan
    return np.minimum(matched, 1), np.maximum(1 - missed * inflation, 0)
