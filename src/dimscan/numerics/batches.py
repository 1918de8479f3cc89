"""Which rows of different batches are of one kind.

Each batch is first laid over the others as a whole. Mutual nearest neighbours (Haghverdi et al.
2018) then bring each of its kinds to its like, and leave alone a kind that has none. Soft clusters
that favour a mixture of batches settle the rest, as in Harmony (Korsunsky et al. 2019).
"""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, squares
from dimscan.numerics.intervals import sums_by
from dimscan.numerics.neighbours import among_nearest, distinct, local_means

_ROWS_A_CLUSTER, _CLUSTERS = 30, (2, 50)
_SOFTNESS = 0.3  # of the mean squared distance to the nearest centre
_ROUNDS, _FIRST_ROUNDS = 12, 3
_LEAST_PRIOR, _MOST_PRIOR = 1e-3, 2.0  # rows, that pull a cluster's shifts toward the common ones
_TESTED_ROWS, _UNMIXED = 1200, 4.0  # standard deviations
_MATCHED_ROWS, _NEIGHBOURS, _MATCHES, _LANDMARKS = 400, 20, 5, 24
# Squared distances, as shares of the variance.
_FARTHEST = 0.5  # that one kind may move after its batch; to merge two is worse than to miss one
_OVERLAP, _REACH = 0.3, 0.1  # at which two landmarks half coincide; over which a match has a say
# In shares of a batch's landmarks: the price of a move by the root of that variance, and the lead
# that it needs over the difference of the means, which is the surest where there are no clusters.
_PRICE, _LEAD = 0.1, 0.05


