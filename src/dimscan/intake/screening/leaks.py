"""What could make a split mislead: related rows, near copies, a series, or unusual test rows.

Near copies are much nearer to one another than the spacing around them explains. On a manifold of
d dimensions, however densely it is sampled, the distances to a row's k-th and next neighbours have
a ratio above g with probability g^(−kd). Copies and replicates show as a ratio far beyond that,
with the same set of rows inside it as seen from another of them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from dimscan.intake.categories import ties_by_chance
from dimscan.intake.dataset import Caveat, Dataset, distinct_rows
from dimscan.intake.screening.outliers import MOST, Deviations, owed_to
from dimscan.intake.splits import FEWEST_UNITS, Split, in_time, linked, time_blocks, trained_on
from dimscan.io.source import CALENDAR, DATE, IDENTIFIER
from dimscan.io.table.cells import time_order
from dimscan.messages import Message, column_option
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, cached_slices, slices, squares
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed, listed_in_quotes, percent

_POINT_VALUES, _WIDTHS = 1 << 23, (24, 256)
_DISTANCES, _PROBES = 1 << 21, (12, 256)  # so the test's cost is at most linear in the rows
_BATCH, _CACHED_DISTANCES = 48, 1 << 16
_TO_FIND, _SHORTFALL = 0.1, 2.15  # of the rows; standard deviations, which chance leaves 1 in 100
_LONGEST = 1e3  # a farther cell would cost the others' distances their digits
_RESOLUTION = 1e-12  # of squared distances, which come from differences of dot products

_SURPRISE = math.log(100)  # −ln of the chance of a gap
_BY_CHANCE = 0.02  # the share of rows that show one all the same
# A gap's least ratio. Replicates come in small sets. A large set may be a real cluster, the more
# so if the data have room for only a few.
_HUGE_GAP = 30.0
_GAPS = ((math.inf, 13, 3.0), (64, 13, 1.5), (12, 10, 1.1))  # most rows, fewest such sets, ratio
_FEWEST_SETS = 3
_ONE_LEAF, _SETS_IN_LEAF, _TREES, _ANCHORS = 3000, 80, 5, 128

_LEAK = "The count may be too low"
# What the rows nearby in the file may give away, as a share of the variance, where a stretch is one
# in 40 rows. A smooth curve's grows as the stretch squared, and a random series' at most in step.
# A small share still matters if the rows nearby are very much the nearest.
_STRETCHES, _SMOOTH_POWER = 40, 1.5
_SMOOTH_TURN = 0.15  # the squared angle from one step to the next, on a grid or a sampled curve
_OF_ANY, _OF_ROUGH, _OF_ROUGH_AND_NEAR = 0.2, 0.015, 0.001
_ALIKE_ACROSS = 0.5  # of the variance, shared within a label
UNDATED_SERIES = Caveat(
    f"{_LEAK}: each row resembles those near it in the file, and the split is by random rows.",
    Message("For a time series pass {--split:time}; for repeated measurements, {--group}."),
)
_FEWEST_IN_SERIES, _TRAINED = 50, 0.7
_COPIED = 0.12  # of the test rows
_OFFSET_EVIDENCE = 12.0  # share × rows is χ² with one degree of freedom at worst, by chance

_ALIKE = 0.1  # of the variance, if that is shared within groups
# Any other label must have more values than classes do, and explain more.
_OF_OTHER_LABELS = 20, 0.3
_COLUMNS = 32  # of the points, which are enough to judge by
_MOST_LABELS = 6  # besides the parts of a date
_ORDER = (DATE, IDENTIFIER, "category", "text")
_AT_RANDOM = Message("{--split:rows} would draw them at random.")


def points_of(deviations: Deviations) -> FloatArray:
    """Rows whose distances are about those of the scaled data. Wide ones are sketched.

    Columns are summed in buckets with random signs, which takes one pass and keeps distances.
    """
    rows, columns = len(deviations.values), len(deviations.centre)
    width = min(columns, int(np.clip(_POINT_VALUES // rows, *_WIDTHS)))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], columns)
    starts = np.arange(width) * columns // width
    points = np.empty((rows, width), np.float32)
    for at, block in zip(cached_slices(deviations.values), deviations.blocks(), strict=True):
        block = np.clip(block, -_LONGEST, _LONGEST, out=block)
        points[at] = block if width == columns else np.add.reduceat(block * signs, starts, axis=1)
    return points


def distinct_points(dataset: Dataset, points: FloatArray) -> tuple[FloatArray, IntArray, IntArray]:
    """Each point once, the first row at each, and the number of every row's point.

    A hole lies at the median, so different rows can meet there without being copies.
    """
    numbers = distinct_rows(points) if dataset.has_holes() else dataset.distinct_rows()
    rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return points if len(rows) == len(points) else points[rows], rows, numbers


def probes_among(rows: IntArray, total: int) -> IntArray:
    """As many of these as can be measured against `total` rows."""
    count = min(len(rows), int(np.clip(_DISTANCES // total, *_PROBES)))
    return np.random.default_rng(0).choice(rows, count, replace=False)


def distances(points: FloatArray, anchors: IntArray) -> FloatArray:
    """(anchors, points), squared. Only the differences need float64."""
    own = points[anchors].astype(np.float64)
    found = np.empty((len(anchors), len(points)), np.float32)
    for at in slices(len(points), _CACHED_DISTANCES // max(own.shape)):
        found[:, at] = _between(own, points[at].astype(np.float64))
    return found.clip(np.float32(_RESOLUTION * points.shape[1]), np.inf, out=found)


def _between(few: FloatArray, many: FloatArray) -> FloatArray:
    """Squared distances, in their own precision."""
    products = (-2 * few) @ many.T
    products += squares(many)
    return np.add(products, squares(few)[:, None], out=products)


def _probed(points: FloatArray, probes: IntArray) -> BoolArray | None:
    """Their `sets_around`; or None as soon as too few have had one."""
    batches, found = [], 0
    for at in slices(len(probes), _BATCH):
        batches.append(sets_around(points, distances(points, probes[at])))
        found += batches[-1].any(axis=1).sum()
        expected = _TO_FIND * at.stop
        if at.stop < len(probes) and found < expected - _SHORTFALL * math.sqrt(expected):
            return None
    return np.vstack(batches)


def sets_around(points: FloatArray, squared: FloatArray, strictness: float = 1.0) -> BoolArray:
    """(anchors, points): each anchor's set, from its `distances`. It is empty if it has none."""
    total = len(points)
    ranked = np.sort(squared, axis=1)  # the anchor itself comes first
    size = np.arange(2, total // 2 + 1)
    least = np.full(len(size), _HUGE_GAP)
    for most, fewest, ratio in _GAPS:
        least[size <= min(most, total / fewest)] = ratio**strictness
    gaps = ranked[:, 2 : len(size) + 2] > np.float32(least**2) * ranked[:, 1 : len(size) + 1]
    anchor, place = np.divmod(np.flatnonzero(gaps), len(size))
    size, outer = size[place], np.minimum(6 * size[place] + 8, total - 1)
    inside, outside = ranked[anchor, size - 1], ranked[anchor, size]
    growth = np.log(np.maximum(ranked[anchor, outer] / outside, 1.001))
    dimension = 2 * np.log(outer / size) / growth  # from the neighbours beyond the gap
    evidence = (size - 1) * dimension * np.log(outside / inside) / 2
    evidence -= 2 * np.log(size - 1)  # each size is one more chance
    clearest = np.full(len(squared), strictness * _SURPRISE)
    np.maximum.at(clearest, anchor, evidence)
    radius, chosen = np.zeros(len(squared)), evidence == clearest[anchor]
    radius[anchor[chosen]] = inside[chosen]
    members = squared <= radius[:, None]

    # On a lattice or along a path, a neighbour has other neighbours. A copy has the same ones.
    if not (found := np.flatnonzero(radius)).size:
        return members
    own = members[found]
    theirs = distances(points, np.where(own, squared[found], -1).argmax(axis=1))
    closed = theirs.max(axis=1, where=own, initial=0) < theirs.min(axis=1, where=~own, initial=1e30)
    members[found[~closed]] = False
    return members


def beyond_chance(points: FloatArray, sets: BoolArray) -> bool:
    """Whether these probes have more sets than the columns' own spacing explains.

    Sparse or discrete columns make rows coincide, and do so still when each column is shuffled.
    """
    found = sets[sets.any(axis=1)]

    def exceeds(chance: float) -> bool:
        expected = chance * len(sets)  # sets come in pairs at least, so the margin is wide
        return len(found) > max(2, expected + 5 * math.sqrt(expected * (1 - chance)))

    if not exceeds(_BY_CHANCE) or len(np.unique(found.argmax(axis=1))) < _FEWEST_SETS:
        return False
    shuffled = np.random.default_rng(0).permuted(points, axis=0)
    shuffled = shuffled[np.unique(distinct_rows(shuffled), return_index=True)[1]]
    probes = probes_among(np.arange(len(shuffled)), len(shuffled))
    share = sets_around(shuffled, distances(shuffled, probes)).any(axis=1).mean()
    return exceeds(min(2 * share, (1 + share) / 2))  # one shuffle gives that only roughly


def near_copies(points: FloatArray, in_units: bool) -> IntArray | None:
    """Each of these distinct rows' set, numbered from 0; or None if few rows have one.

    Once there are copies, little evidence will do, since to join too many rows does no harm. But
    if the rows are `in_units`, one false link joins two whole groups or blocks.
    """
    total, rng = len(points), np.random.default_rng(0)
    found = _probed(points, probes_among(np.arange(total), total))
    if found is None or not beyond_chance(points, found):
        return None
    usual = int(np.median(np.count_nonzero(found[found.any(axis=1)], axis=1)))
    sets: IntArray = np.arange(total)
    strictness = 2 if in_units else 1 / 3
    leaf = _SETS_IN_LEAF * usual if total > _ONE_LEAF else total
    for _ in range(1 if total <= _ONE_LEAF else _TREES):
        lacking = np.bincount(sets)[sets] < usual
        leaves = _leaves(points, np.arange(total), leaf, rng)
        links = [
            link for rows in leaves for link in _links(points, rows, lacking[rows], strictness)
        ]
        sets = linked(sets, *sets[np.hstack(links)]) if links else sets
    return sets


def _links(
    points: FloatArray, rows: IntArray, wanted: BoolArray, strictness: float
) -> Iterator[IntArray]:
    """(2, links): from each wanted row of this leaf to its set. A member need not look again."""
    own, (unseen,) = points[rows], np.nonzero(wanted)
    while unseen.size:
        step = 1 + max(len(unseen) // _ANCHORS, len(unseen) * len(rows) // _DISTANCES)
        anchors, unseen = unseen[::step], np.delete(unseen, np.s_[::step])
        anchor, member = np.nonzero(sets_around(own, distances(own, anchors), strictness))
        yield np.stack([rows[anchors[anchor]], rows[member]])
        unseen = unseen[np.bincount(member, minlength=len(rows))[unseen] == 0]


def _leaves(
    points: FloatArray, rows: IntArray, size: int, rng: np.random.Generator
) -> Iterator[IntArray]:
    """Halve the rows along random directions. Several such trees seldom all part two copies."""
    if len(rows) <= size:
        yield rows
        return
    heights = points[rows] @ rng.normal(size=points.shape[1])
    for half in np.array_split(rows[np.argpartition(heights, len(rows) // 2)], 2):
        yield from _leaves(points, half, size, rng)


def with_split_tested(
    dataset: Dataset, drawn: Split, standardise: bool, tests_all: bool = False
) -> tuple[Dataset, Split]:
    """Mended if it can be, and with a caveat for each way in which it may still mislead."""
    if dataset.has_fill_values or dataset.stops or ties_by_chance(dataset):
        return dataset, drawn
    if (points := dataset.points) is None:
        points = points_of(Deviations.of(dataset.values, dataset.transforms, standardise))
    if dataset.class_numbers() is None and not tests_all:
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
    if (sets := _probed(own, probes_among(tested, len(rows)))) is None:
        return
    copied = np.asarray((sets & trains).any(axis=1))
    if copied.mean() > _COPIED and beyond_chance(own, sets & copied[:, None]):
        text = f"{copied.mean():.0%} of the test rows have a near copy among the training rows"
        fix = Message("Average the copies, or give {--group} a column that keeps them together.")
        yield Caveat(
            f"{_LEAK}: about {text}.", fix if dataset.inputs is None else "Hold out other rows."
        )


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
    squared = _between(points[probes], points[places])  # what matters here is far above rounding
    lags = np.abs(places[squared.argmin(axis=1)] - probes)

    def beyond(width: int) -> float:
        """The median distance to the nearest row. Those within this width are then gone."""
        bands = np.searchsorted(places, probes[:, None] + [-width, width + 1]).tolist()
        for row, (first, last) in zip(squared, bands, strict=True):
            row[first:last] = np.inf
        return max(float(np.median(squared.min(axis=1))), _RESOLUTION * points.shape[1])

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
    for name, kind in dataset.label_kinds.items():
        if kind in (DATE, CALENDAR):
            continue
        groups = groups_of(dataset.labels[name])
        fewest, alike = (FEWEST_UNITS, _ALIKE) if kind == IDENTIFIER else _OF_OTHER_LABELS
        values = pd.Series(dataset.labels[name]).nunique()
        enough = values >= fewest and np.bincount(groups).max() < len(groups) / 4
        if enough and (shared := shared_variance(points, groups)) > alike:
            said = f'Rows that share "{name}" are alike, so they stay on one side of the split'
            warning = Message.of(said, ", as with ", column_option("group", name), ". ", _AT_RANDOM)
            yield replace(dataset, groups=groups).with_warnings(warning), shared
