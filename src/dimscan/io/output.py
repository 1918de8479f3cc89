"""Computed rows on their way out, beside the source that they came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dimscan.io.names import listed
from dimscan.io.source import ORIGIN, Block, Source
from dimscan.util.arrays import FloatArray

CODE_NAME = re.compile(r"([znw]|pc)([1-9]\d*)")
ERROR = "reconstruction_error"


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
    classes: Sequence[str | int | float | bool] = ()
    file_name: str = ""  # that it will have, while a writer fills a temporary file

    @property
    def tags(self) -> dict[str, str]:
        """For a format's metadata: the model that made these codes."""
        return {ORIGIN: self.origin} if self.origin else {}

    @property
    def dtype(self) -> type[np.floating]:
        """For the formats of large grids."""
        return np.float64 if self.precise else np.float32

    def columns(self, values: FloatArray) -> list[pa.Array]:
        """A block's values for a table: with null where they are missing, and classes by name."""
        columns = [pa.array(column, from_pandas=True) for column in values.T.copy()]
        if self.classes:
            columns[0] = pa.array(self.classes).take(columns[0].cast(pa.int64()))
        return columns

    def tables(self) -> Iterator[pa.Table]:
        """One for each block: what identifies each row, and then its values."""
        leading = self.leading_names()
        metadata = self.tags | self.source.table_metadata(leading)
        for block in self.blocks:
            labels = [*self.source.identity(block.index).values(), *block.carried]
            columns = [*labels, *self.columns(block.values)]
            yield pa.table(columns, names=[*leading, *self.names], metadata=metadata)

    def numbered(self) -> "Output":
        """For a grid, which holds no text: each class as its own number, or else counted from 1."""
        if not self.classes:
            return self
        try:
            numbers = np.array([float(label) for label in self.classes])
        except ValueError:
            numbers = np.arange(1.0, len(self.classes) + 1)
            key = [f"{number} is {label}" for number, label in enumerate(self.classes, 1)]
            self.warn(f"A grid holds no text, so in {self.names[0]} {listed(key, len(key))}.")

        def renumbered(block: Block) -> Block:
            values, known = block.values.copy(), ~np.isnan(block.values[:, 0])
            values[known, 0] = numbers[values[known, 0].astype(np.intp)]
            return replace(block, values=values)

        precise = bool((numbers != numbers.astype(np.float32)).any())
        return replace(self, blocks=map(renumbered, self.blocks), classes=(), precise=precise)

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
