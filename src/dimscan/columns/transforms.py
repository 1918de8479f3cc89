"""What is done to a table's features before they are scaled: each kind's own, to its own."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dimscan.columns.angles import Angles
from dimscan.columns.categories import Categories, Category
from dimscan.columns.counts import Counts
from dimscan.columns.kind import Kind
from dimscan.columns.logged import Logged
from dimscan.errors import InputError
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray

# In the order of their added columns.
KINDS: list[type[Kind]] = [Logged, Angles, Categories, Counts]
_Kind = TypeVar("_Kind", bound=Kind)


@dataclass(frozen=True)
class Transforms:
    """Each feature keeps its place, and each kind's added columns follow the last."""

    kinds: tuple[Kind, ...] = ()
    weights: tuple[float, ...] = ()  # of each feature's error, unless all are 1
    fill_values: tuple[float, ...] = ()  # that were taken for missing, though none was declared

    def with_kinds(self, *kinds: Kind) -> "Transforms":
        """Those of them that have any feature."""
        every = (each for each in (*self.kinds, *kinds) if each.columns)
        return replace(self, kinds=tuple(sorted(every, key=lambda each: KINDS.index(type(each)))))

    def find(self, kind: type[_Kind]) -> _Kind | None:
        return next((each for each in self.kinds if isinstance(each, kind)), None)

    def columns_of(self, kind: type[Kind]) -> list[int]:
        """The features of that kind, which must not be one that takes them all."""
        return own.columns if (own := self.find(kind)) else []

    @property
    def categories(self) -> tuple[Category, ...]:
        """Their values are positions, which files and frames hold as labels."""
        return own.items if (own := self.find(Categories)) else ()

    @property
    def is_numeric(self) -> bool:
        """Whether every feature is a number that squared error suits."""
        return all(each.is_number for each in self.kinds)

    @property
    def is_relative(self) -> bool:
        """Whether each scaled column depends on the whole row."""
        return any(each.is_relative for each in self.kinds)

    @property
    def added(self) -> list[int]:
        """The feature behind each column that follows the features, but for the offsets."""
        return [feature for each in self.kinds for feature in each.added]

    @property
    def offsets(self) -> int:
        return sum(each.offsets for each in self.kinds)

    def trait(self, name: str, features: int) -> NDArray[Any]:
        """(features,): that attribute of each one's kind."""
        found = np.full(features, getattr(Kind, name))
        for each in self.kinds:
            found[each.columns] = getattr(each, name)
        return found

    def places(self, features: int) -> Iterator[tuple[Kind, IntArray]]:
        """Each kind, with the places of its columns."""
        start = features
        for each in self.kinds:
            added = np.arange(start, start := start + len(each.added) + each.offsets)
            yield each, np.concatenate([np.arange(features)[each.columns], added])

    def level_columns(self, features: int) -> Iterator[tuple[Category, IntArray]]:
        """Each category, with the places of its columns."""
        for kind, places in self.places(features):
            if isinstance(kind, Categories):
                yield from ((each, places[at]) for each, at in kind.level_columns)

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, columns)."""
        if not self.kinds or self.is_relative:  # which spares a copy
            return self.kinds[0].expand(values) if self.kinds else values
        added = np.zeros_like(values, np.float64, shape=(len(values), len(self.added)))
        result = np.hstack([values, added])
        for kind, places in self.places(values.shape[1]):
            result[:, places] = kind.expand(values[:, kind.columns])
        return result

    def undo(self, transformed: FloatArray) -> FloatArray:
        if self.is_relative:
            return self.kinds[0].collapse(transformed)
        values = transformed[:, : transformed.shape[1] - len(self.added)].copy()
        for kind, places in self.places(values.shape[1]):
            values[:, kind.columns] = kind.collapse(transformed[:, places])
        return values

    def names(self, features: Sequence[str]) -> list[str]:
        """Of the columns."""
        names = np.array([*features, *[""] * (len(self.added) + self.offsets)], object)
        for kind, places in self.places(len(features)):
            names[places] = kind.names(list(names[: len(features)][kind.columns]))
        return list(names)

    def check(self, low: FloatArray, names: Sequence[str]) -> None:
        """Refuse new rows whose least values, `low`, cannot be transformed."""
        for kind in self.kinds:
            kind.check(low, names)

    def is_empty(self, values: FloatArray) -> BoolArray:
        """For each row: whether it has nothing to encode."""
        found = np.zeros(len(values), bool)
        for kind in (each for each in self.kinds if each.empty):
            found = found | kind.is_empty(values[:, kind.columns])
        return found

    @property
    def empty(self) -> str:
        """What is said of such rows."""
        return next((each.empty for each in self.kinds if each.empty), "")

    def in_rows(self, guesses: FloatArray, given: FloatArray) -> FloatArray:
        """What `undo` gave for these rows with holes, changed in place to suit their own cells."""
        for kind in self.kinds:
            own = kind.columns
            guesses[:, own] = kind.in_rows(guesses[:, own], given[:, own])
        return guesses

    def of(self, features: Sequence[int]) -> "Transforms":
        """For these features alone, in this order."""
        weights = tuple(self.weights[each] for each in features) if self.weights else ()
        kinds = (each.of(features) for each in self.kinds)
        return Transforms((), weights, self.fill_values).with_kinds(*kinds)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        """Two keys are always there, and the others only where they apply."""
        own = {each.key: each.describe(names) for each in self.kinds} | {
            "weights": {n: w for n, w in zip(names, self.weights, strict=False) if w != 1},
            "fill_values": list(self.fill_values),
        }
        return {Logged.key: {}, Angles.key: {}} | {key: each for key, each in own.items() if each}

    @classmethod
    def described(cls, content: Mapping[str, Any], names: Sequence[str]) -> "Transforms":
        places, weights = {name: at for at, name in enumerate(names)}, content.get("weights")
        if unknown := {*content} - {"weights", "fill_values", *(each.key for each in KINDS)}:
            raise InputError(
                f'This dimscan does not have the kind of column "{min(unknown)}". Upgrade dimscan.'
            )
        return cls(
            tuple(x.described(content[x.key], places) for x in KINDS if content.get(x.key)),
            tuple(weights.get(name, 1.0) for name in names) if weights else (),
            tuple(content.get("fill_values", ())),
        )


def baseline_name(keys: Container[str]) -> str:
    """What principal components are called, among the kinds with these keys."""
    return next((x.baseline for x in KINDS if x.key in keys and not x.is_number), Kind.baseline)
