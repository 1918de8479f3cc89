"""Dates as people write them. Only their order is ever needed."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{{4}}-\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
)
DATE_PATTERN = rf"^{_DAY}([t ]\d\d?:\d\d.*)?$"  # for lower-case text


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


def is_series(labels: NDArray[Any]) -> bool:
    """Whether these are times that only rise, or only fall."""
    if pd.isna(labels).any():
        return False
    return any((t[1:] > t[:-1]).all() or (t[1:] < t[:-1]).all() for t in readings(labels))
