"""Weighted principal components, and their error on rows that they never saw."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import (
    FloatArray,
    IntArray,
    nearest_rotation,
    row_slices,
    squares,
    with_ones,
)
from dimscan.numerics.curves import stretched

LARGEST_EXACT = 2048  # an exact decomposition's time grows as the cube of this
_ITERATIONS = 3  # each shrinks an axis's error by λ(1,025) over that axis's own λ

_MOST_CANDIDATES = 1024  # their covariances are held, and updated at each step
_ROUNDING = 1e-12  # of a scaled column's variance

_ROUGH_STEPS, _FINE_STEPS = 25, 20  # toward independent sources
_LEAST_SOURCE = 1e-7  # of the variance
_KNOTS, _STEEPNESS = np.linspace(-1, 1, 5, dtype=np.float32)[:, None], 1.5  # by the mean |source|
_RIDGE, _LEAST_INFORMATION, _LONGEST_STEP = 1e-3, 1.05, 0.3  # these keep Newton's steps tame


class Components(NamedTuple):
    variances: FloatArray  # (modes,), descending
    axes: FloatArray  # (modes, features), orthonormal


def principal_components(
    centred: FloatArray, weights: FloatArray, largest_exact: int = LARGEST_EXACT
) -> Components:
    """The eigenvectors of the covariance of `centred` (rows, features); `weights` sum to 1.

    With more than `largest_exact` rows and features both, it gives half that many: the leading.
    """
    rows, features = centred.shape
    if min(rows, features) > largest_exact:
        variances, axes = _leading_components(centred, weights, largest_exact // 2)
    elif rows < features:  # the covariance would be larger than the data
        scaled = centred * np.sqrt(weights)[:, None]
        vectors, singular, _ = np.linalg.svd(scaled.T, full_matrices=False)
        variances, axes = singular**2, vectors.T
    else:
        roots = np.sqrt(weights[:, None], dtype=float)
        rooted = (centred[at] * roots[at] for at in row_slices(centred))
        covariance = sum(block.T @ block for block in rooted)
        ascending, vectors = np.linalg.eigh(covariance)
        variances, axes = np.maximum(ascending[::-1], 0), vectors.T[::-1]
    return Components(variances, axes * leading_signs(axes)[:, None])


def leading_signs(patterns: FloatArray) -> FloatArray:
    """For each row, the ±1 that makes its largest entry positive."""
    largest = np.take_along_axis(patterns, np.abs(patterns).argmax(axis=1)[:, None], axis=1)
    return np.where(largest[:, 0] < 0, -1.0, 1.0)


def covariance_signs(
    codes: FloatArray, values: FloatArray, weights: FloatArray, on: FloatArray | None = None
) -> FloatArray:
    """For each column of `codes`, the ±1 that makes it rise with the one it covaries with most.

    `on` is (columns, features), if `values` are scores and the features are what should decide.
    """
    covariances = (weights[:, None] * (codes - weights @ codes)).T @ values
    return leading_signs(covariances if on is None else covariances @ on)


def truncation_errors(axes: FloatArray, centred: FloatArray, weights: FloatArray) -> FloatArray:
    """The mean ‖x − x̂‖² with the first K axes, for K = 0 … modes."""
    parts = [shares @ row_errors(axes, block) for block, shares in _blocks(centred, weights)]
    return np.asarray(sum(parts))


def cross_validated_errors(values: FloatArray, weights: FloatArray, folds: IntArray) -> FloatArray:
    """The same, with each row's axes and mean from the other folds, for K = 0 … features."""
    found = np.zeros(values.shape[1] + 1)
    for held in np.unique(folds)[:, None] == folds:
        shares = weights[~held] / weights[~held].sum()
        centred = values - shares @ values[~held]
        axes = principal_components(centred[~held], shares).axes
        found += stretched(truncation_errors(axes, centred[held], weights[held]), len(found))
    return found


def row_errors(axes: FloatArray, centred: FloatArray) -> FloatArray:
    """Each row's ‖x − x̂‖² with the first K axes, (rows, modes + 1)."""
    scores = centred @ axes.T
    outside = np.sum((centred - scores @ axes) ** 2, axis=1)
    # Summing what is left out, not subtracting what is kept, can never go below zero.
    return np.cumsum(np.column_stack([scores**2, outside])[:, ::-1], axis=1)[:, ::-1]


