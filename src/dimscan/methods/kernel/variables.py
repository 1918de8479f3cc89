"""Which weighted sums a user gets. Any mixture of them rebuilds alike, but few of those repeat.

Weights are (the leading scores, variables), and `axes` is (scores, features).
"""

from collections.abc import Sequence

import numpy as np

from dimscan.methods.kernel.ridge import Sample
from dimscan.models.base import LEAST_SPREAD
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.repeatability import covariance_of

_SLOPE_ROWS, _STEP = 500, 0.05
_ALIKE = 0.5  # the correlation from which a variable takes its sign from its component


def nearest_to_components(
    weights: FloatArray, covariance: FloatArray, axes: FloatArray
) -> FloatArray:
    """Uncorrelated and of variance 1, and turned toward the principal components."""
    white = _whitened(weights, covariance)
    return white @ turn_to_components(white.T @ covariance, covariance, axes)


def turn_to_components(
    patterns: FloatArray, covariance: FloatArray, axes: FloatArray
) -> FloatArray:
    """What rotates whitened variables so that the K-th is most like the K-th component.

    `patterns`, (variables, scores), are their covariances with the scores.
    That is an orthogonal Procrustes problem. Ordering them by their own patterns, or by their
    utilities, lets two that are about as large swap or mix from one sample to the next.

    A component that is only the bend of an earlier one, as in a horseshoe, is like none of them.
    Noise would then set the sign of the variable in its place, so that one gets its own.
    """
    variances, components = (
        each[..., ::-1][..., : len(patterns)] for each in np.linalg.eigh(covariance)
    )
    moments = patterns @ (components * _signs(components.T @ covariance, axes))
    left, _, right = np.linalg.svd(moments)
    turn = left @ right
    alike = np.sum(turn * moments, axis=0) ** 2 >= _ALIKE**2 * variances
    return np.asarray(turn * np.where(alike, 1, _signs(turn.T @ patterns, axes)))


def merged(
    each_rank: Sequence[FloatArray], covariance: FloatArray, pull: float, axes: FloatArray
) -> FloatArray:
    """One series, whose first K are most like the weights of rank K.

    It is their flag mean (Draper et al. 2014): a direction that more ranks hold comes earlier.
    PCA's ranks count `pull` times.
    """
    count = len(covariance)
    lower = _cholesky(covariance)
    held = pull * np.diag(np.arange(count, 0.0, -1))
    for weights in each_rank:
        span = np.linalg.qr(lower[: len(weights)].T @ weights)[0]
        held += span @ span.T
    series = np.linalg.solve(lower.T, np.linalg.eigh(held)[1][:, ::-1])
    return np.asarray(series * _signs(series.T @ covariance, axes))


def steepest_first(
    weights: FloatArray, decoder: KernelDecoder, rows: Sample, axes: FloatArray
) -> FloatArray:
    """Uncorrelated and of variance 1, in the order of the mean squared slope of the prediction."""
    covariance = covariance_of(rows.inputs, rows.weights)
    white = _whitened(weights, covariance)
    some = rows.drawn(_SLOPE_ROWS, np.random.default_rng(0))
    points, roots = some.inputs[:, : len(weights)] @ weights, np.sqrt(some.weights)[:, None]
    steps = _STEP * np.linalg.lstsq(white, weights)[0]
    slopes = np.array(
        [(roots * (decoder.decode(points + s) - decoder.decode(points - s))).ravel() for s in steps]
    )
    turned = white @ np.linalg.eigh(slopes @ slopes.T)[1][:, ::-1]
    return np.asarray(turned * _signs(turned.T @ covariance, axes))


def after(
    own: FloatArray, residuals: FloatArray, count: int, rows: Sample, axes: FloatArray
) -> FloatArray:
    """Further variables along the residual's axes, each uncorrelated with all before it."""
    covariance = covariance_of(rows.inputs, rows.weights)
    directions = np.linalg.eigh(residuals.T * rows.weights @ residuals)[1][:, ::-1][:, :count]
    every = np.hstack([own, directions])
    lower = _cholesky(every.T @ covariance @ every)
    later = np.linalg.solve(lower, every.T).T[:, own.shape[1] :]
    return np.asarray(later * _signs(later.T @ covariance, axes))


def _cholesky(covariance: FloatArray) -> FloatArray:
    """With a diagonal that rounding cannot undercut."""
    return np.linalg.cholesky(covariance + np.diag(1e-12 * np.diag(covariance) + LEAST_SPREAD**2))


def _whitened(weights: FloatArray, covariance: FloatArray) -> FloatArray:
    variances, vectors = np.linalg.eigh(weights.T @ covariance @ weights)
    return np.asarray(weights @ vectors / np.sqrt(np.maximum(variances, LEAST_SPREAD**2)))


def _signs(patterns: FloatArray, axes: FloatArray) -> FloatArray:
    """So that each rises with the features, on balance.

    Any rule has a boundary, near which another sample flips the sign, and a plain sum's is the
    shortest. The signed squares decide where that sum is 0, as it is for shares of a whole.
    """
    patterns = patterns @ axes[: patterns.shape[1]]
    sizes = np.linalg.norm(patterns, axis=1, keepdims=True)
    return np.where(np.sum(patterns * (sizes + np.abs(patterns)), axis=1) < 0, -1.0, 1.0)
