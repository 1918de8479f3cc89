"""The one form that every input takes for training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dimscan.columns.transforms import Transforms
from dimscan.io.levels import Label
from dimscan.io.source import row_number
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices
from dimscan.wording import shortened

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
    "points",
    "distinct",
    "copies",
    "extreme",
)


class Task(NamedTuple):
    """What is to be predicted: numbers, or the classes of one column."""

    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()


class Caveat(NamedTuple):
    """A reason to doubt the count, which is shown beside it."""

    text: str
    fix: str


@dataclass(frozen=True)
class Dataset:
    """Numeric rows, in the input's units, with a record of what was left out.

    At most one of `groups`, `positions` and `times` is set, and it decides the split.
    """

    values: FloatArray  # (rows, features), with NaN only if it `keeps_holes`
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
    keeps_holes: bool = False
    dropped_rows: int = 0
    passed_over: tuple[str, ...] = ()  # the parts of the input that were not read
    untargeted_rows: int = 0  # those of the dropped rows that lack only a target
    empty_rows: int = 0  # and those that have no counts
    unsampled_rows: int = 0  # usable, but beyond --max-rows
    dropped_columns: Mapping[str, str] = field(default_factory=dict)  # name -> reason
    usable_columns: Mapping[str, str] = field(default_factory=dict)  # -> the option to name it in
    warnings: tuple[str, ...] = ()
    place: Callable[[int], str] = row_number  # where a user finds the row at this `index`
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # columns of no measurements
    label_kinds: Mapping[str, str] = field(default_factory=dict)
    named_by: tuple[str, ...] = ()  # those of the labels that --label lets a run store

    # What screening adds.
    points: FloatArray | None = None  # (rows, few), whose distances are like the scaled rows'
    distinct: IntArray | None = None  # (rows,), alike for exact duplicates
    copies: IntArray | None = None  # (rows,), alike for near copies too, if there are any
    extreme: BoolArray | None = None  # (rows,): far ones, which could dominate a test part
    has_fill_values: bool = False  # as numbers, beside which all other rows look alike
    keeps_outliers: bool = False
    outlier_rows: tuple[str, ...] = ()  # those of the dropped rows that would have dominated
    caveats: tuple[Caveat, ...] = ()
    stops: tuple[Caveat, ...] = ()  # doubts that the user must settle before anything is counted

    @property
    def is_related(self) -> bool:
        """Whether groups, places or times decide the split."""
        return any(each is not None for each in (self.groups, self.positions, self.times))

    def with_caveat(self, caveat: Caveat) -> "Dataset":
        return replace(self.with_warnings(" ".join(caveat)), caveats=(*self.caveats, caveat))

    def with_stop(self, doubt: Caveat) -> "Dataset":
        return replace(self, stops=(*self.stops, doubt))

    def row_name(self, row: int) -> str:
        """Its place in the input, and its first label if the user gave any."""
        place = self.place(int(self.places()[row])).removeprefix("at ")
        for name in self.named_by:
            if not pd.isna(label := self.labels[name][row]):
                return f'{place} ({name} "{shortened(str(label), 40)}")'
        return place

    def distinct_rows(self) -> IntArray:
        """Numbered by first appearance, so that a split does not depend on the columns' units."""
        return distinct_rows(self.values) if self.distinct is None else self.distinct

    def sets_of_copies(self) -> IntArray:
        """As `distinct_rows`, but any near copies share a number too."""
        return self.distinct_rows() if self.copies is None else self.copies

    def has_holes(self) -> bool:
        return self.keeps_holes and bool(np.isnan(self.values.min()))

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

    def without(self, rows: IntArray) -> "Dataset":
        """They count as dropped."""
        kept = self.take(np.delete(np.arange(len(self.values)), rows))
        return replace(kept, dropped_rows=self.dropped_rows + len(rows))

    def take(self, rows: IntArray) -> "Dataset":
        arrays = {name: getattr(self, name) for name in PER_ROW}
        taken = {name: a[rows] for name, a in arrays.items() if a is not None}
        taken |= {n: pd.factorize(taken[n])[0] for n in ("distinct", "copies") if n in taken}
        return replace(self, **taken, labels={n: a[rows] for n, a in self.labels.items()})


def distinct_rows(values: FloatArray) -> IntArray:
    """Rows are told apart by 64-bit hashes. A collision would only keep two of them together."""
    factors = np.random.default_rng(0).integers(1 << 63, size=values.shape[1], dtype=np.uint64)
    hashes = np.empty(len(values), np.uint64)
    for rows in row_slices(values):
        block = np.add(values[rows], 0.0, dtype=np.float64)  # adding zero turns -0.0 into 0.0
        np.copyto(block, np.nan, where=np.isnan(block))  # which has many bit patterns
        mixed = pd.util.hash_array(block.ravel()).reshape(block.shape)
        hashes[rows] = mixed @ (2 * factors + 1)
    return np.asarray(pd.factorize(hashes)[0])
