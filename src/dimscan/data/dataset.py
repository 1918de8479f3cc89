"""The one form that every input takes for training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dimscan.data.transforms import Transforms
from dimscan.util.arrays import FloatArray, IntArray

PER_ROW = (
    "values",
    "targets",
    "weights",
    "areas",
    "groups",
    "positions",
    "times",
    "index",
    "inputs",
)

Label = str | int | float | bool


class Task(NamedTuple):
    """What is to be predicted: numbers, or the classes of one column."""

    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()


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
    layout: str | None = None  # from `Source.feature_layout`
    reading: Mapping[str, Any] = field(default_factory=dict)  # the files, and the options given
    task: Task | None = None
    targets: FloatArray | None = None  # (rows, targets); a class is its position in `task.classes`
    dropped_rows: int = 0
    untargeted_rows: int = 0  # those of the dropped rows that lack only a target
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

    def class_numbers(self) -> IntArray | None:
        if self.task is None or self.targets is None or not self.task.classes:
            return None
        return self.targets[:, 0].astype(np.intp)

    def take(self, rows: IntArray) -> "Dataset":
        arrays = {name: getattr(self, name) for name in PER_ROW}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})
