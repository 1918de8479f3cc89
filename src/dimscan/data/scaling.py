"""Centring and scaling, learnt from the training rows alone."""

from dataclasses import dataclass

import numpy as np

from dimscan.arrays import BoolArray, FloatArray
from dimscan.errors import InputError

# A column whose whole range is within this many roundings of its size is constant.
_ROUNDINGS = 16


@dataclass(frozen=True)
class Scaler:
    """scaled = (raw - mean) / scale, for the features that vary. All arrays are (features,)."""

    mean: FloatArray
    scale: FloatArray
    varying: BoolArray

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, varying features), in float64, so that a large offset costs no precision."""
        keep = self.varying
        return (values[:, keep] - self.mean[keep]) / self.scale[keep]


def fit_scaler(values: FloatArray, weights: FloatArray, standardise: bool) -> Scaler:
    """Give each feature unit variance, or else keep their proportions with a mean variance of 1.

    One common factor changes no normalised result, and lets the same initialisation and learning
    rate serve data in any units.
    """
    mean = np.average(values, axis=0, weights=weights)
    variance = np.average((values - mean) ** 2, axis=0, weights=weights)
    rounding = _ROUNDINGS * np.finfo(np.float64).eps * np.abs(mean)
    varying = (np.ptp(values, axis=0) > rounding) & (variance > 0)
    if not varying.any():
        raise InputError(
            "Every column is constant in the training rows, so there is nothing to describe. "
            "Check that this is the right file and the right --columns."
        )
    spread = np.sqrt(variance if standardise else variance[varying].mean())
    return Scaler(mean, np.where(varying, spread, 1.0), varying)
