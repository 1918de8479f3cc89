"""Features that are taken by their logarithm."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.columns.kind import Kind
from dimscan.errors import InputError
from dimscan.numerics.arrays import FloatArray


class Log(NamedTuple):
    column: int
    offset: float


class Logged(Kind):
    """x becomes ln(x + offset)."""

    key, item, unit = "log", Log, "natural log"
    items: tuple[Log, ...]

    def expand(self, values: FloatArray) -> FloatArray:
        return np.log(values + self._offsets)

    def collapse(self, columns: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.maximum(np.exp(columns) - self._offsets, 0)

    def names(self, features: Sequence[str]) -> list[str]:
        pairs = zip(features, self._offsets, strict=True)
        return [f"ln({name}{f' + {offset:g}' if offset else ''})" for name, offset in pairs]

    def check(self, low: FloatArray, names: Sequence[str]) -> None:
        for column, offset in self.items:
            if low[column] + offset <= 0:
                raise InputError.of(
                    '"{name}" holds {nodata:g}, and the model takes its logarithm. Correct it, or '
                    "pass {--nodata} if it means missing.",
                    name=names[column],
                    nodata=float(low[column]),
                )

    @cached_property
    def _offsets(self) -> FloatArray:
        return np.array([each.offset for each in self.items])
