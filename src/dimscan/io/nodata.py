"""Which cells hold a number that stands for "missing", such as -9999."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray

LARGEST = 1e38  # beyond this a value is a float32's fill, or too large to square
# New rows may have these where the training rows had none.
USUAL_FILLS = (-999.0, -999.9, -9999.0, -99999.0, -32768.0, 1e20, 9.97e36, -3.4e38)
_OF_A_STEP = 0.05  # a float32 scale or offset is far closer than this to its decimal
_BEYOND = 1.5  # times the width of a column's range
_NO_AMOUNT = -99  # so negative a code is far from any column that has no negative value


class FillValues(NamedTuple):
    """Codes that the file does not declare. Each is missing only where it `are_outside`."""

    codes: Sequence[float]
    ends: FloatArray  # (2, the first columns of a block); infinite where no code is missing

    def found_in(self, values: FloatArray) -> dict[float, BoolArray]:
        """Each code that is missing in some of these cells, with which."""
        own, found = values[:, : self.ends.shape[1]], {}
        least, most = (float(f.reduce(own, None, initial=np.nan)) for f in (np.fmin, np.fmax))
        for code in self.codes:
            if least - abs(code) / 100 <= code <= most + abs(code) / 100:
                found[code] = is_nodata(own, code) & are_outside(code, self.ends)
        return {code: cells for code, cells in found.items() if cells.any()}


def are_outside(code: float, ends: FloatArray) -> BoolArray:
    """For columns of these ranges, (2, columns): whether the code is far from all their values."""
    low, high = ends
    margin = _BEYOND * (high - low)
    among_amounts = (low >= 0) & (code <= _NO_AMOUNT)
    return np.asarray(~((code >= low - margin) & (code <= high + margin)) | among_amounts)


def is_nodata(values: Any, mark: float, stored: Any = np.float64) -> BoolArray:
    """The mark is rounded as the `stored` type would have rounded it."""
    if np.isinf(mark):
        return np.asarray(np.isinf(values))
    if abs(mark) > 1e36:
        # A fill value is often written with fewer digits than the cells: -3.4e38 for -3.4028235e38.
        low, high = np.sort([0.99 * mark, min(1.01, np.finfo(float).max / abs(mark)) * mark])
        return np.asarray((values >= low) & (values <= high))
    found = values == np.float64(mark)
    if not mark.is_integer() or abs(mark) > 1e15:  # float64 is often a copy of float32
        found |= values == np.float32(mark)
    if (kind := np.dtype(stored)).kind == "f" and abs(mark) <= float(np.finfo(kind).max):
        found |= values == kind.type(mark)
    return np.asarray(found)


class Packing(NamedTuple):
    """A value is its stored number × `scale` + `offset`."""

    stored: Any  # a NumPy type
    scale: float = 1.0
    offset: float = 0.0

    @property
    def scales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def packed(self, values: FloatArray) -> FloatArray:
        """The stored numbers of these values."""
        if not self.scales or not self.scale:
            return values
        numbers = (values - self.offset) / self.scale
        return np.asarray(numbers.round() if self._is_whole else numbers.astype(self.stored))

    def is_nodata(self, values: FloatArray, mark: float) -> BoolArray:
        """Whether each of these values is the mark, before scaling or after."""
        found = is_nodata(values, mark, self.stored)
        if self.scales:
            found |= is_nodata(self.packed(values), mark, self.stored)
            rounding = _OF_A_STEP * self.scale if self._is_whole else 1e-6 * mark
            found |= np.abs(values - mark) <= abs(rounding) if np.isfinite(mark) else False
        return found

    @property
    def _is_whole(self) -> bool:
        return bool(np.dtype(self.stored).kind in "iub")
