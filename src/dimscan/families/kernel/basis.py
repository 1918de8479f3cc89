"""Which weighted sums a user gets. Any mixture of them rebuilds alike, but few of those repeat.

Weights are (the leading scores, variables), and `axes` is (scores, features).
"""

import numpy as np

from dimscan.families.kernel.samples import Sample
from dimscan.models.components import LEAST_SPREAD
from dimscan.models.kernel_decoder import KernelDecoder
from dimscan.stats.repeatability import covariance_of
from dimscan.util.arrays import FloatArray

_SLOPE_ROWS, _STEP = 500, 0.05
_ALIKE = 0.5  # the correlation from which a variable takes its sign from its component


def nearest_to_components(
    weights: FloatArray, covariance: FloatArray, axes: FloatArray
) -> FloatArray:
    """Uncorrelated and of variance 1, and turned so that the K-th is most like the K-th component.

    That is an orthogonal Procrustes problem. Ordering them by their own patterns, or by their
    utilities, lets two that are about as large swap or mix from one sample to the next.

    A component that is only the bend of an earlier one, as in a horseshoe, is like none of them.
    Noise would then set the sign of the variable in its place, so that one gets its own.
    """
    white = _whitened(weights, covariance)
    components = np.linalg.eigh(covariance)[1][:, ::-1][:, : weights.shape[1]]
    components = components * _signs(components, covariance, axes)
    moments = covariance @ components
    left, _, right = np.linalg.svd(white.T @ moments)
    turned = white @ left @ right
    shared, variances = (np.sum(each * moments, axis=0) for each in (turned, components))
    alike = shared**2 >= _ALIKE**2 * variances
    return np.asarray(turned * np.where(alike, 1, _signs(turned, covariance, axes)))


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
        [(roots * (decoder(points + s) - decoder(points - s))).ravel() for s in steps]
    )
    turned = white @ np.linalg.eigh(slopes @ slopes.T)[1][:, ::-1]
    return np.asarray(turned * _signs(turned, covariance, axes))


def after(
    own: FloatArray, residuals: FloatArray, count: int, rows: Sample, axes: FloatArray
) -> FloatArray:
    """Further variables along the residual's axes, each uncorrelated with all before it."""
    covariance = covariance_of(rows.inputs, rows.weights)
    directions = np.linalg.eigh(residuals.T * rows.weights @ residuals)[1][:, ::-1][:, :count]
    every = np.hstack([own, directions])
    inner = every.T @ covariance @ every
    lower = np.linalg.cholesky(inner + np.diag(1e-12 * np.diag(inner) + LEAST_SPREAD**2))
    later = np.linalg.solve(lower, every.T).T[:, own.shape[1] :]
    return np.asarray(later * _signs(later, covariance, axes))


def _whitened(weights: FloatArray, covariance: FloatArray) -> FloatArray:
    variances, vectors = np.linalg.eigh(weights.T @ covariance @ weights)
    return np.asarray(weights @ vectors / np.sqrt(np.maximum(variances, LEAST_SPREAD**2)))


def _signs(weights: FloatArray, covariance: FloatArray, axes: FloatArray) -> FloatArray:
    """So that each rises with the features, on balance.

    Any rule has a boundary, near which another sample flips the sign, and a plain sum's is the
    shortest. The signed squares decide where that sum is 0, as it is for shares of a whole.
    """
    patterns = weights.T @ covariance @ axes[: len(weights)]
    sizes = np.linalg.norm(patterns, axis=1, keepdims=True)
    return np.where(np.sum(patterns * (sizes + np.abs(patterns)), axis=1) < 0, -1.0, 1.0)
