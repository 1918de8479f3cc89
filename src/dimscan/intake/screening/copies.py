"""Rows that nearly repeat one another.

Near copies are much nearer to one another than the spacing around them explains. On a manifold of
d dimensions, however densely it is sampled, the distances to a row's k-th and next neighbours have
a ratio above g with probability g^(−kd). Copies and replicates show as a ratio far beyond that,
with the same set of rows inside it as seen from another of them.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dimscan.intake.dataset import Dataset, distinct_rows
from dimscan.intake.screening.outliers import Deviations
from dimscan.intake.splits import linked
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, cached_slices, slices, squares

_POINT_VALUES, _WIDTHS = 1 << 23, (24, 256)
_DISTANCES, _PROBES = 1 << 21, (12, 256)  # so the test's cost is at most linear in the rows
_BATCH, _CACHED_DISTANCES = 48, 1 << 16
_TO_FIND, _SHORTFALL = 0.1, 2.15  # of the rows; standard deviations, which chance leaves 1 in 100
_LONGEST = 1e3  # a farther cell would cost the others' distances their digits
RESOLUTION = 1e-12  # of squared distances, which come from differences of dot products

_SURPRISE = math.log(100)  # −ln of the chance of a gap
_BY_CHANCE = 0.02  # the share of rows that show one all the same
# A gap's least ratio. Replicates come in small sets. A large set may be a real cluster, the more
# so if the data have room for only a few.
_HUGE_GAP = 30.0
_GAPS = ((math.inf, 13, 3.0), (64, 13, 1.5), (12, 10, 1.1))  # most rows, fewest such sets, ratio
_FEWEST_SETS = 3
_ONE_LEAF, _SETS_IN_LEAF, _TREES, _ANCHORS = 3000, 80, 5, 128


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


def within_levels(dataset: Dataset, points: FloatArray) -> FloatArray:
    """Without each given level's mean: the decoder knows of that likeness, so it is no leak."""
    for levels in dataset.given_levels().values():
        points = points - pd.DataFrame(points).groupby(levels).transform("mean").to_numpy()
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
        found[:, at] = between(own, points[at].astype(np.float64))
    return found.clip(np.float32(RESOLUTION * points.shape[1]), np.inf, out=found)


def between(few: FloatArray, many: FloatArray) -> FloatArray:
    """Squared distances, in their own precision."""
    products = (-2 * few) @ many.T
    products += squares(many)
    return np.add(products, squares(few)[:, None], out=products)


def probed(points: FloatArray, probes: IntArray) -> BoolArray | None:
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
    found = probed(points, probes_among(np.arange(total), total))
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
