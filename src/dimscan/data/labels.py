"""What a user knows some rows by: their place in the input, and its other columns.

Which rows matter is known only after training, so the input is opened a second time. Holding a
million rows' text until then would take more memory than their features do.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io.arrow import as_floats, decoded
from dimscan.io.formats import Data
from dimscan.io.names import Features, shortened
from dimscan.io.open import opened, paths_in
from dimscan.io.source import Source
from dimscan.read_options import ReadOptions
from dimscan.settings import with_tuples
from dimscan.util.arrays import IntArray

MOST_COLUMNS = 100
_LONGEST_TEXT = 80


class Column(NamedTuple):
    """None is missing."""

    name: str
    texts: list[str | None]
    numbers: list[float | None] | None  # if all its cells are


@dataclass(frozen=True)
class Labels:
    places: list[str]
    columns: list[Column] = field(default_factory=list)
    more_columns: int = 0  # beyond MOST_COLUMNS
    units: list[str] = field(default_factory=list)  # of the input's features, where it says


class Input:
    """Something that was read, as it was then."""

    def __init__(self, data: Data, read_options: ReadOptions, features: Features) -> None:
        self._data, self._read_options, self._features = data, read_options, features
        self._stamps = self._stamped()

    def describe(self) -> dict[str, Any] | None:
        """As plain values, from which another process can find it again. None if it is no file."""
        if not (paths := paths_in(self._data)):
            return None
        mask = self._read_options.mask and str(Path(self._read_options.mask).absolute())
        return {
            "paths": [str(path.absolute()) for path in paths],
            "intake": asdict(replace(self._read_options, mask=mask, target_values=None)),
            "features": asdict(self._features),
            "stamps": self._stamps,
        }

    @classmethod
    def described(cls, plain: dict[str, Any]) -> "Input":
        read_options, features = (with_tuples(plain[name]) for name in ("intake", "features"))
        found = cls(plain["paths"], ReadOptions(**read_options), Features(**features))
        found._stamps = plain["stamps"]
        return found

    @contextmanager
    def again(self) -> Iterator[tuple[Source, list[int]]]:
        """The source, and the positions of its features."""
        if self._stamped() != self._stamps:
            raise InputError(f"{paths_in(self._data)[0]} has changed or moved since it was read.")
        with opened(self._data, self._read_options) as source:
            chosen = self._features.among(source.names, source.label)
            source.use_columns(chosen)
            yield source, chosen

    def _stamped(self) -> list[list[int]]:
        states = (path.stat() for path in paths_in(self._data) if path.is_file())
        return [[state.st_size, state.st_mtime_ns] for state in states]


def labels_of(source: Source, chosen: Sequence[int], index: IntArray) -> Labels:
    """Of the rows at `index`, which rises."""
    cells = dict(source.identity(index))
    others = source.others(chosen)
    count = len(cells) + len(others)
    if others := others[:MOST_COLUMNS]:
        pieces = []
        for block in source.blocks((), others):
            wanted = np.isin(block.index, index)
            pieces.append([decoded(column.filter(wanted)) for column in block.carried])
        for column, parts in zip(others, zip(*pieces, strict=True), strict=True):
            cells[source.names[column]] = pa.concat_arrays(parts)
    return Labels(
        [source.place(row).removeprefix("at ") for row in index.tolist()],
        [_column(source, name, each) for name, each in list(cells.items())[:MOST_COLUMNS]],
        max(0, count - MOST_COLUMNS),
        [source.unit_of(column) for column in chosen],
    )


def joined(each: Sequence[Labels]) -> Labels:
    """Of several inputs' rows, end to end, with the columns of the first."""
    first, *others = each
    for labels in others:
        own, blank = {column.name: column for column in labels.columns}, [None] * len(labels.places)
        columns = []
        for name, texts, numbers in first.columns:
            more = own.get(name, Column(name, [*blank], [*blank]))
            both = None if numbers is None or more.numbers is None else [*numbers, *more.numbers]
            columns.append(Column(name, [*texts, *more.texts], both))
        first = Labels([*first.places, *labels.places], columns, first.more_columns, first.units)
    return first


def _column(source: Source, name: str, cells: pa.Array) -> Column:
    cells, numbers = decoded(cells), None
    shown = re.sub(r"^__index_level_(\d+)__$", r"index_\1", name)  # pandas's, if it has no name
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        numbers = as_floats(cells)
    elif cells.type != pa.bool_():
        numbers = source.as_numbers(cells, name)
    texts = [
        None if cell in (None, "") else shortened(str(cell), _LONGEST_TEXT)
        for cell in cells.to_pylist()
    ]
    if numbers is None:
        return Column(shown, texts, None)
    finite = [each if math.isfinite(each) else None for each in numbers.tolist()]
    return Column(shown, texts, finite)
