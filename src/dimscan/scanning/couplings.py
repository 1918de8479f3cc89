"""How the utility of one ranked coordinate depends on an earlier one being kept."""

from collections.abc import Callable

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray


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
