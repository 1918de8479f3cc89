"""Rank–distortion curves, indexed by K from 0. NaN marks a rank that was not measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray

_ROUNDING = 1e-12  # of the variance: what float32 leaves of rows that fit exactly


class Envelope(NamedTuple):
    """At each rank, the candidate that is best on validation data, and its two errors."""

    choice: IntArray  # -1 where no candidate was measured
    validation: FloatArray
    test: FloatArray


def envelope(validation: FloatArray, test: FloatArray) -> Envelope:
    """Choose among (candidates, ranks) without looking at `test`. A tie goes to the first."""
    measured = np.isfinite(validation)
    choice = np.where(measured, validation, np.inf).argmin(axis=0)
    ranks, any_measured = np.arange(validation.shape[1]), measured.any(axis=0)
    return Envelope(
        np.where(any_measured, choice, -1),
        np.where(any_measured, validation[choice, ranks], np.nan),
        np.where(any_measured, test[choice, ranks], np.nan),
    )


def resized(values: FloatArray, length: int, fill: float = np.nan) -> FloatArray:
    """The first `length` values, filled up if there are fewer."""
    return np.pad(values[:length], (0, max(0, length - len(values))), constant_values=fill)


def utilities(curve: FloatArray) -> FloatArray:
    """ΔD_K = D_{K−1} − D_K, with rank 1 first."""
    return -np.diff(curve)


def effective_dimension(curve: FloatArray, tolerance: float) -> int | None:
    """d_eff(ε) = min{K : D(K)/D(0) ≤ ε}, or None where no rank is that good."""
    return first_within(curve, tolerance * curve[0])


def first_within(curve: FloatArray, limit: float) -> int | None:
    within = curve <= limit
    return int(within.argmax()) if within.any() else None


def excess_over(curve: FloatArray, floor: float) -> FloatArray:
    """(D(K) − floor) / (D₀ − floor)."""
    return np.asarray((curve - floor) / (curve[0] - floor))


def noise_onset(curve: FloatArray, features: int) -> int | None:
    """The least K after which the error is spread about evenly over the remaining directions.

    Past it, no variable saves more than three times an even share, as with noise. That holds for
    any last few ranks, so none may save more than a quarter of the error either.
    """
    ranks = np.arange(len(curve) - 1)
    largest_later = np.maximum.accumulate(utilities(curve)[::-1])[::-1]
    directions = np.maximum(4, (features - ranks) / 3)
    even = (largest_later * directions <= curve[:-1]) & (curve[:-1] > _ROUNDING * curve[0])
    return int(even.argmax()) if even.any() else None


def stretched(values: FloatArray, ranks: int) -> FloatArray:
    """Indexed by K up to `ranks`: a model that has fewer uses all that it has."""
    return values[np.minimum(np.arange(ranks), len(values) - 1)]


def couplings(errors_of: Callable[[BoolArray], FloatArray], count: int) -> FloatArray:
    """J[k, l] = U_k(A) − U_k(A without l) for l < k < count, and NaN elsewhere.

    A is the set of ranks before k, and U_k(A) = D(A) − D(A with k). `errors_of` gives D for each
    row of a (sets, count) mask over ranks. J is positive where k is worth more beside l, and zero
    for a linear model.
    """
    prefixes = np.tri(count + 1, count, k=-1, dtype=bool)  # row K keeps the first K ranks
    sizes, removed = np.nonzero(prefixes)
    holed = prefixes[sizes] & (np.arange(count) != removed[:, None])
    errors = errors_of(np.concatenate([prefixes, holed]))
    whole, without = errors[: count + 1], np.full((count + 1, count), np.nan)
    without[sizes, removed] = errors[count + 1 :]
    return np.asarray(np.diff(without, axis=0) - np.diff(whole)[:, None])