class Clusters(NamedTuple):
    shares: FloatArray  # (rows, clusters)
    batches: IntArray  # (rows,)
    levels: FloatArray  # (batches, levels): centred indicators

    @property
    def sizes(self) -> FloatArray:
        """(batches, clusters)"""
        return sums_by(self.batches, self.shares, len(self.levels))

    def regression(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cluster's centre, and its shift for each level: (clusters, levels, columns)."""
        sizes, levels = self.sizes.T + 1e-9, self.levels
        own = (self.batches == batch for batch in range(len(levels)))
        sums = np.stack([self.shares[rows].T @ values[rows] for rows in own], axis=1)
        totals = sizes.sum(axis=1, keepdims=True)
        centred = levels - (usual := (sizes @ levels / totals)[:, None])
        grams, cross = centred.mT * sizes[:, None] @ centred, centred.mT @ sums
        means, unit = sums.sum(axis=1) / totals, np.eye(levels.shape[1])
        common = np.linalg.solve(grams.sum(axis=0) + _LEAST_PRIOR * unit, cross.sum(axis=0))
        cross -= grams @ common
        # The farther the clusters' shifts differ, beside their rows' scatter, the less they are
        # pulled toward the common one.
        cells = sums / sizes[..., None]
        scatter = squares(values).sum() - np.vdot(cells, sums)
        differences = np.vdot(cross, np.linalg.solve(grams + _LEAST_PRIOR * unit, cross))
        prior = np.clip(scatter / (differences + 1e-30), _LEAST_PRIOR, _MOST_PRIOR)
        shifts = common + np.linalg.solve(grams + prior * unit, cross)
        return means - (usual @ shifts)[:, 0], shifts


def clusters_across(
    points: FloatArray, raw: FloatArray, batches: IntArray, levels: FloatArray
) -> Clusters | None:
    """None if the batches are mixed in `points`, which are the `raw` ones less each one's mean.

    The rows must be in a random order.
    """
    if are_mixed(points, batches):
        return None
    variance = float(np.var(points, axis=0).sum())
    first, *others = np.argsort(-np.bincount(batches), kind="stable")
    moved, placed = raw.copy(), batches == first
    for batch in others:
        rows, fixed = batches == batch, moved[placed][: 2 * _MATCHED_ROWS]
        own = raw[rows] + _overlaying(raw[rows], fixed, variance)
        moved[rows], placed = _matched(own, fixed, variance), placed | rows
    return _settled(moved, batches, levels)


def are_mixed(points: FloatArray, batches: IntArray) -> bool:
    """Whether a row's neighbours are of its batch no more often than chance has it."""
    points, batches = points[:_TESTED_ROWS].astype(np.float32), batches[:_TESTED_ROWS]
    near = among_nearest(points, points, _NEIGHBOURS + 1) & ~np.eye(len(points), dtype=bool)
    chances, counts = (np.bincount(batches)[batches] - 1) / (len(batches) - 1), near.sum(axis=1)
    excess = np.count_nonzero(near & (batches[:, None] == batches)) - chances @ counts
    return bool(excess <= _UNMIXED * np.sqrt(2 * (chances * (1 - chances)) @ counts))


def _overlaying(points: FloatArray, fixed: FloatArray, variance: float) -> FloatArray:
    """The move that brings most of their kinds onto a fixed one, however common each is.

    The difference of the means would lay each batch's commonest kind over the other's.
    """
    own, others = (
        local_means(each[:_LANDMARKS], each[: 2 * _MATCHED_ROWS], None) for each in (points, fixed)
    )
    reach, moves = _OVERLAP * variance, (others - own[:, None]).reshape(-1, points.shape[1])
    rarity = 1 / np.exp(-_gaps(own, own) / reach).sum(axis=1)
    tried = np.vstack([fixed.mean(axis=0) - points.mean(axis=0), 0 * moves[0], moves])
    misses = _gaps(tried, moves).reshape(len(tried), len(own), -1).min(axis=2)
    matched = 1 / (1 + misses / reach) @ rarity / rarity.sum()
    matched[0] += _LEAD
    return np.asarray(tried[np.argmax(matched - _PRICE * np.sqrt(squares(tried) / variance))])


def _matched(points: FloatArray, fixed: FloatArray, variance: float) -> FloatArray:
    """Each moves as the nearest of those do that have a mutual neighbour among the fixed.

    One that would go too far has met another kind, and stays.
    """
    moved = points
    for _ in range(_MATCHES):
        some = moved[:_MATCHED_ROWS]
        mutual = among_nearest(some, fixed, _NEIGHBOURS) & among_nearest(fixed, some, _NEIGHBOURS).T
        paired = mutual.any(axis=1)
        steps = mutual[paired] @ fixed / mutual[paired].sum(axis=1)[:, None] - some[paired]
        moved = moved + _softmax(-_gaps(moved, some[paired]) / (_REACH * variance)) @ steps
    return np.where(squares(moved - points)[:, None] < _FARTHEST * variance, moved, points)


def _settled(points: FloatArray, batches: IntArray, levels: FloatArray) -> Clusters:
    """By soft k-means. After the first rounds, each cluster's batches are moved together."""
    count, seeds = np.clip(len(points) // _ROWS_A_CLUSTER, *_CLUSTERS), distinct(points)
    centres = np.random.default_rng(0).permutation(seeds)[:count]
    moved, favour = points.copy(), np.zeros((len(levels), len(centres)))
    for number in range(_FIRST_ROUNDS + _ROUNDS):
        gaps = _gaps(moved, centres)
        shares = _softmax(favour[batches] - gaps / (_SOFTNESS * gaps.min(axis=1).mean() + 1e-30))
        found = Clusters(shares, batches, levels)
        if number < _FIRST_ROUNDS:
            centres = shares.T @ moved / (shares.sum(axis=0)[:, None] + 1e-9)
            continue
        (centres, shifts), sizes = found.regression(points), found.sizes
        expected = np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()
        favour = (favour + np.log((expected + 1) / (sizes + 1))) / 2
        for batch, own in enumerate(levels):
            rows = batches == batch
            moved[rows] = points[rows] - shares[rows] @ (own @ shifts)
    return found


def _gaps(points: FloatArray, others: FloatArray) -> FloatArray:
    """Squared distances."""
    return np.asarray(squares(points)[:, None] - 2 * points @ others.T + squares(others))


def _softmax(logits: FloatArray) -> FloatArray:
    sizes = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))
