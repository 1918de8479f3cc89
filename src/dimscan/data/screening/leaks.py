"""Tests of the split itself: are the test rows new, and are they like the training rows?"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from dimscan.data.categories import ties_by_chance
from dimscan.data.dataset import Caveat, Dataset
from dimscan.data.screening import neighbours
from dimscan.data.screening.outliers import MOST, owed_to
from dimscan.data.screening.relations import groups_of, shared_variance
from dimscan.data.screening.spread import Deviations
from dimscan.data.split_units import time_blocks
from dimscan.data.splits import Split
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.read_options import FEWEST_ROWS
from dimscan.util.arrays import BoolArray, FloatArray, IntArray, squares
from dimscan.util.wording import percent

_LEAK = "The count may be too low"
# What the rows nearby in the file may give away, as a share of the variance, where a stretch is one
# in 40 rows. A smooth curve's grows as the stretch squared, and a random series' at most in step.
# A small share still matters if the rows nearby are very much the nearest.
_STRETCHES, _SMOOTH_POWER = 40, 1.5
_SMOOTH_TURN = 0.15  # the squared angle from one step to the next, on a grid or a sampled curve
_OF_ANY, _OF_ROUGH, _OF_ROUGH_AND_NEAR = 0.2, 0.015, 0.001
_ALIKE = 0.5  # of the variance, shared within a label
_COPIED = 0.12  # of the test rows
_OFFSET_EVIDENCE = 12.0  # share × rows is χ² with one degree of freedom at worst, by chance


def with_split_tested(dataset: Dataset, drawn: Split, standardise: bool) -> Dataset:
    """With a caveat for each way in which the split may mislead."""
    if dataset.fill_values or ties_by_chance(dataset):
        return dataset
    if (points := dataset.points) is None:
        points = neighbours.points_of(
            Deviations.of(dataset.values, dataset.transforms, standardise)
        )
    leaks = chain(_shared_labels(dataset, points, drawn), _near_rows(dataset, points, drawn))
    if not dataset.caveats and dataset.class_numbers() is None:  # or the cause is known
        dataset = _with_test_variance(dataset, points, drawn)
    leak = next(leaks, None)
    return dataset.with_caveat(leak) if leak else dataset


def _with_test_variance(dataset: Dataset, points: FloatArray, drawn: Split) -> Dataset:
    """Every error is a share of it, so it should not be that of a few rows, or one offset."""
    weights = dataset.relative_weights()
    outputs = points if dataset.targets is None else dataset.targets / dataset.targets.std(axis=0)
    trained = np.bincount(drawn.train, weights[drawn.train], len(weights))
    mean = np.einsum("i,ij->j", trained / trained.sum(), outputs)
    tested, shares = outputs[drawn.test] - mean, weights[drawn.test] / weights[drawn.test].sum()
    sizes = shares * squares(tested)
    total = sizes.sum() or 1.0
    extreme = np.zeros(len(sizes), bool) if dataset.extreme is None else dataset.extreme[drawn.test]
    if (share := sizes[extreme].sum() / total) > MOST:
        return owed_to(dataset, drawn.test[extreme], f"{percent(share)} of the test rows' variance")
    share = np.square(shares @ tested).sum() / total
    if share > MOST and share / (shares @ shares) > _OFFSET_EVIDENCE:
        own = dataset.inputs is not None
        return dataset.with_caveat(
            Caveat(
                f"The count mostly describes a shift: {percent(share)} of the test rows' variance "
                "is one offset from the training mean.",
                "Check their units." if own else "--folds 5 tests on all of the data.",
            )
        )
    return dataset


def _shared_labels(dataset: Dataset, points: FloatArray, drawn: Split) -> Iterator[Caveat]:
    """A label with few values is a class, which both sides should have."""
    for name, labels in dataset.labels.items():
        if (kind := dataset.label_kinds[name]) == CALENDAR:
            continue
        groups = groups_of(labels)
        many = groups.max() + 1 >= (3 if kind == IDENTIFIER else FEWEST_ROWS)
        crossing = many and np.isin(groups[drawn.test], groups[drawn.train]).mean() > 0.2
        if crossing and shared_variance(points, groups) > _ALIKE:
            yield Caveat(
                f'{_LEAK}: rows that share "{name}" are alike, and lie on both sides of the split.',
                f'{"--time" if kind == DATE else "--group"} "{name}" keeps them together.',
            )


def _near_rows(dataset: Dataset, points: FloatArray, drawn: Split) -> Iterator[Caveat]:
    """Exact duplicates count as one row here. The split has its own warning of those."""
    rows, _ = neighbours.distinct_points(dataset, points)
    trains, tested = np.isin(rows, drawn.train), np.flatnonzero(np.isin(rows, drawn.test))
    if not (tested.size and trains.any()):
        return
    own = points if len(rows) == len(points) else points[rows]
    probes = neighbours.probes_among(tested, len(rows))
    squared = neighbours.distances(own, probes)
    sets = neighbours.sets_around(own, squared)
    copied = np.asarray((sets & trains).any(axis=1))
    if copied.mean() > _COPIED and neighbours.beyond_chance(own, sets & copied[:, None]):
        text = (
            f"about {copied.mean():.0%} of the test rows have a near copy among the training rows"
        )
        fix = "Average the copies, or give --group a column that keeps them together."
        if dataset.inputs is not None:
            fix = "Hold out other rows."
        yield Caveat(f"{_LEAK}: {text}.", fix)
    at_random = not dataset.is_related and dataset.inputs is None
    if at_random and len(rows) >= 50 and _is_series(own, squared[:, trains], probes, trains):
        text = "each row resembles those near it in the file, and the split is by random rows"
        fix = "For a time series pass --split time; for repeated measurements, --group."
        yield Caveat(f"{_LEAK}: {text}.", fix)


def _is_series(
    points: FloatArray, squared: FloatArray, probes: IntArray, trains: BoolArray
) -> bool:
    """Whether test rows would be much farther from the training rows, were a stretch held out."""
    apart = np.abs(np.flatnonzero(trains) - probes[:, None])
    blocks = time_blocks(len(points))
    stretch = len(points) // blocks
    near, short, long, longer = (
        np.median(squared.min(axis=1, where=apart > width, initial=np.inf))
        for width in (0, stretch // 4, stretch, 3 * stretch)
    )
    middle = np.clip(probes, 1, len(points) - 2)
    before, after = points[middle] - points[middle - 1], points[middle + 1] - points[middle]
    jagged = np.median(squares(after - before)) > _SMOOTH_TURN * np.median(squares(before))
    # In rows that were merely sorted by a column, the nearest is seldom among the next few.
    lags = np.take_along_axis(apart, squared.argmin(axis=1)[:, None], axis=1)
    slow = longer - near < 12**_SMOOTH_POWER * (short - near)
    rough = jagged and slow and np.median(lags) <= stretch / 4
    gain = (long - near) / (squared.mean() / 2) * (blocks / _STRETCHES) ** (1 if rough else 2)
    least = _OF_ANY if not rough else _OF_ROUGH_AND_NEAR if long > 10 * near else _OF_ROUGH
    return bool(long > 2 * near and gain > least)
