"""Mixtures of variables that keep the distances between rows, or that are easier to read."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, nearest_rotation, squares
from dimscan.numerics.neighbours import near_pairs
from dimscan.numerics.optimise import descent

_ANCHORS, _NEAR = 400, 4  # rows, and the neighbours that each is paired with
_FAR = 40  # pairs: without any, nothing would set the gaps between clusters
_STEPS = 6
_LEAST = 1e-6  # of the largest spread or distance: anything smaller is float32's rounding
_MOST_TURNS, _SETTLED = 1000, 1e-10


def pairs_among(rows: FloatArray, rng: np.random.Generator) -> IntArray:
    """(2, pairs) of these distinct rows: near neighbours, and a few at random."""
    anchors = rng.permutation(len(rows))[:_ANCHORS]
    near = near_pairs(rows[anchors], rows, _NEAR + 1)
    near[0] = anchors[near[0]]
    return np.hstack([near, rng.integers(len(rows), size=(2, _FAR))])


class _Stress(NamedTuple):
    mix: FloatArray
    value: float
    gradient: FloatArray


def keeping_distances(
    codes: FloatArray, rows: FloatArray, pairs: IntArray, nested: bool
) -> FloatArray:
    """The matrix M for which the distances in codes @ M are most like those in `rows`.

    Its shape comes from the `pairs`, and its size gives the rows' total variance, as PCA's scores
    have. A `nested` one is upper triangular, so that its leading blocks serve fewer variables.
    """
    rank, variance = codes.shape[1], float(np.var(rows, axis=0, dtype=np.float64).sum())
    steps, gaps = (each[pairs[0]] - each[pairs[1]] for each in (codes, rows))
    lengths = np.sqrt(squares(gaps) + _LEAST**2 * variance + 1e-30)[:, None]
    apart = lengths[:, 0] > 2 * _LEAST * np.sqrt(variance)
    if apart.sum() < rank or not np.ptp(codes, axis=0).any():
        return np.eye(rank)
    steps, gaps = (steps / lengths)[apart].astype(np.float64), (gaps / lengths)[apart]
    # The mean slopes are exact where the rows are linear in the codes, and miss any bend.
    gram = steps.T @ steps
    slopes = np.linalg.solve(gram + _LEAST**2 * np.trace(gram) * np.eye(rank), steps.T @ gaps)
    metric = slopes @ slopes.T
    metric += (_LEAST**2 * np.trace(metric) + 1e-30) * np.eye(rank)
    mix = np.linalg.cholesky(metric[::-1, ::-1])[::-1, ::-1]
    if not nested:
        mix = _least_turned(mix @ _least_stress(steps @ mix))
    return np.asarray(mix * np.sqrt(variance / np.var(codes @ mix, axis=0).sum()))


def _least_stress(steps: FloatArray) -> FloatArray:
    """What brings the logarithms of these steps' lengths nearest to 0."""

    def stress(mix: FloatArray) -> _Stress:
        sizes = squares(moved := steps @ mix) + _LEAST
        logs = np.log(sizes)
        return _Stress(mix, logs @ logs, 4 * steps.T @ (moved * (logs / sizes)[:, None]))

    start = np.eye(steps.shape[1]) / np.sqrt(np.exp(np.log(squares(steps) + _LEAST).mean()))
    return list(islice(descent(stress, start), 1 + _STEPS))[-1].mix


def _least_turned(mix: FloatArray) -> FloatArray:
    """Rotated so that each variable changes least, and the large ones least of all.

    Uncorrelated variables in the order of their variances would repeat much less well, since two
    of about the same size would swap or mix from one sample to the next.
    """
    return mix @ nearest_rotation(mix.T * squares(mix))


def varimax(loadings: FloatArray) -> FloatArray:
    """The rotation that makes the squares in each column of `loadings` vary most (Kaiser 1958)."""
    turn: FloatArray = np.eye(loadings.shape[1])
    for _ in range(_MOST_TURNS):
        turned = loadings @ turn
        pull = loadings.T @ (turned * (turned * turned - np.mean(turned * turned, axis=0)))
        # A share of the last rotation keeps two columns from swapping back and forth.
        before, turn = turn, nearest_rotation(pull + 0.1 * np.linalg.norm(pull, 2) * turn)
        if np.abs(turn - before).max() < _SETTLED:
            break
    return turn
