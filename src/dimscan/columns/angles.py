"""Features that go round, such as a direction or the hour of the day."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.columns.kind import Kind
from dimscan.numerics.arrays import BoolArray, FloatArray

TURN = 2 * math.pi
_SEAM = 1e-6  # of a period: rounding must not carry an angle of 0 round to 359.9999


class Angle(NamedTuple):
    column: int
    period: float
    start: float  # decoded values lie in [start, start + period)


class Angles(Kind):
    """x becomes a point on a circle whose length is the period, so small steps keep their size.

    The cosine takes the feature's place, and the sine is added.
    """

    key, item, has_range = "periodic", Angle, False
    items: tuple[Angle, ...]

    @property
    def added(self) -> list[int]:
        return list(self.columns)

    def expand(self, values: FloatArray) -> FloatArray:
        phases = np.mod(values, self._periods) * (TURN / self._periods)
        return np.hstack([np.cos(phases), np.sin(phases)]) * self.units()

    def collapse(self, columns: FloatArray) -> FloatArray:
        count, periods = len(self.items), self._periods
        starts = np.array([each.start for each in self.items])
        turns = np.arctan2(columns[:, count:], columns[:, :count]) / TURN - starts / periods
        return starts + periods * np.maximum(np.mod(turns + _SEAM, 1) - _SEAM, 0)

    def names(self, features: Sequence[str]) -> list[str]:
        return [f"{function}({name})" for function in ("cos", "sin") for name in features]

    def spreads(self, mean: FloatArray, variance: FloatArray, varies: BoolArray) -> FloatArray:
        """Its cosine and sine share one, which keeps the circle round. 0 and 360 are the same."""
        both = variance.reshape(2, -1).sum(axis=0)
        return np.where(varies & (both > (1e-12 * self._periods) ** 2), both, 0)

    def units(self) -> FloatArray:
        return np.tile(self._periods / TURN, 2)

    @cached_property
    def _periods(self) -> FloatArray:
        return np.array([each.period for each in self.items])
