"""Weighted sums at about the speed of PCA's, for rows that plainly resemble the training rows.

Any other rows take the usual way, which says what is wrong with them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dimscan.columns.scaling import extremes
from dimscan.core.result import Promise
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, cached_slices
from dimscan.run.new_rows import usual_error

_FEWEST_ROWS, _MOST_ROWS, _SPACING = 32, 4000, 128  # of the sample that is rebuilt
_OUTSIDE = 0.2  # of that sample may have codes beyond those of the training rows
_LEAST_AMOUNT = -1.0  # where none was negative: any less may be a code for missing


@dataclass(frozen=True)
class Shortcut:
    codec: Codec
    weights: FloatArray  # (features, variables)
    constants: FloatArray
    bounds: FloatArray  # (2, features), within which `Scaler.doubts` has none
    code_ends: FloatArray
    most_error: float  # for the mean row

    @classmethod
    def of(cls, codec: Codec, promise: Promise | None, code_ends: FloatArray | None) -> Self | None:
        """None unless the variables are weighted sums of plain numbers, which they rebuild."""
        scaler, transforms = codec.scaler, codec.scaler.transforms
        is_plain = not (codec.targets or codec.given or transforms.kinds or transforms.fill_values)
        if not (is_plain and codec.model.has_linear_encoder and promise) or code_ends is None:
            return None
        weights, margin = np.zeros((len(scaler.low), codec.rank)), (scaler.high - scaler.low) / 2
        weights[scaler.modelled], constants = codec.weights()
        least = np.maximum(scaler.low - margin, np.where(scaler.low < 0, -np.inf, _LEAST_AMOUNT))
        bounds = np.stack([least, scaler.high + margin])
        most_error = usual_error(promise) * promise.d0 / promise.present
        return cls(codec, weights, constants, bounds, code_ends, most_error)

    def codes(self, values: FloatArray) -> FloatArray | None:
        codes = np.empty((len(values), self.codec.rank))
        for rows in cached_slices(values):
            np.matmul(values[rows], self.weights, out=codes[rows])
        codes += self.constants
        low, high = extremes(values)
        if not ((low >= self.bounds[0]) & (high <= self.bounds[1])).all() or np.isnan(codes.sum()):
            return None
        # One badly rebuilt row can sway a small sample, so larger ones have their say too.
        count = max(len(values) // _SPACING, _FEWEST_ROWS)
        steps = dict.fromkeys(len(values) // min(n * count, _MOST_ROWS) | 1 for n in (1, 3, 12))
        return codes if any(self._are_usual(values[::n], codes[::n]) for n in steps) else None

    def _are_usual(self, values: FloatArray, codes: FloatArray) -> bool:
        outside = ((codes < self.code_ends[0]) | (codes > self.code_ends[1])).any(axis=1)
        missed = self.codec.scaler.apply(values) - self.codec.model.decode(codes)
        is_rebuilt = np.vdot(missed, missed) <= self.most_error * len(missed)
        return bool(is_rebuilt and outside.sum() <= _OUTSIDE * len(missed))
