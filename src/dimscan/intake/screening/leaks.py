"""What could still make a split mislead: related rows, near copies, or unusual test rows."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from dimscan.intake.categories import ties_by_chance
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.intake.screening.copies import (
    beyond_chance,
    distinct_points,
    points_of,
    probed,
    probes_among,
    within_levels,
)
from dimscan.intake.screening.outliers import MOST, Deviations, owed_to
from dimscan.intake.screening.related import groups_of, shared_variance
from dimscan.intake.splits import Split, trained_on
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.messages import Message, column_option
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed, percent

_LEAK = "The count may be too low"
UNDATED_SERIES = Caveat(
    f"{_LEAK}: each row resembles those near it in the file, and the split is by random rows.",
    Message("For a time series pass {--split:time}; for repeated measurements, {--group}."),
)
_ALIKE_ACROSS = 0.5  # of the variance, shared within a label
_COPIED = 0.12  # of the test rows
_OFFSET_EVIDENCE = 12.0  # share × rows is χ² with one degree of freedom at worst, by chance


def with_split_tested(
    dataset: Dataset, drawn: Split, standardise: bool, tests_all: bool = False
) -> tuple[Dataset, Split]:
    """Mended if it can be, and with a caveat for each way in which it may still mislead."""
    for name, levels in dataset.given_levels().items():
        if (share := np.isin(levels[drawn.test], levels[drawn.train], invert=True).mean()) > MOST:
            dataset = dataset.with_warnings(
                f"Split by {drawn.method}, {percent(share)} of the test rows have a level of "
                f'"{name}" that no training row has, so their errors make no allowance for it.'
            )
    if dataset.has_fill_values or dataset.stops or ties_by_chance(dataset):
        return dataset, drawn

    def whole() -> FloatArray:
        return points_of(Deviations.of(dataset.values, dataset.transforms, standardise))

    points = within_levels(dataset, whole()) if dataset.points is None else dataset.points
    if dataset.class_numbers() is None and not tests_all:
        dataset, drawn = _with_test_variance(dataset, points, drawn)
    near = _near_rows(dataset, points, drawn)
    if dataset.given_levels():  # to take out their means can set a rare kind apart, like copies
        near = (each for each in near if any(_near_rows(dataset, whole(), drawn)))
    leak = next(chain(_shared_labels(dataset, points, drawn), near), None)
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
        fix = Message(" {--outliers:keep} leaves the split as it was drawn.")
        return _with_test_variance(dataset.with_warnings(said + fix), points, traded)
    share = np.square(shares @ tested).sum() / total
    if share > MOST and share / (shares @ shares) > _OFFSET_EVIDENCE and not dataset.caveats:
        text = (
            f"The count mostly describes a shift: {percent(share)} of the test rows' variance is "
            "one offset from the training mean."
        )
        folds = Message("{--folds:5} tests on all of the data.")
        caveat = Caveat(text, folds if dataset.inputs is None else "Check their units.")
        return dataset.with_caveat(caveat), drawn
    return dataset, drawn


def _shared_labels(dataset: Dataset, points: FloatArray, drawn: Split) -> Iterator[Caveat]:
    """A label with few values is a class, which both sides should have."""
    for name, labels in dataset.labels.items():
        if (kind := dataset.label_kinds[name]) == CALENDAR:
            continue
        groups = groups_of(labels)
        many = groups.max() + 1 >= (3 if kind == IDENTIFIER else FEWEST_ROWS)
        crossing = many and np.isin(groups[drawn.test], groups[drawn.train]).mean() > 0.2
        if crossing and shared_variance(points, groups) > _ALIKE_ACROSS:
            option = column_option("time" if kind == DATE else "group", name)
            yield Caveat(
                f'{_LEAK}: rows that share "{name}" are alike, and lie on both sides of the split.',
                Message.of(option, " keeps them together."),
            )


def _near_rows(dataset: Dataset, points: FloatArray, drawn: Split) -> Iterator[Caveat]:
    """Exact duplicates count as one row here. The split has its own warning of those."""
    own, rows, _ = distinct_points(dataset, points)
    trains, tested = np.isin(rows, drawn.train), np.flatnonzero(np.isin(rows, drawn.test))
    if not (tested.size and trains.any()):
        return
    if (sets := probed(own, probes_among(tested, len(rows)))) is None:
        return
    copied = np.asarray((sets & trains).any(axis=1))
    if copied.mean() > _COPIED and beyond_chance(own, sets & copied[:, None]):
        text = f"{copied.mean():.0%} of the test rows have a near copy among the training rows"
        fix = Message("Average the copies, or give {--group} a column that keeps them together.")
        yield Caveat(
            f"{_LEAK}: about {text}.", fix if dataset.inputs is None else "Hold out other rows."
        )
