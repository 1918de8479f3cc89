"""The one form that every input takes for training, and a bounded sample of its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dimscan.columns.targets import TargetNames
from dimscan.columns.transforms import Transforms
from dimscan.core.data import Provenance
from dimscan.io.source import row_number
from dimscan.messages import Message
from dimscan.models.given import GivenColumns
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, cached_slices
from dimscan.wording import shortened

_TALLIES = ("dropped_rows", "untargeted_rows", "empty_rows", "outlier_rows", "unsampled_rows")

_MOST_ROWS = 1_000_000  # more would change no result, since no fit makes many passes over these
_MOST_VALUES = 1 << 26  # 512 MiB
_ENOUGH_ROWS = 1000  # however wide they are
_SLACK = 1.25  # of the limit: how much is held between two prunings
_STRIDE = 7  # of columns
_VALUES_TO_JUDGE, _ROWS_TO_JUDGE = 1 << 20, (300, 20_000)

Columns = dict[str, NDArray[Any]]


class Caveat(NamedTuple):
    """A reason to doubt the count, which is shown beside it."""

    text: str
    fix: str

    @property
    def message(self) -> Message:
        return Message.of(self.text, " ", self.fix)


@dataclass(frozen=True, eq=False)
class Dataset(Provenance):
    """Numeric rows, in the input's units, with what has been learnt of them so far.

    Every array has one entry for each row.
    """

    values: FloatArray  # (rows, features), with NaN only if it `keeps_holes`
    features: tuple[str, ...]
    weights: FloatArray | None = None  # the user's; None counts all rows alike
    areas: FloatArray | None = None  # of cells; they multiply the weights
    transforms: Transforms = field(default_factory=Transforms)
    keeps_holes: bool = False
    task: TargetNames | None = None
    targets: FloatArray | None = None  # (rows, targets); a class is its position in `task.classes`
    given_columns: GivenColumns | None = None
    given: FloatArray | None = None  # (rows, given columns), like `values` but with no hole

    # What decides the split. At most one of the first three is set.
    groups: IntArray | None = None
    times: FloatArray | IntArray | None = None  # only their order counts
    positions: FloatArray | None = None  # (rows, 2) on an equal-area map
    position_unit: str = "km"
    block_side: float | None = None  # in that unit, if the user gave one

    # Where the rows came from.
    index: IntArray | None = None  # each one's place in its input, as in a `Block`
    inputs: IntArray | None = None  # 0 is the data; your own held-out rows count on from 1
    place: Callable[[int], str] = row_number  # where a user finds the row at this `index`
    labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # columns of no measurements
    label_kinds: Mapping[str, str] = field(default_factory=dict)
    named_by: tuple[str, ...] = ()  # those of the labels that --label lets a run store
    layout: str | None = None  # from `Source.feature_layout`
    usable_columns: Mapping[str, str] = field(default_factory=dict)  # dropped -> option to use it
    passed_over: tuple[str, ...] = ()  # the parts of the input that were not read

    # What screening finds.
    stops: tuple[Caveat, ...] = ()  # doubts that the user must settle before anything is counted
    points: FloatArray | None = None  # (rows, few), whose distances are like the scaled rows'
    distinct: IntArray | None = None  # alike for exact duplicates
    copies: IntArray | None = None  # alike for near copies too, if there are any
    extreme: BoolArray | None = None  # far rows, which could dominate a test part
    has_fill_values: bool = False  # as numbers, beside which all other rows look alike
    keeps_outliers: bool = False

    @property
    def is_related(self) -> bool:
        """Whether groups, places or times decide the split."""
        return any(each is not None for each in (self.groups, self.positions, self.times))

    def with_caveat(self, caveat: Caveat) -> "Dataset":
        caveats = [*self.caveats, caveat._asdict()]
        return replace(self.with_warnings(caveat.message), caveats=caveats)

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
        return replace(self, warnings=[*self.warnings, *warnings])

    def relative_weights(self) -> FloatArray:
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        return weights if self.areas is None else weights * self.areas

    def places(self) -> IntArray:
        return np.arange(len(self.values)) if self.index is None else self.index

    def class_numbers(self) -> IntArray | None:
        if self.task is None or self.targets is None or not self.task.classes:
            return None
        return self.targets[:, 0].astype(np.intp)

    def given_levels(self) -> dict[str, IntArray]:
        """For each given category: every row's level, with the rare ones as one."""
        if not self.given_columns or self.given is None:
            return {}
        names, transforms = self.given_columns
        return {
            names[each.column]: np.minimum(self.given[:, each.column], each.unpooled).astype(
                np.intp
            )
            for each in transforms.categories
        }

    def without(self, rows: IntArray) -> "Dataset":
        """They count as dropped."""
        kept = self.take(np.delete(np.arange(len(self.values)), rows))
        return replace(kept, dropped_rows=self.dropped_rows + len(rows))

    def take(self, rows: IntArray) -> "Dataset":
        taken = {name: a[rows] for name, a in self._arrays().items()}
        taken |= {n: pd.factorize(taken[n])[0] for n in ("distinct", "copies") if n in taken}
        return replace(self, **taken, labels={n: a[rows] for n, a in self.labels.items()})

    def followed_by(self, *others: "Dataset") -> "Dataset":
        """All the rows, end to end. What relates rows within one input is not kept."""
        every = (self, *others)
        sizes = [len(each.values) for each in every]
        joined: dict[str, Any] = dict.fromkeys(self._arrays())
        for name in ("values", "targets", "given", "weights", "areas"):
            if any(getattr(each, name) is not None for each in every):
                arrays = zip((getattr(each, name) for each in every), sizes, strict=True)
                joined[name] = np.concatenate([np.ones(n) if a is None else a for a, n in arrays])
        for name in (*_TALLIES, "warnings", "stops"):
            joined[name] = sum((getattr(each, name) for each in others), getattr(self, name))
        caveats = {(c["text"], c["fix"]): c for each in every for c in each.caveats}
        joined["caveats"] = list(caveats.values())
        joined["index"] = np.concatenate([each.places() for each in every])
        joined["inputs"] = np.repeat(np.arange(len(every), dtype=np.int8), sizes)
        joined["distinct"] = distinct_rows(joined["values"])
        return replace(self, **joined, labels={}, named_by=())

    def _arrays(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}


