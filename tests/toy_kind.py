"""A kind of column that dimscan does not have, with its own transform and its own loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import ColumnLoss
from dimscan.columns.kind import Kind


@dataclass(frozen=True)
class Absolute(ColumnLoss):
    kind, error_name, total_name = "absolute", "mean absolute error", "absolute deviation"
    weight: float

    def deviance(self, observed, outputs, backend):
        return self.weight * backend.xp.abs(observed - outputs)


class Area(NamedTuple):
    column: int
    tile: float  # the area that counts as 1


class Areas(Kind):
    """Each becomes the side of a square, and a miss in that costs twice its size."""

    key, item, is_number = "areas", Area, False

    def expand(self, values):
        return np.sqrt(values / self._tiles)

    def collapse(self, columns):
        return columns * columns * self._tiles

    def names(self, features):
        return [f"side of {name}" for name in features]

    def loss(self, mean, scale, weights, train):
        return Absolute(2.0)

    @property
    def _tiles(self):
        return np.array([each.tile for each in self.items])
