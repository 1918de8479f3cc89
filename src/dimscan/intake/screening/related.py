"""Rows that are related by a date, by a label, or by their order in the file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dimscan.intake.dataset import Dataset
from dimscan.intake.screening.copies import RESOLUTION, between, distinct_points, probes_among
from dimscan.intake.screening.outliers import Deviations
from dimscan.intake.splits import FEWEST_UNITS, in_time, time_blocks
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.io.table.cells import time_order
from dimscan.messages import Message, column_option
from dimscan.numerics.arrays import FloatArray, IntArray, squares
from dimscan.wording import listed_in_quotes

# What the rows nearby in the file may give away, as a share of the variance, where a stretch is one
# in 40 rows. A smooth curve's grows as the stretch squared, and a random series' at most in step.
# A small share still matters if the rows nearby are very much the nearest.
_STRETCHES, _SMOOTH_POWER = 40, 1.5
_SMOOTH_TURN = 0.15  # the squared angle from one step to the next, on a grid or a sampled curve
_OF_ANY, _OF_ROUGH, _OF_ROUGH_AND_NEAR = 0.2, 0.015, 0.001
_FEWEST_IN_SERIES, _TRAINED = 50, 0.7

_ALIKE = 0.1  # of the variance, if that is shared within groups
# Any other label must have more values than classes do, and explain more.
_OF_OTHER_LABELS = 20, 0.3
_COLUMNS = 32  # of the points, which are enough to judge by
_MOST_LABELS = 6  # besides the parts of a date
_ORDER = (DATE, IDENTIFIER, "category", "text")
_AT_RANDOM = Message("{--split:rows} would draw them at random.")


def is_series(dataset: Dataset, points: FloatArray, deviations: Deviations) -> bool:
    """Whether test rows would be much farther from the training rows, were a stretch held out."""
    if dataset.copies is None:
        points, rows, _ = distinct_points(dataset, points)
    else:  # one row of each set
        points = points[rows := np.sort(np.unique(dataset.copies, return_index=True)[1])]
    if len(rows) < _FEWEST_IN_SERIES:
        return False
    trains = np.random.default_rng(0).permutation(len(rows)) < _TRAINED * len(rows)
    probes = probes_among(np.flatnonzero(~trains), len(rows))
    places, blocks = np.flatnonzero(trains), time_blocks(len(points))
    stretch = len(points) // blocks
    squared = between(points[probes], points[places])  # what matters here is far above rounding
    lags = np.abs(places[squared.argmin(axis=1)] - probes)

    def beyond(width: int) -> float:
        """The median distance to the nearest row. Those within this width are then gone."""
        bands = np.searchsorted(places, probes[:, None] + [-width, width + 1]).tolist()
        for row, (first, last) in zip(squared, bands, strict=True):
            row[first:last] = np.inf
        return max(float(np.median(squared.min(axis=1))), RESOLUTION * points.shape[1])

    variance = squared.mean() / 2
    near, short, long, longer = map(beyond, (0, stretch // 4, stretch, 3 * stretch))
    middle = np.clip(probes, 1, len(points) - 2)
    jagged = _is_jagged(deviations, [dataset.values[rows[middle + step]] for step in (-1, 0, 1)])
    # In rows that were merely sorted by a column, the nearest is seldom among the next few.
    slow = longer - near < 12**_SMOOTH_POWER * (short - near)
    rough = jagged and slow and np.median(lags) <= stretch / 4
    gain = (long - near) / variance * (blocks / _STRETCHES) ** (1 if rough else 2)
    least = _OF_ANY if not rough else _OF_ROUGH_AND_NEAR if long > 10 * near else _OF_ROUGH
    return bool(long > 2 * near and gain > least)


def _is_jagged(deviations: Deviations, successive: list[FloatArray]) -> bool:
    """Only in the cells that all three rows have, or holes would make a smooth curve so."""
    known = np.isfinite(sum(map(deviations.transforms.apply, successive)))
    before, after = np.diff([*map(deviations.scaled, successive)], axis=0) * known
    return bool(np.median(squares(after - before)) > _SMOOTH_TURN * np.median(squares(before)))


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
    given = dataset.given_columns.names if dataset.given_columns else ()
    for name, kind in dataset.label_kinds.items():
        if kind in (DATE, CALENDAR) or name in given:
            continue
        groups = groups_of(dataset.labels[name])
        fewest, alike = (FEWEST_UNITS, _ALIKE) if kind == IDENTIFIER else _OF_OTHER_LABELS
        values = pd.Series(dataset.labels[name]).nunique()
        enough = values >= fewest and np.bincount(groups).max() < len(groups) / 4
        if enough and (shared := shared_variance(points, groups)) > alike:
            said = f'Rows that share "{name}" are alike, so they stay on one side of the split'
            warning = Message.of(said, ", as with ", column_option("group", name), ". ", _AT_RANDOM)
            yield replace(dataset, groups=groups).with_warnings(warning), shared
