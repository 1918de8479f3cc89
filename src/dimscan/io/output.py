"""Computed rows on their way out, beside the source that they came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.io.levels import Label, Levels
from dimscan.io.source import ORIGIN, Block, Source
from dimscan.numerics.arrays import FloatArray
from dimscan.wording import listed

CODE_NAME = re.compile(r"([znw]|pc)([1-9]\d*)")
ERROR, NOVELTY, MOST_NOVEL = "reconstruction_error", "novelty", "most_novel"

TOTAL_COUNT = "total_count"
# Their names in the obs of an AnnData.
IN_OBS = {name: f"dimscan_{name}" for name in (TOTAL_COUNT, ERROR, NOVELTY, MOST_NOVEL)}


class InPlace(NamedTuple):
    """Where in its source each of an output's columns belongs, and the type that it has there."""

    columns: Sequence[int]
    types: Sequence[Any]


@dataclass(frozen=True)
class Output:
    """Codes if it has an `origin`, and otherwise rebuilt features or predictions."""

    source: Source
    names: Sequence[str]
    blocks: Iterable[Block]  # may be a stream, so it is gone through once
    carry: Sequence[int]  # the source's columns that the blocks carry
    warn: Callable[[str], None]
    origin: str | None = None
    precise: bool = False  # whether float32 would round away too much of a column's variation
    layout: str | None = None  # of the NetCDF that the model was fitted on
    predicts: bool = False
    # If there are any, the first value is a position among them.
    classes: Sequence[Label] = ()
    blamed: Sequence[str] = ()  # likewise for the last value, which is then `most_novel`
    categories: Mapping[int, Levels] = field(default_factory=dict)  # and for these places
    in_place: InPlace | None = None  # if it is the source itself, with some cells changed
    file_name: str = ""  # that it will have, while a writer fills a temporary file

    @property
    def tags(self) -> dict[str, str]:
        """For a format's metadata: the model that made these codes."""
        return {ORIGIN: self.origin} if self.origin else {}

    @property
    def dtype(self) -> type[np.floating]:
        """For the formats of large grids."""
        return np.float64 if self.precise else np.float32

    @property
    def levels(self) -> dict[int, Levels]:
        """By position, the columns whose values are positions among some labels."""
        novel = {len(self.names) - 1: Levels(self.blamed)} if self.blamed else {}
        return {**({0: Levels(self.classes)} if self.classes else {}), **self.categories, **novel}

    def stacked(self, dtype: Any = None) -> FloatArray:
        """The values of all its blocks."""
        return np.vstack([block.values for block in self.blocks], dtype=dtype)

    def columns(self, values: FloatArray) -> list[pa.Array]:
        """A block's values for a table: with null where they are missing, and levels by name."""
        columns = [pa.array(column, from_pandas=True) for column in values.T.copy()]
        for place, kind in enumerate(self.in_place.types if self.in_place else ()):
            if kind == np.float32:
                columns[place] = columns[place].cast(pa.float32())
        for place, levels in self.levels.items():
            columns[place] = levels.cells(columns[place].cast(pa.int64()))
        return columns

    def tables(self) -> Iterator[pa.Table]:
        """What identifies each row, and then its values; or if in place, as the file has them."""
        return self.source.as_stored(self._tables()) if self.in_place else self._tables()

    def _tables(self) -> Iterator[pa.Table]:
        leading = self.leading_names()
        metadata = self.tags | self.source.table_metadata(leading)
        for block in self.blocks:
            identity = self.source.identity(block.index).values()
            columns = [*identity, *block.carried, *self.columns(block.values)]
            table = pa.table(columns, names=[*leading, *self.names], metadata=metadata)
            if self.in_place:
                places = [*[-1] * len(identity), *self.carry, *self.in_place.columns]
                table = table.select(np.argsort(places, kind="stable").tolist())
            yield table

    def with_truths(self) -> "Output":
        """For a format that has types: a text table's words true and false become booleans."""
        source = self.source
        if self.in_place and source.has_types:
            return self
        places = [place for place, at in enumerate(self.carry) if source.holds_truths(at)]

        def typed(block: Block) -> Block:
            carried = list(block.carried)
            for place in places:
                words = pc.utf8_lower(pc.utf8_trim_whitespace(carried[place]))
                carried[place] = pc.index_in(words, text_array(["false", "true"])).cast(pa.bool_())
            return replace(block, carried=carried)

        return replace(
            self,
            blocks=map(typed, self.blocks) if places else self.blocks,
            classes=Levels(self.classes).as_truths().labels,
            categories={place: each.as_truths() for place, each in self.categories.items()},
        )

    def numbered(self, categories_only: bool = False) -> "Output":
        """For a grid, which holds no text: each label as its number, or else counted from 1."""
        numbers = {}
        for place, levels in (self.categories if categories_only else self.levels).items():
            is_blame = self.blamed and place == len(self.names) - 1
            if (own := None if is_blame else levels.numbers()) is None and not is_blame:
                key = [f"{number} is {label}" for number, label in enumerate(levels.labels, 1)]
                self.warn(
                    f"A grid holds no text, so in {self.names[place]} {listed(key, len(key))}."
                )
            numbers[place] = np.arange(1.0, len(levels.labels) + 1) if own is None else own

        def renumbered(block: Block) -> Block:
            values = block.values.copy()
            for place, own in numbers.items():
                known = ~np.isnan(values[:, place])
                values[known, place] = own[values[known, place].astype(np.intp)]
            return replace(block, values=values)

        precise = self.precise or any((n != n.astype(np.float32)).any() for n in numbers.values())
        blocks = map(renumbered, self.blocks) if numbers else self.blocks
        classes = self.classes if categories_only else ()
        return replace(self, blocks=blocks, classes=classes, categories={}, precise=precise)

    def leading_names(self) -> list[str]:
        """Of a table's columns before the values, kept apart from those and from each other."""
        names = [*self.source.identity(np.arange(0)), *(self.source.names[i] for i in self.carry)]
        taken, used, renamed = set(self.names), {*self.names, *names}, []
        for place, name in enumerate(names):
            if name in taken or self._looks_like_a_code(name):
                renamed.append(name)
                names[place] += "_input"
                while names[place] in used:
                    names[place] += "_"
                used.add(names[place])
            taken.add(names[place])
        if renamed:
            self.warn(f"To keep the names apart, _input was added to: {listed(renamed)}.")
        return names

    def _looks_like_a_code(self, name: str) -> bool:
        """To `decode`, which looks for z1 or n1 first, and only then for the other kinds."""
        own, other = CODE_NAME.fullmatch(self.names[0]), CODE_NAME.fullmatch(name.strip())
        return bool(self.origin and other and (other[1] in "zn" or not own or own[1] not in "zn"))


def unwritable(cause: str, instead: str) -> InputError:
    """The refusal of an output, with what to ask for `instead`."""
    return InputError.of("{cause}. Give {--output} {instead}.", cause=cause, instead=instead)
