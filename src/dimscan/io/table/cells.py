"""Cells of text as dates, and as numbers with any marks for decimals and for thousands."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dimscan.errors import InputError
from dimscan.io.arrow import text_array
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.read_options import ReadOptions

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{{4}}-\d\d"
    rf"|\d\d?[ -]?{_MONTH}[ -]?\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
)
DATE_PATTERN = rf"^{_DAY}([t ]\d\d?:\d\d.*)?$"  # for lower-case text

_COMPACT = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CALENDAR = {
    "year": ("year|yr|yyyy|yy", 0, 2300),
    "month": ("month|mon|mo|mm", 1, 12),
    "week": ("week|wk", 0, 53),
    "day of year": ("doy|[jy]day|day.?of.?year|julian.?day", 0, 366),
    "day": ("day|dy|dd", 1, 366),
    "hour": ("hour|hr|hh", 0, 2400),
    "minute": ("minute|mn", 0, 59),
    "second": ("second|ss", 0, 60),
}
_DATING_PAIRS = (
    *(("year", fine) for fine in ("month", "week", "day of year", "day")),
    *(("month", "day"), ("day", "hour"), ("day of year", "hour")),
)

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


def readings(labels: NDArray[Any]) -> list[NDArray[Any]]:
    """Each way to take all the labels as times, as values that sort: 01/02/2024 has two."""
    if not isinstance(labels[0], str):
        return [labels]
    with suppress(ValueError):
        return [np.asarray(pd.to_numeric(labels))]
    with warnings.catch_warnings(action="ignore"):  # that the day cannot be where it was tried
        guess = pd.tseries.api.guess_datetime_format
        forms = {guess(labels[0], dayfirst=first) for first in (False, True)} - {None}
    if labels[0][:4].isdigit():  # after a year, the day never comes before the month
        forms = {"ISO8601", *(form for form in forms if form.find("%m") < form.find("%d"))}
    return [times for form in sorted(forms) for times in _times(labels, form)]


def time_order(labels: NDArray[Any]) -> IntArray | None:
    """Each row's place among the distinct times, or None if these are no dates.

    A row without one takes that of the row before. Where the day or the month could come first,
    the reading is the one that spans less time, and then the one that the rows follow.
    """
    if 2 * pd.isna(labels).sum() > len(labels):
        return None
    codes, distinct = pd.factorize(pd.Series(labels).ffill().bfill().to_numpy())
    found = readings(distinct) or _loose_readings(distinct)
    orders: list[IntArray] = [np.unique(each, return_inverse=True)[1][codes] for each in found]
    if len(orders) < 2:
        return next(iter(orders), None)
    costs = [(np.ptp(t), np.abs(np.diff(o)).sum()) for t, o in zip(found, orders, strict=True)]
    return orders[costs.index(min(costs))]


def _loose_readings(labels: NDArray[Any]) -> list[NDArray[Any]]:
    """Of months' names, or of dates whose form pandas cannot guess, such as 31/01/24."""
    if months := _times([label[:3] for label in labels], "%b"):
        return months
    with warnings.catch_warnings(action="ignore"):  # of a time zone's name
        return _times(labels, "mixed") + _times(labels, "mixed", dayfirst=True)


def _times(labels: Any, form: str, dayfirst: bool = False) -> list[NDArray[Any]]:
    """The one reading in this form, or none if some label is not in it."""
    times = pd.to_datetime(labels, format=form, dayfirst=dayfirst, utc=True, errors="coerce")
    return [] if times.hasnans else [np.asarray(times.asi8)]


def are_compact_dates(levels: FloatArray) -> bool:
    """Whether these distinct whole numbers, rising, are all like 20240131."""
    digits = len(f"{levels[0]:.0f}")
    first, last = levels[[0, -1]] // 10 ** (digits - 4)
    form = _COMPACT.get(digits)
    # The fewer their digits, the more easily other numbers pass.
    if not (form and first >= 1800 and last <= 2200 and len(levels) >= (3 if digits > 7 else 12)):
        return False
    texts = levels[:: 1 + len(levels) // 200].astype(np.int64).astype(str)
    times = pd.to_datetime(texts, format=form, errors="coerce")
    return not times.hasnans and bool((times.strftime(form) == texts).all())


def calendar_part(name: str, values: FloatArray) -> str | None:
    """Such as "month", if this column of whole numbers is named and bounded like one."""
    for part, (pattern, least, most) in _CALENDAR.items():
        if re.fullmatch(pattern, name.strip().lower()):
            return part if values.min() >= least and values.max() <= most else None
    return None


def calendar_columns(parts: Mapping[str, str | None]) -> list[str]:
    """From each column's `calendar_part`, those that make a date together, the year first."""
    named = {part: name for name, part in parts.items()}
    whole = any({coarse, fine} <= set(named) for coarse, fine in _DATING_PAIRS)
    return [named[part] for part in _CALENDAR if part in named] if whole else []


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

    def __init__(self, source: str, read_options: ReadOptions, delimiter: str = "") -> None:
        self._source, self.delimiter, self.mark = source, delimiter, read_options.decimal
        marks = [word.strip().lower() for word in read_options.missing_marks]
        self._missing = text_array([*MISSING, *marks])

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
