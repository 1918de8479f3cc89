"""The page's arrays, each stored once and compressed. templates/decoder.js unpacks them."""

import base64
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dimscan.numerics.arrays import FloatArray

Reference = dict[str, Any]  # the number of a stored `array`, and the `shape` of its top left corner


@dataclass(frozen=True, eq=False)
class _Stored:
    values: NDArray[Any]
    steps: FloatArray | None = None  # of each line, whose values are then numbers of steps

    @cached_property
    def kind(self) -> tuple[Any, ...]:
        """It has that in common with the corners that are worth looking for."""
        values, steps = self.values, () if self.steps is None else self.steps[:1].tolist()
        if steps:  # a rounded array loses only whole lines
            return *steps, values.shape[1], np.nan_to_num(values[:2, [0, -1]]).tobytes()
        return values.dtype, values.ndim, values.flat[:1].tobytes()

    def holds(self, other: "_Stored") -> bool:
        """Whether that one is its top left corner. Rounding may go either way."""
        corner = tuple(map(slice, other.values.shape))
        if self.kind != other.kind or (own := self.values[corner]).shape != other.values.shape:
            return False
        if self.steps is None or other.steps is None:
            return np.array_equal(own, other.values, equal_nan=True)
        same_steps = np.array_equal(self.steps[corner[0]], other.steps)
        return same_steps and np.allclose(own, other.values, 0, 1, equal_nan=True)

    @cached_property
    def packed(self) -> dict[str, Any]:
        """Steps are counted from just below a line's least value, so that 0 is for NaN."""
        values, facts = self.values, {}
        if self.steps is not None:
            lows = np.nan_to_num(np.fmin.reduce(values, axis=1)) - 1
            values = np.fmax(values - lows[:, None], 0)
            values = values.astype(np.min_scalar_type(int(values.max())))
            facts = {"lows": lows.astype(int).tolist(), "steps": self.steps.tolist()}
        # Each value's first byte, then each one's second, and so on: the last compress well.
        planes = values.astype(values.dtype.newbyteorder("<")).reshape(-1, 1).view(np.uint8).T
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        text = base64.b64encode(packer.compress(planes.tobytes()) + packer.flush()).decode()
        return {"type": values.dtype.name, "shape": values.shape, "bytes": text, **facts}

    @cached_property
    def size(self) -> int:
        """In the page. A model's matrix hardly compresses, and may yet give way to a larger."""
        if self.steps is None:
            return int(np.count_nonzero(self.values) * self.values.itemsize * 4 / 3)
        return len(self.packed["bytes"])


class PageArrays:
    """The models of many ranks are mostly corners of the same matrices, and so share them."""

    def __init__(self) -> None:
        self.stored: list[_Stored] = []
        self._by_kind: dict[object, list[int]] = defaultdict(list)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.stored)

    def exact(self, values: NDArray[Any]) -> Reference:
        return self._added(_Stored(values if values.dtype.kind == "f" else values.astype(np.int32)))

    def rounded(self, lines: FloatArray, steps: FloatArray | float | None = None) -> Reference:
        """Each line to its step; by default, to one that no chart would show."""
        lines = np.atleast_2d(lines).astype(np.float64)
        lines[np.isinf(lines)] = np.nan
        ends = np.nan_to_num([np.fmin.reduce(lines, axis=1), np.fmax.reduce(lines, axis=1)])
        widths = ends[1] - ends[0]
        least = np.maximum(widths * 1e-8, np.abs(ends).max(axis=0) * 1e-12)  # or counts overflow
        steps = decimal_steps(widths, 3) if steps is None else np.broadcast_to(steps, widths.shape)
        steps = np.maximum(steps, decimal_steps(least, 0))
        return self._added(_Stored(np.rint(lines / steps[:, None]), steps))

    def _added(self, new: _Stored) -> Reference:
        for number in (alike := self._by_kind[new.kind]):
            if number >= len(self.stored):  # it was taken back
                continue
            if self.stored[number].holds(new):
                break
            if new.holds(self.stored[number]):
                self.stored[number] = new
                break
        else:
            alike.append(number := len(self.stored))
            self.stored.append(new)
        return {"array": number, "shape": new.values.shape}


def decimal_steps(spreads: FloatArray, digits: int) -> FloatArray:
    """Powers of ten, which keep so many digits after the first of each spread."""
    return np.asarray(10 ** (np.floor(np.log10(np.fmax(spreads, 1e-280))) - digits))
