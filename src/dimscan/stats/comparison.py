"""Whether one model's error is lower than another's by more than luck."""

import numpy as np
from scipy.special import ndtr, stdtrit

from dimscan.util.arrays import FloatArray

_ROUNDING = 1e-9  # of the variance


def is_clearly_lower(own: FloatArray, other: FloatArray, standard_errors: float) -> bool:
    """From each unit's part in the two errors, which are shares of the variance.

    It is judged on the logarithm of their ratio, with Student's allowance for few units. For a
    small gain that is the usual paired test. But on their difference, a perfect model would be
    one standard error from none whenever one extreme row holds most of the variance.
    """
    own, other = own.astype(np.float64), other.astype(np.float64)
    if (units := len(own)) < 2 or other.sum() - own.sum() <= _ROUNDING:
        return False
    own, other = own + _ROUNDING / units, other + _ROUNDING / units
    spread = np.linalg.norm(other / other.sum() - own / own.sum())
    margin = stdtrit(units - 1, ndtr(standard_errors)) * np.sqrt(units / (units - 1)) * spread
    return bool(np.log(other.sum() / own.sum()) > margin)
