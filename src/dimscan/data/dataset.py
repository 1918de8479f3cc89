"""The one form that every input takes for training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dimscan.arrays import FloatArray, IntArray
from dimscan.data.transforms import Transforms

PER_ROW = ("values", "weights", "areas", "groups", "positions", "times", "index", "inputs")


@dataclass(frozen=True)
class Dataset:
    """Complete numeric rows, in the input's units, with a record of what was left out.

    At most one of `groups`, `positions` and `times` is set, and it decides the split.
    """

    values: FloatArray  # (rows, features)
    features: tuple[str, ...]
    weights: FloatArray | None = None  # (rows,), the user's; None counts all rows alike
    areas: FloatArray | None = None  # (rows,), of cells; they multiply the weights
    groups: IntArray | None = None  # (rows,)
    positions: FloatArray | None = None  # (rows, 2) on an equal-area map
    position_unit: str = "km"
    block_side: float | None = None  # in that unit, if the user gave one
    times: FloatArray | IntArray | None = None  # (rows,); only their order counts
    index: IntArray | None = None  # (rows,), each one's place in its input, as in a `Block`
    inputs: IntArray | None = None  # (rows,): 0 is the data; your own held-out rows count on from 1
    transforms: Transforms = field(default_factory=Transforms)
    layout: str | None = None  # of a NetCDF's features, as `cube_layout` writes it
    reading: Mapping[str, Any] = field(default_factory=dict)  # the files, and the options given
    dropped_rows: int = 0
    unsampled_rows: int = 0  # complete, but beyond --max-rows
    dropped_columns: Mapping[str, str] = field(default_factory=dict)  # name -> reason
    warnings: tuple[str, ...] = ()

    def with_warnings(self, *warnings: str) -> "Dataset":
        return replace(self, warnings=(*self.warnings, *warnings))

    def relative_weights(self) -> FloatArray:
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        return weights if self.areas is None else weights * self.areas

    def places(self) -> IntArray:
        return np.arange(len(self.values)) if self.index is None else self.index

    def take(self, rows: IntArray) -> "Dataset":
        arrays = {name: getattr(self, name) for name in PER_ROW}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})
