"""What a user knows some rows by: their place in the input, and its other columns.

Which rows matter is known only after training, so the input is opened a second time. Holding a
million rows' text until then would take more memory than their features do.

A run is often shared, so it stores a column only if --label names it, or if it is a class that
many rows have, such as a species.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dimscan.core.excerpt import Column, Frame, Labels
from dimscan.errors import InputError
from dimscan.io.arrow import as_floats, decoded, is_text
from dimscan.io.formats import Data
from dimscan.io.open import opened, paths_in
from dimscan.io.source import Axis, Plane, Source
from dimscan.io.table.profiles import names_individuals
from dimscan.names import Features, matches, matching
from dimscan.numerics.arrays import IntArray
from dimscan.read_options import ReadOptions
from dimscan.settings import with_tuples
from dimscan.wording import shortened

LABEL = "--label"  # why a column is no feature
MOST_COLUMNS = 100
_LONGEST_TEXT = 80
# A class has so many rows at least and so short a name, and a few of them hold most rows.
_CLASS_ROWS, _CLASS_NAME, _MOST_CLASSES, _IN_CLASSES = 5, 60, 19, 0.8

_LONGEST_SIDE = 720  # pixels
_ROWS_A_PIXEL = 4  # if the rows are a sample of the cells: so many leave 2% of the pixels empty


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


def named_labels(source: Source) -> list[str]:
    """The columns that --label names. Some may be of a row's identity, as AnnData's obs are."""
    options = source.read_options
    if not options.label:
        return []
    known = source.all_names if source.carries_columns else source.identity_names
    names = matching(options.label, known, "label", f"{source.label}, among what can label a row,")
    excluded = excluded_names(options, known)
    if both := [name for name in names if name in excluded]:
        raise InputError.of(
            '"{name}" is in both {--label}, which stores it, and {--exclude}, which never does. '
            "Take it out of one of them.",
            name=both[0],
        )
    return names


def labels_of(source: Source, chosen: Sequence[int], index: IntArray, named: list[str]) -> Labels:
    """Of the rows at `index`, which rises. The columns that are `named` come first."""
    options, identity = source.read_options, source.identity(index)
    places = {source.names[at]: at for at in source.others(chosen)}
    places |= {name: source.names.index(name) for name in named if name in source.names}
    names = [name for name in (*named, *identity, *places) if name in identity or name in places]
    excluded = excluded_names(options, source.all_names)
    names = [name for name in dict.fromkeys(names) if name not in excluded]
    cells = {name: identity.get(name) for name in names[:MOST_COLUMNS]}
    if carry := [name for name in cells if name not in identity]:
        pieces = []
        for block in source.blocks((), [places[name] for name in carry]):
            wanted = np.isin(block.index, index)
            pieces.append([decoded(column.filter(wanted)) for column in block.carried])
        cells |= dict(zip(carry, map(pa.concat_arrays, zip(*pieces, strict=True)), strict=True))

    def stored(name: str) -> Column | None:
        column = _column(source, name, cells[name])
        is_coordinate = name in source.coordinates and not is_text(identity[name].type)
        if name in named or is_coordinate:
            return column
        is_private = name in (options.group, *source.index_names) or names_individuals(name)
        return None if is_private else _as_classes(column)

    place = source.place if named else source.position
    return Labels(
        [place(row).removeprefix("at ") for row in index.tolist()],
        list(filter(None, map(stored, cells))),
        max(0, len(named) - MOST_COLUMNS),
        [source.unit_of(column) for column in chosen],
    )


def excluded_names(options: ReadOptions, names: Sequence[str]) -> set[str]:
    known = set(names)
    return {name for word in options.exclude for name in matches(word, known)}


def _as_classes(column: Column) -> Column | None:
    """Without its rare values, if a few common ones hold most of its rows."""
    counts = Counter(text for text in column.texts if text is not None)
    common = {x: n for x, n in counts.items() if n >= _CLASS_ROWS and len(x) <= _CLASS_NAME}
    if not 0 < len(common) <= _MOST_CLASSES or sum(common.values()) < _IN_CLASSES * counts.total():
        return None
    return Column(column.name, [text if text in common else None for text in column.texts], None)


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


def pixels_of(plane: Plane, most: int, sampled: bool) -> tuple[IntArray, Frame]:
    """Each pixel's most central row, or -1, with north up. At most `most` pixels have one."""
    (rows,) = np.nonzero(plane.across >= 0)
    first = np.array([plane.down[rows].min(), plane.across[rows].min()])
    cells = np.column_stack([plane.down[rows], plane.across[rows]]) - first
    if sampled:
        most = max(1, min(most, len(rows) // _ROWS_A_PIXEL))
    step = math.ceil((cells.max() + 1) / _LONGEST_SIDE)
    while True:
        height, width = cells.max(axis=0) // step + 1
        pixel = cells // step @ [width, 1]
        if (filled := np.count_nonzero(np.bincount(pixel))) <= most:
            break
        step = max(step + 1, int(step * math.sqrt(filled / most)))
    central_first = np.argsort(np.abs(cells % step - (step - 1) / 2).sum(axis=1), kind="stable")
    used, leading = np.unique(pixel[central_first], return_index=True)
    pixels = np.full(height * width, -1)
    pixels[used] = rows[central_first[leading]]
    x, y = (
        axis._replace(edge=float(axis.edge + axis.step * start), step=axis.step * step)
        for axis, start in ((plane.x, first[1]), (plane.y, first[0]))
    )
    return upright(pixels.reshape(height, width), x, y, plane.caption, step)


def upright(pixels: IntArray, x: Axis, y: Axis, caption: str, step: int) -> tuple[IntArray, Frame]:
    """Top line first, and left to right. A pixel is one step of each axis, and `step` cells."""
    left, right = sorted([x.edge, x.edge + x.step * pixels.shape[1]])
    bottom, top = sorted([y.edge, y.edge + y.step * pixels.shape[0]])
    pixels = pixels[:: -1 if y.step > 0 else 1, :: 1 if x.step > 0 else -1]
    if y.downwards:
        pixels, bottom, top = pixels[::-1], top, bottom
    return pixels, Frame(left, right, bottom, top, x.label, y.label, caption, step)
