"""Newton steps for many small regressions at once, one for each column or each row."""

from collections.abc import Callable

import numpy as np

from dimscan.util.arrays import FloatArray

_LENGTHS = (1.0, 0.4, 0.1, 0.02)


def pairs_of(terms: FloatArray) -> FloatArray:
    """(rows, pairs): w @ this is the upper triangle of termsᵀ diag(w) terms, for any w."""
    by_term = np.ascontiguousarray(terms.T)
    return np.concatenate([by_term[k] * by_term[k:] for k in range(len(by_term))]).T


def unpacked(grams: FloatArray) -> FloatArray:
    """(regressions, terms, terms), in float64, with a diagonal that rounding cannot undercut."""
    count = int(np.sqrt(2 * grams.shape[1]))
    first, second = np.triu_indices(count)
    places = np.zeros((count, count), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    rounding = 1 + 4 * np.finfo(grams.dtype).eps * np.eye(count)
    return np.asarray(grams.take(places, axis=1) * rounding)


def solved(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def damping(changes: FloatArray) -> FloatArray:
    """(columns,): what to multiply steps by, from the changes that they would make to logits.

    From far below a count, a full step overshoots by the ratio where its logarithm was wanted.
    """
    largest = np.maximum(np.maximum(changes.max(axis=0), -changes.min(axis=0) / 2), 1)
    return np.asarray((1 + np.log(largest)) / largest)


def step_length(loss_after: Callable[[float], float], before: float) -> tuple[float, float]:
    """The first share of a step that lowers the loss, or 0; and the loss there.

    Each column's step takes no account of the others', though their shares are tied.
    """
    tried = ((length, loss_after(length)) for length in _LENGTHS)
    return next((each for each in tried if each[1] < before), (0.0, before))
