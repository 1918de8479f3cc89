"""Rows on their way through a trained model: all of them, in order, with what identifies them."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from dimscan.arrays import FloatArray
from dimscan.data.grid import Cells
from dimscan.errors import InputError

ORIGIN = "dimscan_model"  # the GeoTIFF tag or frame attribute that ties codes to their decoder

# Given a source's column names and its own name, the positions to read, in the order wanted.
Choose = Callable[[Sequence[str], str], list[int]]


@dataclass(frozen=True)
class Records:
    """Unlike a `Dataset`, these keep their incomplete rows."""

    values: FloatArray  # (rows, columns), NaN where missing
    names: tuple[str, ...]
    source: str
    carried: pd.DataFrame | None = None  # a table's other columns, and a frame's index
    cells: Cells | None = None
    origin: str | None = None
    dropped_rows: int = 0  # cells that only some layers have
    warnings: tuple[str, ...] = ()


class Numbered(list[str]):
    """x1, x2, …: what the columns of an array are called, having no names of their own."""

    @classmethod
    def of(cls, count: int) -> "Numbered":
        return cls(f"x{number}" for number in range(1, count + 1))


@dataclass(frozen=True)
class Features:
    """Chooses a model's features: by name, whatever their order and case, or else by position."""

    names: tuple[str, ...]
    left_out: int = 0  # the other columns that the model's own input had

    def __call__(self, found: Sequence[str], source: str) -> list[int]:
        if isinstance(found, Numbered):
            if len(found) == len(self.names):
                return list(range(len(found)))
            if len(found) != len(self.names) + self.left_out or set(self.names) - set(found):
                raise InputError(
                    f"{source} has {len(found):,} column(s), and the model has {len(self.names):,} "
                    f"features. An array has no names, so give just those, in order: "
                    f"{listed(self.names)}."
                )
        exact, loose = defaultdict(list), defaultdict(list)
        own = set(self.names)
        for index, name in enumerate(found):
            exact[name].append(index)
            if name not in own:  # with features "T" and "t", neither may stand in for the other
                loose[name.casefold()].append(index)
        places = [exact[name] or loose[name.casefold()] for name in self.names]
        if missing := [name for name, at in zip(self.names, places, strict=True) if not at]:
            near = difflib.get_close_matches(missing[0], [n for n in found if n not in own], 1)
            fix = f'Add or rename: is "{near[0]}" meant?' if near else "Add or rename them."
            raise InputError(f"{source} lacks features of the model: {listed(missing)}. {fix}")
        taken: set[int] = set()
        for name, at in zip(self.names, places, strict=True):
            if len(at) > 1 or at[0] in taken:
                raise InputError(
                    f'{source}: it is not clear which column is "{name}". Give that one this very '
                    "name, and the others their own."
                )
            taken.add(at[0])
        return [at[0] for at in places]


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names for a sentence."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{', '.join(names[:most])}{more}"
