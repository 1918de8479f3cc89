"""Columns that are no features, but show which rows are related: dates and identifiers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import FEWEST_UNITS, in_time
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.io.table.dates import time_order
from dimscan.messages import Message, column_option
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.wording import listed_in_quotes

_ALIKE = 0.1  # of the variance, if that is shared within groups
# Any other label must have more values than classes do, and explain more.
_FEWEST_OF_LABEL, _ALIKE_OF_LABEL = 20, 0.3
_COLUMNS = 32  # of the points, which are enough to judge by
_MOST_LABELS = 6  # besides the parts of a date
_ORDER = (DATE, IDENTIFIER, "category", "text")
_AT_RANDOM = Message("{--split:rows} would draw them at random.")


def telling(kinds: Mapping[str, str]) -> dict[str, str]:
    """Of columns that are no measurements, the few that are worth reading."""
    useful = [name for kind in _ORDER for name in kinds if kinds[name] == kind][:_MOST_LABELS]
    return {name: kind for name, kind in kinds.items() if kind == CALENDAR or name in useful}


def groups_of(labels: np.ndarray) -> IntArray:
    """Numbered from 0. A row with no label is a group of its own."""
    codes = pd.factorize(labels)[0]
    return np.asarray(pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0])


def shared_variance(points: FloatArray, groups: IntArray) -> float:
    """The intraclass correlation of the rows that have company; 0 if chance explains it."""
    company = np.bincount(groups)[groups] > 1
    if company.mean() < 0.1:
        return 0.0
    groups = pd.factorize(groups[company])[0]
    sizes, rows = np.bincount(groups), len(groups)
    within = total = 0.0
    for column in points.T[:: 1 + points.shape[1] // (_COLUMNS + 1)]:
        centred = column[company] - column[company].mean(dtype=np.float64)
        total += centred @ centred
        within += centred @ centred - (np.bincount(groups, centred) ** 2 / sizes).sum()
    share = 1 - (within / (rows - len(sizes))) / (total / (rows - 1)) if total else 0.0
    chance = np.sqrt(2 * (len(sizes) - 1) / ((rows - 1) * (rows - len(sizes))))  # for one column
    return float(share) if share > max(_ALIKE, 2 * chance) else 0.0


def related_splits(dataset: Dataset, points: FloatArray) -> list[Dataset]:
    """By each date or label whose rows are alike. The one that explains most comes first."""
    found = [*_by_time(dataset, points), *_by_label(dataset, points)]
    return [related for related, _ in sorted(found, key=lambda each: -each[1])]


def as_series(dataset: Dataset, times: IntArray, why: str) -> Dataset:
    warning = f"{why}, so they are split as a time series. " + _AT_RANDOM
    return replace(dataset, times=times).with_warnings(warning)


def _by_time(dataset: Dataset, points: FloatArray) -> Iterator[tuple[Dataset, float]]:
    """Each with the variance that its related rows share."""
    for names, order in _time_orders(dataset):
        if order.max() + 1 < FEWEST_UNITS or np.bincount(order).max() > len(order) / 2:
            continue
        steps, shown = np.diff(order), listed_in_quotes(names)
        series = bool((steps > 0).all() or (steps < 0).all())
        how = f"in order of {shown}" if series else f"dated by {shown}"
        dated = as_series(dataset, dataset.places() if series else order, f"The rows are {how}")
        shared = (shared_variance(points, units) for units in (order, in_time(order).of_row))
        yield dated, np.inf if series else max(shared)


def _time_orders(dataset: Dataset) -> Iterator[tuple[list[str], IntArray]]:
    labels, kinds = dataset.labels, dataset.label_kinds
    for name in (name for name in labels if kinds[name] == DATE):
        if (order := time_order(labels[name])) is not None:
            yield [name], order
    parts = {name: time_order(labels[name]) for name in labels if kinds[name] == CALENDAR}
    order = np.zeros(len(dataset.values), np.intp)
    for part in (part for part in parts.values() if part is not None):
        order = pd.factorize(order * (part.max() + 1) + part, sort=True)[0]
    yield list(parts), order


def _by_label(dataset: Dataset, points: FloatArray) -> Iterator[tuple[Dataset, float]]:
    for name, kind in dataset.label_kinds.items():
        if kind in (DATE, CALENDAR):
            continue
        groups = groups_of(dataset.labels[name])
        fewest, alike = (
            (FEWEST_UNITS, _ALIKE) if kind == IDENTIFIER else (_FEWEST_OF_LABEL, _ALIKE_OF_LABEL)
        )
        values = pd.Series(dataset.labels[name]).nunique()
        enough = values >= fewest and np.bincount(groups).max() < len(groups) / 4
        if enough and (shared := shared_variance(points, groups)) > alike:
            said = f'Rows that share "{name}" are alike, so they stay on one side of the split'
            warning = Message.of(said, ", as with ", column_option("group", name), ". ", _AT_RANDOM)
            yield replace(dataset, groups=groups).with_warnings(warning), shared
