"""The values that each column can take, so that a hole is filled with no other."""

from typing import NamedTuple

import numpy as np

from dimscan.columns.angles import Angles
from dimscan.columns.scaling import Scaler, extremes
from dimscan.intake.screening.outliers import CEILINGS
from dimscan.numerics.arrays import BoolArray, FloatArray

_MOST_LEVELS, _ROWS_A_LEVEL = 12, 5  # of a rating or a code
_AT_A_BOUND, _FEWEST_AT_A_BOUND = 0.02, 3  # of the rows
_NEAR_A_CEILING = 0.8
_DIGITS = 4  # of a column's width, which survive scaling in float32


class PossibleValues(NamedTuple):
    low: FloatArray  # (features,)
    high: FloatArray
    whole: BoolArray
    levels: dict[int, FloatArray]  # by feature, if it has only these few

    @classmethod
    def of(
        cls, scaler: Scaler, ends: FloatArray, exact: FloatArray, kept: FloatArray, gappy: BoolArray
    ) -> "PossibleValues":
        """From an input's `ends` and an `exact` sample of it, and the rows that its run has `kept`.

        A hole may hold a column's most extreme value, so its range is widened. But a column that
        has only ever had one sign keeps it, and an end that many rows share is a bound.
        """
        least, most = extremes(np.vstack([ends, scaler.ends]))
        low, high = 2 * least - most, 2 * most - least
        low = np.where(least >= 0, np.maximum(low, 0), low)
        high = np.where(most <= 0, np.minimum(high, 0), high)
        whole, levels = np.zeros(len(low), bool), {}
        if (
            scaler.transforms.is_relative
        ):  # to round expected counts would turn most sparse ones into 0
            return cls(low, high, whole, {})
        for ceiling in CEILINGS:
            high[(least >= 0) & (most <= ceiling) & (most >= _NEAR_A_CEILING * ceiling)] = ceiling
        for at in np.flatnonzero(gappy & (most > least) & ~scaler.is_category).tolist():
            digits = _DIGITS - int(np.floor(np.log10(most[at] - least[at])))
            seen = np.concatenate([exact[:, at], kept[:, at].round(digits)])
            seen = seen[~np.isnan(seen)]
            _, first, rows = np.unique(seen.round(digits), return_index=True, return_counts=True)
            if not rows.size:
                continue
            whole[at] = not (seen % 1).any() and not (np.nan_to_num(ends[:, at]) % 1).any()
            if len(rows) <= _MOST_LEVELS and np.median(rows) >= _ROWS_A_LEVEL:
                levels[at] = seen[first]
            for bound, end, own in ((low, least, 0), (high, most, -1)):
                if rows[own] >= max(_FEWEST_AT_A_BOUND, _AT_A_BOUND * len(seen)):
                    bound[at] = end[at]
        low = np.where(whole & (least > 0), np.maximum(low, 1), low)
        angles = scaler.transforms.columns_of(Angles)
        low[angles], high[angles] = -np.inf, np.inf
        return cls(low, high, whole, {at: x for at, x in levels.items() if at not in angles})

    def nearest(self, values: FloatArray) -> FloatArray:
        """To each of these, (rows, features). NaN stays so."""
        values = np.clip(values, self.low, self.high)
        for at, levels in self.levels.items():
            own = levels[np.abs(values[:, [at]] - levels).argmin(axis=1)]
            values[:, at] = np.where(np.isnan(values[:, at]), np.nan, own)
        return np.where(self.whole, values.round() + 0.0, values)  # adding zero turns -0.0 into 0.0