def distinct_rows(values: FloatArray) -> IntArray:
    """Rows are told apart by 64-bit hashes. A collision would only keep two of them together."""
    # A few columns are enough to tell most rows apart.
    if values.shape[1] > _STRIDE and distinct_rows(values[:, ::_STRIDE])[-1] == len(values) - 1:
        return np.arange(len(values))
    factors = np.random.default_rng(0).integers(1 << 63, size=values.shape[1], dtype=np.uint64)
    hashes = np.empty(len(values), np.uint64)
    for rows in cached_slices(values):
        block = np.add(values[rows], 0.0, dtype=np.float64)  # adding zero turns -0.0 into 0.0
        np.copyto(block, np.nan, where=np.isnan(block))  # which has many bit patterns
        mixed = pd.util.hash_array(block.ravel()).reshape(block.shape)
        hashes[rows] = mixed @ (2 * factors + 1)
    return np.asarray(pd.factorize(hashes)[0])


def default_limit(features: int, counts: bool = False) -> int:
    """A cell of counts takes many times as long to score as a number does."""
    return min(_MOST_ROWS, max(_ENOUGH_ROWS, _MOST_VALUES // features // (4 if counts else 1)))


def sample_of(values: FloatArray) -> FloatArray:
    """Enough rows to judge each column by. They are drawn, since a stride could meet a cycle."""
    count = int(np.clip(_VALUES_TO_JUDGE // values.shape[1], *_ROWS_TO_JUDGE))
    if len(values) <= count:
        return values
    return values[np.sort(np.random.default_rng(0).choice(len(values), count, replace=False))]


class Sample:
    """Of rows that come in blocks. Each draws a key, and those with the least keys stay, in order.

    Every set of `limit` rows is as likely as any other, however the rows were cut into blocks.
    """

    def __init__(self, limit: int, seed: int) -> None:
        self.seen = 0
        self._limit, self._held, self._threshold = limit, 0, np.inf
        self._random = np.random.default_rng([seed, 1])  # not the stream that draws the split
        self._pieces: list[Columns] = []

    def add(self, columns: Columns, usable: NDArray[np.bool_]) -> None:
        """Offer the `usable` rows of arrays that have one entry a row."""
        (rows,) = np.nonzero(usable)
        keys = self._random.random(len(rows))
        eligible = keys < self._threshold
        kept = slice(None) if eligible.sum() == len(usable) else rows[eligible]  # `finish` copies
        self._pieces.append({name: array[kept] for name, array in columns.items()})
        self._pieces[-1]["key"] = keys[eligible]
        self.seen += len(rows)
        self._held += int(eligible.sum())
        if self._held > _SLACK * self._limit:
            self._prune()

    def finish(self) -> Columns:
        self._prune()
        names = [name for name in self._pieces[0] if name != "key"]
        return {name: np.concatenate([piece.pop(name) for piece in self._pieces]) for name in names}

    def _prune(self) -> None:
        if self._held <= self._limit:
            return
        keys = np.concatenate([piece["key"] for piece in self._pieces])
        self._threshold, self._held = np.partition(keys, self._limit)[self._limit], self._limit
        for piece in self._pieces:
            kept = piece["key"] < self._threshold
            piece.update({name: array[kept] for name, array in piece.items()})
