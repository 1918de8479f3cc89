"""Which cells hold a number that stands for "missing", such as -9999."""

from typing import Any, NamedTuple

import numpy as np

from dimscan.util.arrays import BoolArray, FloatArray

_OF_A_STEP = 0.05  # a float32 scale or offset is far closer than this to its decimal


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
