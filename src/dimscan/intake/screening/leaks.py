"""Tests of the split itself: are the test rows new, and are they like the training rows?"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from dimscan.intake.categories import ties_by_chance
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.intake.screening import neighbours
from dimscan.intake.screening.outliers import MOST, owed_to
from dimscan.intake.screening.relations import groups_of, shared_variance
from dimscan.intake.screening.spread import Deviations
from dimscan.intake.split_units import time_blocks
from dimscan.intake.splits import Split, trained_on
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed, percent, quoted

_LEAK = "The count may be too low"
# What the rows nearby in the file may give away, as a share of the variance, where a stretch is one
# in 40 rows. A smooth curve's grows as the stretch squared, and a random series' at most in step.
# A small share still matters if the rows nearby are very much the nearest.
_STRETCHES, _SMOOTH_POWER = 40, 1.5
_SMOOTH_TURN = 0.15  # the squared angle from one step to the next, on a grid or a sampled curve
_OF_ANY, _OF_ROUGH, _OF_ROUGH_AND_NEAR = 0.2, 0.015, 0.001
_ALIKE = 0.5  # of the variance, shared within a label
UNDATED_SERIES = Caveat(
    f"{_LEAK}: each row resembles those near it in the file, and the split is by random rows.",
    "For a time series pass --split time; for repeated measurements, --group.",
)
_FEWEST_IN_SERIES, _TRAINED = 50, 0.7
_COPIED = 0.12  # of the test rows
_OFFSET_EVIDENCE = 12.0  # share × rows is χ² with one degree of freedom at worst, by chance


def with_split_tested(dataset: Dataset, drawn: Split, standardise: bool) -> tuple[Dataset, Split]:
    """Mended if it can be, and with a caveat for each way in which it may still mislead."""
    if dataset.has_fill_values or dataset.stops or ties_by_chance(dataset):
        return dataset, drawn
    if (points := dataset.points) is None:
        points = neighbours.points_of(
            Deviations.of(dataset.values, dataset.transforms, standardise)
        )
    if dataset.class_numbers() is None:
        dataset, drawn = _with_test_variance(dataset, points, drawn)
    leaks = chain(_shared_labels(dataset, points, drawn), _near_rows(dataset, points, drawn))
    leak = next(leaks, None)
    return (dataset.with_caveat(leak) if leak else dataset), drawn


def _with_test_variance(
    dataset: Dataset, points: FloatArray, drawn: Split
) -> tuple[Dataset, Split]:
    """Every error is a share of it, so it should not be that of a few rows, or one offset."""
    weights = dataset.relative_weights()
    outputs = points if dataset.targets is None else dataset.targets / dataset.targets.std(axis=0)
    trained = np.bincount(drawn.train, weights[drawn.train], len(weights))
    mean = np.einsum("i,ij->j", trained / trained.sum(), outputs)
    tested, shares = outputs[drawn.test] - mean, weights[drawn.test] / weights[drawn.test].sum()
    sizes = shares * squares(tested)
    total = sizes.sum() or 1.0
    extreme = np.zeros(len(weights), bool) if dataset.extreme is None else dataset.extreme
    if (share := sizes[extreme[drawn.test]].sum() / total) > MOST:
        rows = drawn.test[extreme[drawn.test]]
        amount = f"{percent(share)} of the test rows' variance"
        if dataset.keeps_outliers or not (traded := trained_on(drawn, extreme)):
            is_told = dataset.keeps_outliers and dataset.caveats
            return (dataset if is_told else owed_to(dataset, rows, amount)), drawn
        names = listed([dataset.row_name(row) for row in rows.tolist()], 5, "; ")
        said = f"Training takes {names}, which would have held {amount}."
        dataset = dataset.with_warnings(f"{said} --outliers keep leaves the split as it was drawn.")
        return _with_test_variance(dataset, points, traded)
    share = np.square(shares @ tested).sum() / total
    if share > MOST and share / (shares @ shares) > _OFFSET_EVIDENCE and not dataset.caveats:
        text = (
            f"The count mostly describes a shift: {percent(share)} of the test rows' variance is "
            "one offset from the training mean."
        )
        own = dataset.inputs is not None
        fix = "Check their units." if own else "--folds 5 tests on all of the data."
        return dataset.with_caveat(Caveat(text, fix)), drawn
    return dataset, drawn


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
                f"{'--time' if kind == DATE else '--group'} {quoted(name)} keeps them together.",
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


def is_series(dataset: Dataset, points: FloatArray, deviations: Deviations) -> bool:
    """Whether test rows would be much farther from the training rows, were a stretch held out."""
    rows, _ = neighbours.distinct_points(dataset, points)
    if dataset.copies is not None:  # one row of each set
        rows = np.sort(np.unique(dataset.copies, return_index=True)[1])
    if len(rows) < _FEWEST_IN_SERIES:
        return False
    points = points if len(rows) == len(points) else points[rows]
    trains = np.random.default_rng(0).permutation(len(rows)) < _TRAINED * len(rows)
    probes = neighbours.probes_among(np.flatnonzero(~trains), len(rows))
    squared = neighbours.distances(points, probes)[:, trains]
    apart = np.abs(np.flatnonzero(trains) - probes[:, None])
    blocks = time_blocks(len(points))
    stretch = len(points) // blocks
    near, short, long, longer = (
        np.median(squared.min(axis=1, where=apart > width, initial=np.inf))
        for width in (0, stretch // 4, stretch, 3 * stretch)
    )
    middle = np.clip(probes, 1, len(points) - 2)
    jagged = _is_jagged(deviations, [dataset.values[rows[middle + step]] for step in (-1, 0, 1)])
    # In rows that were merely sorted by a column, the nearest is seldom among the next few.
    lags = np.take_along_axis(apart, squared.argmin(axis=1)[:, None], axis=1)
    slow = longer - near < 12**_SMOOTH_POWER * (short - near)
    rough = jagged and slow and np.median(lags) <= stretch / 4
    gain = (long - near) / (squared.mean() / 2) * (blocks / _STRETCHES) ** (1 if rough else 2)
    least = _OF_ANY if not rough else _OF_ROUGH_AND_NEAR if long > 10 * near else _OF_ROUGH
    return bool(long > 2 * near and gain > least)


def _is_jagged(deviations: Deviations, successive: list[FloatArray]) -> bool:
    """Only in the cells that all three rows have, or holes would make a smooth curve so."""
    known = np.isfinite(sum(map(deviations.transforms.apply, successive)))
    before, after = np.diff([*map(deviations.scaled, successive)], axis=0) * known
    return bool(np.median(squares(after - before)) > _SMOOTH_TURN * np.median(squares(before)))
