"""Cells of text to numbers, whichever marks they use for decimals and for thousands."""

from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.io.table.dates import DATE_PATTERN
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import ReadOptions

MISSING = ["", ".", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"]
# Only a program writes these. The other words may be labels: NA is North America, and Na sodium.
NEVER_LABELS = {"", "nan", "NaN", "-nan", "#N/A", "<NA>"}

_SPACERS = "'’ \u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[+-]?(((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[+-]?\d+)?|inf|infinity)$"
    for mark, other in _OTHER_MARK.items()
}
_EITHER = "|".join(_NUMBER.values())
TWO_READINGS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234
_WHOLE = r"^[+-]?\d+(\.0*)?$"
# Meant as numbers, though they cannot be read as such: 12%, <0.5, (3.2), 4.1-, $7, 1,23,456.
_NUMBER_LIKE = (
    rf"^[<>≤≥~($€£+-]* ?\p{{Nd}}+([,{_SPACERS}]\p{{Nd}}+)*([.．]\p{{Nd}}*)?(,\d+)? ?[%)€-]?$"
)
_TRUTH = pa.array(["false", "true"], pa.large_string())


class Kind(IntEnum):
    """What a cell holds."""

    MISSING = 0
    WHOLE = 1
    NUMBER = 2
    DATE = 3
    TRUTH = 4
    WORD = 5


def is_number(kinds: NDArray[Any]) -> BoolArray:
    return np.asarray((kinds == Kind.WHOLE) | (kinds == Kind.NUMBER))


class NumberParser:
    """Reads one file's numbers. Its decimal mark is settled by the first cells that show it."""

    def __init__(
        self, source: str, read_options: ReadOptions, delimiter: str | None = None
    ) -> None:
        self._source, self.delimiter, self.mark = source, delimiter, read_options.decimal
        self._missing = text_array(
            [*MISSING, *(word.strip().lower() for word in read_options.missing_marks)]
        )

    def kinds(self, cells: pa.Array) -> NDArray[np.int8]:
        text = self._tidy(cells)
        kinds = np.where(np.asarray(text.is_null()), Kind.MISSING, Kind.WORD).astype(np.int8)
        tests = [
            (Kind.WHOLE, _WHOLE),
            (Kind.NUMBER, _EITHER),
            (Kind.DATE, DATE_PATTERN),
            (Kind.NUMBER, _NUMBER_LIKE),
            (Kind.TRUTH, "^(true|false)$"),
        ]
        for kind, pattern in tests:
            (open_,) = np.nonzero(kinds == Kind.WORD)
            kinds[open_[_matches(text.take(open_), pattern)]] = kind
        return kinds

    def parse(self, cells: pa.Array, names: Sequence[str]) -> tuple[FloatArray, BoolArray]:
        """The numbers, and which cells are neither those nor missing. Columns lie end to end."""
        if self.mark == ".":
            with suppress(pa.ArrowInvalid):  # most files need only this, which is ten times as fast
                plain = pc.if_else(pc.is_in(cells, self._missing), None, cells)
                return np.array(plain.cast(pa.float64())), np.zeros(len(cells), bool)
        text = self._tidy(cells)
        if len(pc.unique(truth := pc.index_in(text, _TRUTH)).drop_null()):
            text = pc.coalesce(truth.cast(pa.large_string()), text)
        self.mark = self.mark or self._evident_mark(text, names)
        mark = self.mark or "."
        numeric = _matches(text, _NUMBER[mark])
        digits = pc.if_else(numeric, text, None)
        digits = pc.replace_substring_regex(digits, f"[{_OTHER_MARK[mark]}{_SPACERS}]", "")
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        return np.array(numbers), ~numeric & np.asarray(text.is_valid())

    def holes(self, cells: pa.Array) -> list[str]:
        """Those that are missing, in lower case."""
        text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null("")))
        return list(text.filter(pc.is_in(text, self._missing)).to_pylist())

    def readable(self, cells: pa.Array) -> BoolArray:
        """Which are numbers under one decimal mark or the other."""
        return _matches(self._tidy(cells), _EITHER)

    def plain_numbers(self, cells: pa.Array) -> FloatArray:
        """The cells that are plain numbers, with either mark for decimals, and NaN for the rest."""
        text = pc.replace_substring(self._tidy(cells), ",", ".")
        plain = _matches(text, r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$")
        return np.array(pc.if_else(plain, text, None).cast(pa.float64()))

    def _tidy(self, cells: pa.Array) -> pa.Array:
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "−", "-")
        return pc.if_else(pc.is_in(text, self._missing), None, text)

    def _evident_mark(self, text: pa.Array, names: Sequence[str]) -> str | None:
        point, comma = (_matches(text, _NUMBER[mark]) for mark in ".,")
        if (point != comma).any():
            return "." if (point & ~comma).sum() >= (comma & ~point).sum() else ","
        if not (doubtful := _matches(text, TWO_READINGS)).any():
            return None
        if not _matches(text.filter(doubtful), ",").any() and self.delimiter != ";":
            # Three decimals throughout a column is a number format. Beside 980, 1.234 is not.
            by_column = np.stack([doubtful, point & ~doubtful]).reshape(2, len(names), -1)
            mixed = by_column.any(axis=2).all(axis=0)
            if self.delimiter in (",", " ") or not mixed.any():
                return "."
        first = int(doubtful.argmax())
        cell, name = text[first].as_py(), names[first * len(names) // len(text)]
        if_point, if_comma = cell.replace(",", ""), cell.replace(".", "").replace(",", ".")
        raise InputError(
            f'{self._source}, column "{name}": "{cell}" has two readings. ',
            Message("Pass {--decimal:point} if it is {number}, ", number=if_point),
            Message("or {--decimal:comma} if it is {number}.", number=if_comma),
        )


def _matches(text: pa.Array, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))
