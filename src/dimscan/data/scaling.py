"""Centring and scaling, learnt from the training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.arrays import BoolArray, FloatArray
from dimscan.data.records import listed
from dimscan.errors import InputError

# A column whose whole range is within this many roundings of its size is constant.
_ROUNDINGS = 16
FLOAT32_SAFE = 1e12  # scaled values whose squares still sum without overflow


@dataclass(frozen=True)
class Scaler:
    """scaled = (raw - mean) / scale, for the features that vary. All arrays are (features,)."""

    mean: FloatArray
    scale: FloatArray
    varying: BoolArray
    low: FloatArray  # the range of the training rows
    high: FloatArray

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, varying features), in float64, so that a large offset costs no precision."""
        keep = self.varying
        return (values[:, keep] - self.mean[keep]) / self.scale[keep]

    def undo(self, scaled: FloatArray) -> FloatArray:
        """(rows, features) in the input's units, with the constant features put back."""
        keep = self.varying
        values = np.tile(np.clip(self.mean, self.low, self.high), (len(scaled), 1))
        values[:, keep] += scaled * self.scale[keep]
        return values

    def doubts(self, values: FloatArray, names: Sequence[str]) -> list[str]:
        """Warn of features that leave their training range by more than half its width."""
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        reach = np.fmax(self.mean - low, high - self.mean) / self.scale
        if (absurd := reach > np.where(self.varying, FLOAT32_SAFE, np.inf)).any():
            raise InputError(
                f'"{names[int(absurd.argmax())]}" has a value that is infinite, or vastly outside '
                "its training range. Correct it, or mark it as missing."
            )
        margin = np.where(self.varying, (self.high - self.low) / 2, 1e-6 * np.abs(self.mean))
        (strays,) = np.nonzero((low < self.low - margin) | (high > self.high + margin))
        ranges = [
            f'"{names[i]}" ({low[i]:.4g} to {high[i]:.4g}, against {self.low[i]:.4g} to '
            f"{self.high[i]:.4g})"
            for i in strays.tolist()
        ]
        advice = "Check the units: the model has not seen such values."
        return [f"Far outside the training range: {listed(ranges)}. {advice}"] if ranges else []


def fit_scaler(values: FloatArray, weights: FloatArray, standardise: bool) -> Scaler:
    """Give each feature unit variance, or else keep their proportions with a mean variance of 1.

    One common factor changes no normalised result, and lets the same initialisation and learning
    rate serve data in any units.
    """
    mean = np.average(values, axis=0, weights=weights)
    variance = np.average((values - mean) ** 2, axis=0, weights=weights)
    rounding = _ROUNDINGS * np.finfo(np.float64).eps * np.abs(mean)
    low, high = values.min(axis=0), values.max(axis=0)
    varying = (high - low > rounding) & (variance > 0)
    if not varying.any():
        raise InputError(
            "Every column is constant in the training rows, so there is nothing to describe. "
            "Check that this is the right file and the right --columns."
        )
    spread = np.sqrt(variance if standardise else variance[varying].mean())
    return Scaler(mean, np.where(varying, spread, 1.0), varying, low, high)
