"""Computed rows on their way out, beside the source that they came from."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dimscan.data.names import listed
from dimscan.data.source import Block, Source

CODE_NAME = re.compile(r"([zn])([1-9]\d*)")
ERROR = "reconstruction_error"


@dataclass(frozen=True)
class Output:
    """Codes if it has an `origin`, and otherwise rebuilt features."""

    source: Source
    names: Sequence[str]
    blocks: Iterable[Block]  # may be a stream, so it is gone through once
    carry: Sequence[int]  # the source's columns that the blocks carry
    warn: Callable[[str], None]
    origin: str | None = None
    precise: bool = False  # whether float32 would round away too much of a column's variation
    layout: str | None = None  # of the NetCDF that the model was fitted on

    @property
    def dtype(self) -> type[np.floating]:
        """For the formats of large grids."""
        return np.float64 if self.precise else np.float32

    def leading_names(self) -> list[str]:
        """Of a table's columns before the values, kept apart from those and from each other."""
        names = [*self.source.identity(np.arange(0)), *(self.source.names[i] for i in self.carry)]
        taken, used, renamed = set(self.names), {*self.names, *names}, []
        for place, name in enumerate(names):
            # Any column named like a code would be taken for one by `decode`.
            if name in taken or (self.origin and CODE_NAME.fullmatch(name.strip())):
                renamed.append(name)
                names[place] += "_input"
                while names[place] in used:
                    names[place] += "_"
                used.add(names[place])
            taken.add(names[place])
        if renamed:
            self.warn(f"To keep the names apart, _input was added to: {listed(renamed)}.")
        return names
