"""Which rows of different batches are of one kind.

Mutual nearest neighbours (Haghverdi et al. 2018) bring each batch near the others, and leave alone
a kind that has no like there. Soft clusters that favour a mixture of batches then settle the rest,
as in Harmony (Korsunsky et al. 2019).
"""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, squares
from dimscan.numerics.intervals import sums_by
from dimscan.numerics.neighbours import among_nearest, distinct

_ROWS_A_CLUSTER, _CLUSTERS = 30, (2, 50)
_SOFTNESS = 0.5  # of the mean squared distance to the nearest centre
_ROUNDS, _FIRST_ROUNDS = 12, 3
_PRIOR_ROWS = 2.0  # that pull a cluster's shifts toward those of all
_UNMIXED = 4.0  # standard deviations of a chi-square, which soft clusters only lower
_MATCHED_ROWS, _NEIGHBOURS, _MATCHES = 400, 10, 5
_FARTHEST, _REACH = 0.5, 0.1  # of a match and of its sway, as shares of the variance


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
        prior = _PRIOR_ROWS * np.eye(levels.shape[1])
        common = np.linalg.solve(grams.sum(axis=0) + 1e-3 * prior, cross.sum(axis=0))
        shifts = np.linalg.solve(grams + prior, cross + prior @ common)
        return sums.sum(axis=1) / totals - (usual @ shifts)[:, 0], shifts


def clusters_across(
    points: FloatArray, raw: FloatArray, batches: IntArray, levels: FloatArray
) -> Clusters | None:
    """None if the batches are mixed as they are, which is with their means removed.

    A kind that only one batch has pulls that batch's mean, so the `raw` points are tried too.
    """
    if _unevenness(_clustered(points, batches, levels).sizes) < _UNMIXED:
        return None
    starts = [_matched(each, batches) for each in (points, raw)]
    start = min(starts, key=lambda each: _unevenness(_clustered(each, batches, levels).sizes))
    return _clustered(start, batches, levels, _ROUNDS)


def _clustered(
    points: FloatArray, batches: IntArray, levels: FloatArray, rounds: int = 0
) -> Clusters:
    """By soft k-means. In any further `rounds`, each cluster's batches are moved together."""
    count, seeds = np.clip(len(points) // _ROWS_A_CLUSTER, *_CLUSTERS), distinct(points)
    centres = np.random.default_rng(0).permutation(seeds)[:count]
    moved, favour = points.copy(), np.zeros((len(levels), len(centres)))
    for number in range(_FIRST_ROUNDS + rounds):
        gaps = _gaps(moved, centres)
        shares = _softmax(favour[batches] - gaps / (_SOFTNESS * gaps.min(axis=1).mean() + 1e-30))
        found = Clusters(shares, batches, levels)
        if number < _FIRST_ROUNDS:
            centres = shares.T @ moved / (shares.sum(axis=0)[:, None] + 1e-9)
            continue
        (centres, shifts), sizes = found.regression(points), found.sizes
        favour = (favour + np.log((_expected(sizes) + 1) / (sizes + 1))) / 2
        for batch, own in enumerate(levels):
            rows = batches == batch
            moved[rows] = points[rows] - shares[rows] @ (own @ shifts)
    return found


def _expected(sizes: FloatArray) -> FloatArray:
    return np.asarray(np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum())


def _unevenness(sizes: FloatArray) -> float:
    expected, freedom = _expected(sizes) + 1e-9, max(1, (len(sizes) - 1) * (sizes.shape[1] - 1))
    return float((np.sum((sizes - expected) ** 2 / expected) - freedom) / np.sqrt(2 * freedom))


def _matched(points: FloatArray, batches: IntArray) -> FloatArray:
    """Each batch is moved onto the larger ones. The rows must be in a random order."""
    moved, variance = points.copy(), float(np.var(points, axis=0).sum())
    first, *others = np.argsort(-np.bincount(batches), kind="stable")
    placed = batches == first
    for batch in others:
        own, fixed = moved[batches == batch], moved[placed][: 2 * _MATCHED_ROWS]
        for _ in range(_MATCHES):
            some = own[:_MATCHED_ROWS]
            mutual = (
                among_nearest(some, fixed, _NEIGHBOURS) & among_nearest(fixed, some, _NEIGHBOURS).T
            )
            mutual &= _gaps(some, fixed) < _FARTHEST * variance
            if (paired := mutual.any(axis=1)).any():
                steps = mutual[paired] @ fixed / mutual[paired].sum(axis=1)[:, None] - some[paired]
                own = own + _softmax(-_gaps(own, some[paired]) / (_REACH * variance)) @ steps
        moved[batches == batch], placed = own, placed | (batches == batch)
    return moved


def _gaps(points: FloatArray, others: FloatArray) -> FloatArray:
    """Squared distances."""
    return np.asarray(squares(points)[:, None] - 2 * points @ others.T + squares(others))


def _softmax(logits: FloatArray) -> FloatArray:
    sizes = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))
