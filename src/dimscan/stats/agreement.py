"""Whether two trainings found the same variables."""

import numpy as np

from dimscan.util.arrays import FloatArray, unit_columns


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
