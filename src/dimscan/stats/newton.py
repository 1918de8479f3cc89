"""Newton steps for many small regressions at once, one for each column or each row."""

import numpy as np

from dimscan.util.arrays import FloatArray

_TRUSTED = 3.0  # in logits


def grams(weights: FloatArray, terms: FloatArray) -> FloatArray:
    """(regressions, terms, terms): termsᵀ diag(w) terms for each w in `weights`, by one product."""
    count = terms.shape[1]
    first, second = np.triu_indices(count)
    places = np.zeros((count, count), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    by_term = np.ascontiguousarray(terms.T)
    return np.asarray((weights @ (by_term[first] * by_term[second]).T)[:, places], np.float64)


def solved(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def damping(changes: FloatArray) -> FloatArray:
    """What to multiply steps by that would change a logit this much.

    From far below a count, a full step overshoots by the ratio where its logarithm was wanted.
    """
    changes = np.maximum(changes, 1e-3) / _TRUSTED
    return np.asarray(np.log1p(changes) / changes)
