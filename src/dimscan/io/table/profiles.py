"""Whether a table's column holds measurements, judged by its name and its cells."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dimscan.io.arrow import is_numeric_type, is_text
from dimscan.io.source import EMPTY
from dimscan.io.table.numbers import Kind
from dimscan.util.arrays import FloatArray

_INDEX_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__")  # as pandas calls what has no name
_ID_NAME = re.compile(
    r"(?i:id|index|fid|objectid|.*[ _.-]id|(sample|record|row|case|subject|patient|specimen|plot|"
    r"site|station|serial)[ _.-]?(number|num|no|nr|#)\.?)|.*[a-z]I[Dd]"
)
# A date is often a number: a spreadsheet's count of days, or 20240131. A flowering date is neither.
_DATE_NAME = re.compile(r"(?i)date|date_?time|timestamp")
_DATED_NAME = re.compile(r"(?i)day|(.*[ _.-])?date([ _.-].*)?")
_DATE_NUMBERS = ((20_000, 80_000), (18_000_101, 22_001_231))
_EVIDENCE = 16, 1000  # filled cells that settle a column as numbers, and as anything else


class ColumnProfile:
    """What a column has held so far."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(Kind), np.int64)
        self.counting = True  # 0, 1, 2, … or 1, 2, 3, …
        self.dated = True  # as far as the size of its numbers tells
        self.other: str | None = None  # a type that is neither numbers nor text
        self._next: float | None = None

    def add(self, kinds: NDArray[Any], values: FloatArray, kind: pa.DataType) -> None:
        self.counts += np.bincount(kinds, minlength=len(Kind))
        start = self._next if self._next is not None else float(values[0] == 1)
        self.counting = self.counting and np.array_equal(values, start + np.arange(len(values)))
        self._next = start + len(values)
        filled = values[kinds != Kind.MISSING]
        self.dated &= any(((filled > low) & (filled < high)).all() for low, high in _DATE_NUMBERS)
        if pa.types.is_dictionary(kind):
            self.other = "category"
        elif not is_text(kind) and not is_numeric_type(kind):
            self.other = "not numbers"

    def filled(self) -> int:
        return int(self.counts.sum() - self.counts[Kind.MISSING])

    def numbers(self) -> int:
        return int(self.counts[Kind.WHOLE] + self.counts[Kind.NUMBER])

    def is_numeric(self) -> bool:
        return 2 * self.numbers() >= self.filled()

    def reason(self, name: str, is_index: bool) -> str | None:
        """Why a column of this name is no measurement, or None if it is one."""
        counts = self.counts
        fractions = counts[Kind.NUMBER] > 0 and not counts[Kind.WORD]
        if not self.filled():
            return EMPTY
        if is_index or _INDEX_NAME.fullmatch(name):
            return "identifier"
        if _ID_NAME.fullmatch(name) and not fractions:
            return "identifier"
        if self.is_numeric():
            if _DATE_NAME.fullmatch(name) or (self.dated and _DATED_NAME.fullmatch(name)):
                return "date"
            return "row number" if self.counting and self.filled() > 2 else None
        if 2 * counts[Kind.DATE] > self.filled():
            return "date"
        if counts[Kind.TRUTH] == self.filled():
            return "true or false"
        return self.other or ("mostly text" if self.numbers() else "text")

    def settled(self) -> bool:
        return not self.counting and self.filled() >= _EVIDENCE[not self.is_numeric()]
