"""Weighted principal components, and their error on rows that they never saw."""

from typing import NamedTuple

import numpy as np

from dimscan.arrays import FloatArray


class Components(NamedTuple):
    variances: FloatArray  # (modes,), descending
    axes: FloatArray  # (modes, features), orthonormal


def principal_components(centred: FloatArray, weights: FloatArray) -> Components:
    """The eigenvectors of the covariance of `centred` (rows, features); `weights` sum to 1."""
    scaled = centred.astype(np.float64) * np.sqrt(weights)[:, None]
    if len(scaled) < scaled.shape[1]:  # the covariance would be larger than the data
        _, singular, axes = np.linalg.svd(scaled, full_matrices=False)
        variances = singular**2
    else:
        ascending, vectors = np.linalg.eigh(scaled.T @ scaled)
        variances, axes = np.maximum(ascending[::-1], 0), vectors.T[::-1]
    # An eigenvector's sign is arbitrary: make its largest entry positive.
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
    return Components(variances, axes * np.sign(largest))


def truncation_errors(axes: FloatArray, centred: FloatArray, weights: FloatArray) -> FloatArray:
    """The mean ‖x − x̂‖² with the first K axes, for K = 0 … modes."""
    scores = centred @ axes.T
    outside = weights @ np.sum((centred - scores @ axes) ** 2, axis=1)
    # Summing what is left out, not subtracting what is kept, can never go below zero.
    return np.cumsum(np.append(weights @ scores**2, outside)[::-1])[::-1]


def residual_spectrum(residuals: FloatArray, weights: FloatArray) -> FloatArray:
    """The eigenvalues of the residuals' covariance, descending. Over V, they are local gains."""
    return principal_components(residuals - weights @ residuals, weights).variances
