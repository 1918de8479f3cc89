"""Greedy choice of the columns that explain the others linearly."""

import numpy as np

from dimscan.util.arrays import FloatArray, IntArray

_MOST_CANDIDATES = 1024  # their covariances are held, and updated at each step
_ROUNDING = 1e-12  # of a scaled column's variance


def pivots(values: FloatArray, weights: FloatArray, candidates: IntArray, count: int) -> IntArray:
    """Up to `count` places among `candidates`, which are columns of `values`.

    This is Cholesky's factorisation, pivoted on the variance that a column explains in all the
    candidates. Pivoting on its own variance, as QR does, would prefer the noisiest.
    """
    sizes = np.einsum("i,ij,ij->j", weights, values, values)[candidates]
    places = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CANDIDATES])
    own = values[:, candidates[places]]
    covariance, free, chosen = own.T * weights @ own, np.ones(len(places), bool), []
    for _ in range(min(count, len(places))):
        variances = np.maximum(np.diag(covariance), _ROUNDING)
        explained = np.einsum("ij,ij->j", covariance, covariance) / variances
        chosen.append(best := int(np.argmax(np.where(free, explained, -1))))
        free[best] = False
        covariance -= np.outer(covariance[best] / variances[best], covariance[best])
    return places[chosen]
