"""Bounded, seeded samples of rows: to fit on, and to judge columns by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dimscan.numerics.arrays import FloatArray

_MOST_ROWS = 1_000_000  # more would change no result, since no fit makes many passes over these
_MOST_VALUES = 1 << 26  # 512 MiB
_ENOUGH_ROWS = 1000  # however wide they are
_SLACK = 1.25  # of the limit: how much is held between two prunings
_VALUES_TO_JUDGE, _ROWS_TO_JUDGE = 1 << 20, (300, 20_000)

Columns = dict[str, NDArray[Any]]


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
        self._pieces.append({name: array[rows[eligible]] for name, array in columns.items()})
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
