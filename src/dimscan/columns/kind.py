"""`Kind`: what is done to some features before they are scaled, and undone after.

A feature of no kind is a plain number. The same code is traced for ONNX, so `expand` and `collapse`
should treat every row alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from dimscan.columns.distortion import ColumnLoss
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.numerics.rows import Rows


@dataclass(frozen=True)
class Kind(ABC):
    """All the features of one kind.

    Each becomes a column in its own place, and may add others after the last feature. Arrays here
    have only those: first one for each feature, and then the added ones.
    """

    key: ClassVar[str]  # under which it is stored
    item: ClassVar[type[Any]]  # a named tuple: a feature's `column`, and its parameters
    has_range: ClassVar[bool] = True  # whether a value can lie beyond those that were seen
    is_number: ClassVar[bool] = True  # whether squared error suits it
    is_relative: ClassVar[bool] = False  # whether a value means something only beside its row's
    unit: ClassVar[str | None] = None  # of its errors, unless that is the input's
    baseline: ClassVar[str] = "PCA"  # what principal components are called where it is present
    empty: ClassVar[str] = ""  # what is said of the rows that are `is_empty`

    items: tuple[Any, ...]

    @property
    def columns(self) -> Any:
        """An index of its features."""
        return [each.column for each in self.items]

    @property
    def added(self) -> list[int]:
        """The feature behind each added column."""
        return []

    @property
    def offsets(self) -> int:
        """The last columns of all, which belong to no feature and which only its loss reads."""
        return 0

    @abstractmethod
    def expand(self, values: FloatArray) -> FloatArray:
        """(rows, its features) to (rows, its columns)."""

    @abstractmethod
    def collapse(self, columns: FloatArray) -> FloatArray:
        """The reverse, also of columns that a model has only guessed."""

    @abstractmethod
    def names(self, features: Sequence[str]) -> list[str]:
        """Of its columns, from those of its features."""

    # The rest is optional. These scale and score it.

    def spreads(self, mean: FloatArray, variance: FloatArray, varies: BoolArray) -> FloatArray:
        """Each feature's variance from its columns', or 0 if it is constant."""
        return variance * varies

    def scales(self, scales: FloatArray, mean: FloatArray) -> FloatArray:
        """Of its columns, given those of their features."""
        return scales

    def units(self) -> FloatArray | float:
        """What its columns are divided by, to be those that `names` speaks of."""
        return 1.0

    def loss(
        self, mean: FloatArray, scale: FloatArray, weights: FloatArray, train: Rows
    ) -> ColumnLoss | None:
        """Unless that is squared error. Its features all vary, and `train` has their columns."""
        return None

    @property
    def scored_order(self) -> IntArray | slice:
        """Of its columns, as that loss takes them."""
        return slice(None)

    def constants(self, ends: FloatArray, mean: FloatArray) -> FloatArray:
        """What each feature is restored to if it is not modelled."""
        return ends.sum(axis=0) / 2

    # These are for new rows.

    def check(self, low: FloatArray, names: Sequence[str]) -> None:  # noqa: B027 - most take any
        """Refuse rows that it cannot transform. `low` and `names` are of all the features."""

    def is_empty(self, values: FloatArray) -> BoolArray | bool:
        """For each row: whether it has nothing to encode, even if it has no hole."""
        return False

    def in_rows(self, guesses: FloatArray, given: FloatArray) -> FloatArray:
        """What `collapse` gave for these rows with holes, as their own cells would have it."""
        return guesses

    def of(self, features: Sequence[int]) -> Self:
        """For these of the input's features alone, in this order."""
        own, places = {each.column: each for each in self.items}, enumerate(features)
        items = tuple(own[f]._replace(column=at) for at, f in places if f in own)
        return replace(self, items=items)

    # And these store it.

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {names[x.column]: dict(zip(x._fields[1:], x[1:], strict=True)) for x in self.items}

    @classmethod
    def described(cls, content: Mapping[str, Any], places: Mapping[str, int]) -> Self:
        return cls(tuple(cls.item(places[name], **each) for name, each in content.items()))
