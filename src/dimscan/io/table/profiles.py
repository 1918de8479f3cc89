"""Whether a table's column holds measurements, judged by its name and its cells."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dimscan.io.arrow import is_numeric_type, is_text
from dimscan.io.source import (
    CATEGORY,
    DATE,
    EMPTY,
    IDENTIFIER,
    MOSTLY_TEXT,
    ROW_NUMBER,
    TEXT,
    TRUTH,
)
from dimscan.io.table.cells import Kind, are_compact_dates, calendar_part
from dimscan.io.table.margins import TALLY, TALLY_NAME
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import FEWEST_ROWS

NOT_NUMBERS = "not numbers"  # nor text
INDEX_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__")  # as pandas calls what has no name
_ID_NAME = re.compile(
    r"(?i:id|index|fid|objectid|.*[ _.-]id|id[ _.-].*|(sample|record|row|case|subject|patient|plot|"
    r"specimen|site|station|serial)[ _.-]?(id|number|num|no|nr|#)\.?)|.*[a-z]I[Dd]"
)
SAMPLE_NAME = re.compile(
    r"(?i)sample|subject|patient|participant|specimen|individual|rep(licate)?|plot|site|station"
)
_PERSONAL_NAME = re.compile(
    r"(?i)((first|last|full|sur|user|patient|person|subject|participant|customer).?)?name|"
    r".*(e.?mail|address|phone|birth).*|notes?|comments?|remarks?"
)
_COUNTER_NAME = re.compile(r"(?i)(no|nr|n°|#|num|number|order|obs|seq)\.?")  # NO is also a gas
# A date is often a number: a spreadsheet's count of days, or seconds since 1970. A flowering date
# is neither.
_DATE_NAME = re.compile(r"(?i)date|date_?time|timestamp")
_DATED_NAME = re.compile(r"(?i)day|(.*[ _.-])?date([ _.-].*)?")
TIMED_NAME = re.compile(r"(?i)(.*[ _.-])?(date|time|timestamp|epoch)([ _.-].*)?")
_SERIALS, _SECONDS, _MILLISECONDS = (20_000, 80_000), (6e8, 4e9), (6e11, 4e12)
_DAYS_APART = (1, 7, 28, 29, 30, 31)
_EVIDENCE = 16, 1000  # filled cells that settle a column as numbers, and as anything else


def names_individuals(name: str) -> bool:
    """Whether a column of this name says who or which a row is, however few values it has."""
    return any(each.fullmatch(name) for each in (_ID_NAME, SAMPLE_NAME, _PERSONAL_NAME))


class LevelCounts(NamedTuple):
    """Of a column of whole numbers. A measurement's values tie by chance; a counter's do not."""

    levels: FloatArray  # distinct, rising
    rows: IntArray  # at each
    rising: bool  # from each row to the next

    @classmethod
    def of(cls, values: FloatArray) -> "LevelCounts":
        return cls(*np.unique(values, return_counts=True), bool((values[1:] > values[:-1]).all()))

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.levels)

    @property
    def distinct(self) -> bool:
        return bool(self.rows.max() == 1)

    @property
    def common_steps(self) -> int:
        """How often the commonest step from one level to the next occurs."""
        return int(np.unique(np.diff(self.levels), return_counts=True)[1].max())

    def within(self, low: float, high: float) -> bool:
        return bool(low < self.levels[0] and self.levels[-1] < high)

    def mostly_apart(self, *steps: int) -> bool:
        """Whether many levels are about equally common, and most are one of these steps apart."""
        if self.count < FEWEST_ROWS or self.rows.var() > 0.3 * self.rows.mean():
            return False
        return bool(np.isin(np.diff(self.levels), steps).mean() >= 0.5)


class ColumnProfile:
    """What a column has held so far."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(Kind), np.int64)
        self.counting = True  # 0, 1, 2, … or 1, 2, 3, …
        self.other: str | None = None  # a type that is neither numbers nor text
        self._first: tuple[FloatArray, pa.Array] | None = None  # whole numbers, and their cells
        self._next: float | None = None

    def add(self, kinds: NDArray[Any], values: FloatArray, cells: pa.Array) -> None:
        filled = values[kinds != Kind.MISSING]
        if not self.filled() and filled.size and np.isfinite(filled).all():
            self._first = filled, cells
        self.counts += np.bincount(kinds, minlength=len(Kind))
        start = self._next if self._next is not None else float(values[0] == 1)
        if self.counting and self._next and not (np.diff(values, prepend=start - 1) > 0).all():
            self._first = None  # it only began like a count
        self.counting = self.counting and np.array_equal(values, start + np.arange(len(values)))
        self._next = start + len(values)
        if pa.types.is_dictionary(cells.type):
            self.other = CATEGORY
        elif not is_text(cells.type) and not is_numeric_type(cells.type):
            self.other = NOT_NUMBERS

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
        is_index |= name == "Unnamed: 0" or name.startswith("__index_level_")
        if is_index or (not fractions and (INDEX_NAME.fullmatch(name) or _ID_NAME.fullmatch(name))):
            return IDENTIFIER
        if TALLY_NAME.fullmatch(name):
            return TALLY
        if self.is_numeric():
            if _DATE_NAME.fullmatch(name):
                return DATE
            if SAMPLE_NAME.fullmatch(name) and not fractions and not self.counting:
                return IDENTIFIER
            return ROW_NUMBER if self.counting and self.filled() > 2 else self._by_numbers(name)
        if self.holds_dates():
            return DATE
        if counts[Kind.TRUTH] == self.filled():
            return TRUTH
        return self.other or (MOSTLY_TEXT if self.numbers() else TEXT)

    def holds_dates(self) -> bool:
        return bool(2 * self.counts[Kind.DATE] > self.filled())

    def calendar_part(self, name: str) -> str | None:
        if not self.is_numeric():
            return "month" if name.lower() == "month" else None
        if self._first is None or self.counts[Kind.NUMBER]:
            return None
        return calendar_part(name, self._first[0])

    def _by_numbers(self, name: str) -> str | None:
        """Only where no measurement is likely to look so. A doubtful column gets a warning."""
        if self._first is None:
            return None
        values, cells = self._first
        if (self.counts[Kind.NUMBER] and values[0] < _SERIALS[0]) or values.max() < 10:
            return None
        found = LevelCounts.of(values)
        timed = found.within(*_SECONDS) or found.within(*_MILLISECONDS)
        if timed and TIMED_NAME.fullmatch(name):
            return DATE
        if found.within(*_SERIALS) and _DATED_NAME.fullmatch(name):
            return DATE
        if self.counts[Kind.NUMBER]:
            return None
        # Sparse draws are distinct too, but seldom a day apart.
        if are_compact_dates(found.levels) or (
            found.within(*_SERIALS) and found.mostly_apart(*_DAYS_APART)
        ):
            return DATE
        consecutive = found.distinct and found.mostly_apart(1)
        if consecutive and 0 <= found.levels[0] <= found.count / 10:
            return ROW_NUMBER
        if _COUNTER_NAME.fullmatch(name) and found.count > 5 and (consecutive or found.rising):
            return ROW_NUMBER
        if is_text(cells.type) and found.count > max(2, len(values) / 10):
            pattern = r"^\s*0\d+\s*$" if found.distinct else r"^\s*0\d{3,}\s*$"  # not 090°
            return IDENTIFIER if pc.match_substring_regex(cells, pattern).true_count else None
        return None

    def settled(self) -> bool:
        return not self.counting and self.filled() >= _EVIDENCE[not self.is_numeric()]