def off_axes(axes: FloatArray, centred: FloatArray) -> FloatArray:
    """Each row's ‖x − x̂‖² with all the axes."""
    blocks = (centred[rows].astype(np.float64) for rows in row_slices(centred))
    return np.concatenate([squares(block - block @ axes.T @ axes) for block in blocks])


def project(axes: FloatArray, centred: FloatArray) -> FloatArray:
    """The scores in float32, computed in float64."""
    parts = [(centred[rows] @ axes.T).astype(np.float32) for rows in row_slices(centred)]
    return np.concatenate(parts)


def residual_spectrum(residuals: FloatArray, weights: FloatArray) -> FloatArray:
    """The eigenvalues of the residuals' covariance, descending. Over V, they are local gains."""
    return principal_components(residuals - weights @ residuals, weights).variances


def _leading_components(centred: FloatArray, weights: FloatArray, count: int) -> Components:
    """Subspace iteration from a fixed start, in blocks, so that the rows are never copied.

    scikit-learn's randomized_svd would need them all in float64, and weighted.
    """

    def covariance_times(basis: FloatArray) -> FloatArray:
        image = np.zeros_like(basis)
        for block, shares in _blocks(centred, weights):
            image += block.T @ (shares[:, None] * (block @ basis))
        return image

    basis = np.random.default_rng(0).normal(size=(centred.shape[1], count))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(covariance_times(basis))[0]
    ascending, vectors = np.linalg.eigh(basis.T @ covariance_times(basis))
    return Components(np.maximum(ascending[::-1], 0), vectors.T[::-1] @ basis.T)


def _blocks(centred: FloatArray, weights: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
    for rows in row_slices(centred):
        yield centred[rows].astype(np.float64), weights[rows]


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


def unmixing(values: FloatArray) -> FloatArray:
    """(columns, sources): the weighted sums of these rows that are most nearly independent.

    FastICA (Hyvärinen 1999) is the start. It sees no skew, and makes the sources uncorrelated even
    where a few extreme rows correlate by chance. Newton's steps on the likelihood mend both (Pham
    and Garat 1997). To import scikit-learn's would take longer than all of a worker's tests.
    """
    centred, rows = values - values.mean(axis=0), len(values)
    variances, axes = principal_components(centred, np.full(rows, 1 / rows))
    kept = variances > _LEAST_SOURCE * variances.sum()
    whiten = axes[kept] / np.sqrt(variances[kept, None])
    white, turn = (whiten @ centred.T).astype(np.float32), np.eye(len(whiten), dtype=np.float32)
    for _ in range(_ROUGH_STEPS):
        bent = np.tanh(turn @ white)
        turn = nearest_rotation(bent @ white.T / rows - (1 - squares(bent) / rows)[:, None] * turn)
    for _ in range(_FINE_STEPS):
        turn /= np.linalg.norm(turn, axis=1, keepdims=True)
        slopes = _surprise_slopes(sources := turn @ white)
        gradient = slopes @ sources.T / rows * (1 - np.eye(len(turn)))
        information = np.maximum(squares(slopes) / rows, _LEAST_INFORMATION)
        step = (information * gradient - gradient.T) / (np.outer(information, information) - 1)
        turn -= np.clip(step, -_LONGEST_STEP, _LONGEST_STEP) @ turn
    return np.asarray((turn @ whiten).T)


def _surprise_slopes(sources: FloatArray) -> FloatArray:
    """−p′/p for (sources, rows), fitted by a line and sigmoids f through E[−f p′/p] = E[f′]."""
    rows, sizes = sources.shape[1], np.abs(sources).mean(axis=1)[:, None]
    bent = np.tanh(_STEEPNESS * ((sources / sizes)[:, None] - _KNOTS))
    means = with_ones(_STEEPNESS / sizes * (1 - np.mean(bent**2, axis=2)))
    terms = np.concatenate([bent - bent.mean(axis=2, keepdims=True), sources[:, None]], axis=1)
    gram = terms @ terms.swapaxes(1, 2) / rows + _RIDGE * np.eye(len(_KNOTS) + 1, dtype=np.float32)
    return np.asarray((np.linalg.solve(gram, means[..., None]).swapaxes(1, 2) @ terms)[:, 0])
