"""Dates as people write them. Only their order is ever needed."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dimscan.numerics.arrays import FloatArray, IntArray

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


def readings(labels: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Each way to take all the labels as times, as values that sort: 01/02/2024 has two."""
    if not isinstance(labels[0], str):
        yield labels
        return
    with suppress(ValueError):
        yield np.asarray(pd.to_numeric(labels))
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the day cannot be where it was tried
        guess = pd.tseries.api.guess_datetime_format
        forms = {guess(labels[0], dayfirst=first) for first in (False, True)} - {None}
    if labels[0][:4].isdigit():  # after a year, the day never comes before the month
        forms = {"ISO8601", *(form for form in forms if form.find("%m") < form.find("%d"))}
    for form in sorted(forms):
        times = pd.to_datetime(labels, format=form, utc=True, errors="coerce")
        if not times.hasnans:
            yield np.asarray(times.asi8)


def time_order(labels: NDArray[Any]) -> IntArray | None:
    """Each row's place among the distinct times, or None if these are no dates.

    A row without one takes that of the row before. Where the day or the month could come first,
    the reading is the one that spans less time, and then the one that the rows follow.
    """
    if 2 * pd.isna(labels).sum() > len(labels):
        return None
    codes, distinct = pd.factorize(pd.Series(labels).ffill().bfill().to_numpy())
    found = [*readings(distinct)] or [*_loose_readings(distinct)]
    orders: list[IntArray] = [np.unique(each, return_inverse=True)[1][codes] for each in found]
    if len(orders) < 2:
        return next(iter(orders), None)
    costs = [(np.ptp(t), np.abs(np.diff(o)).sum()) for t, o in zip(found, orders, strict=True)]
    return orders[costs.index(min(costs))]


def _loose_readings(labels: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Of months' names, or of dates whose form pandas cannot guess, such as 31/01/24."""
    months = pd.to_datetime([label[:3] for label in labels], format="%b", errors="coerce")
    if not months.hasnans:
        yield np.asarray(months.asi8)
        return
    for first in (False, True):
        with warnings.catch_warnings(action="ignore"):  # of a time zone's name
            times = pd.to_datetime(
                labels, format="mixed", dayfirst=first, utc=True, errors="coerce"
            )
        if not times.hasnans:
            yield np.asarray(times.asi8)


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
