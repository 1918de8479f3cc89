"""Which variables a user gets: their basis, order, scale and sign.

Any mixture of a model's variables rebuilds alike, but few of those repeat. Weights are (the leading
scores, variables), `axes` is (scores, features), and `rows` have any targets as their last columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.methods.kernel.ridge import Sample
from dimscan.models.base import LEAST_SPREAD, Model
from dimscan.models.kernel import KernelDecoder
from dimscan.models.networks import NetworkVariables
from dimscan.models.projected import Projected
from dimscan.numerics.arrays import FloatArray, eigenvectors, nearest_rotation, squares, with_ones
from dimscan.numerics.pca import Components, covariance_signs, principal_components
from dimscan.numerics.repeatability import covariance_of
from dimscan.numerics.rows import Rows

_SLOPE_ROWS, _STEP = 500, 0.05
_ALIKE = 0.5  # the correlation from which a variable takes its sign from its component

MOST_STEPS = 4  # of a projection; more gain under 1%
_AS_GOOD = 1.015  # each step takes as long as the encoder and the decoder together

_Mixed = TypeVar("_Mixed", NetworkVariables, Projected)


def nearest_to_components(
    weights: FloatArray, covariance: FloatArray, axes: FloatArray
) -> FloatArray:
    """Uncorrelated and of variance 1, and turned toward the principal components."""
    white = _whitened(weights, covariance)
    return white @ _turn_to_components(white.T @ covariance, covariance, axes)


def _turn_to_components(
    patterns: FloatArray, covariance: FloatArray, axes: FloatArray
) -> FloatArray:
    """What rotates whitened variables so that the K-th is most like the K-th component.

    `patterns`, (variables, scores), are their covariances with the scores.
    That is an orthogonal Procrustes problem. Ordering them by their own patterns, or by their
    utilities, lets two that are about as large swap or mix from one sample to the next.

    A component that is only the bend of an earlier one, as in a horseshoe, is like none of them.
    Noise would then set the sign of the variable in its place, so that one gets its own.
    """
    leading, (ascending, vectors) = len(patterns), np.linalg.eigh(covariance)
    variances, components = ascending[::-1][:leading], vectors[:, ::-1][:, :leading]
    moments = patterns @ _rising(components, covariance, axes)
    turn = nearest_rotation(moments)
    alike = np.sum(turn * moments, axis=0) ** 2 >= _ALIKE**2 * variances
    return np.asarray(turn * np.where(alike, 1, _signs(turn.T @ patterns, axes)))


def merged(
    each_rank: Sequence[FloatArray], covariance: FloatArray, pull: float, axes: FloatArray
) -> FloatArray:
    """One series, whose first K are most like the weights of rank K.

    It is their flag mean (Draper et al. 2014): a direction that more ranks hold comes earlier.
    PCA's ranks count `pull` times.
    """
    lower, held = _cholesky(covariance), pull * np.diag(np.arange(len(covariance), 0.0, -1))
    for weights in each_rank:
        span = np.linalg.qr(lower[: len(weights)].T @ weights)[0]
        held += span @ span.T
    return _rising(np.linalg.solve(lower.T, eigenvectors(held)), covariance, axes)


def steepest_first(
    weights: FloatArray, decoder: KernelDecoder, rows: Sample, axes: FloatArray
) -> FloatArray:
    """Uncorrelated and of variance 1, in the order of the mean squared slope of the prediction."""
    covariance = covariance_of(rows.inputs, rows.weights)
    white = _whitened(weights, covariance)
    some = rows.drawn(_SLOPE_ROWS, np.random.default_rng(0))
    points, roots = (
        some.beside(some.inputs[:, : len(weights)] @ weights),
        np.sqrt(some.weights)[:, None],
    )
    steps = _STEP * np.linalg.lstsq(white, weights)[0] @ np.eye(white.shape[1], points.shape[1])
    slopes = np.array(
        [(roots * (decoder.decode(points + s) - decoder.decode(points - s))).ravel() for s in steps]
    )
    return _rising(white @ eigenvectors(slopes @ slopes.T), covariance, axes)


def after(
    own: FloatArray, residuals: FloatArray, count: int, rows: Sample, axes: FloatArray
) -> FloatArray:
    """Further variables along the residual's axes, each uncorrelated with all before it."""
    covariance = covariance_of(rows.inputs, rows.weights)
    directions = eigenvectors(residuals.T * rows.weights @ residuals)[:, :count]
    every = np.hstack([own, directions])
    lower = _cholesky(every.T @ covariance @ every)
    return _rising(np.linalg.solve(lower, every.T).T[:, own.shape[1] :], covariance, axes)


def _cholesky(covariance: FloatArray) -> FloatArray:
    """With a diagonal that rounding cannot undercut."""
    return np.linalg.cholesky(covariance + np.diag(1e-12 * np.diag(covariance) + LEAST_SPREAD**2))


def _whitened(weights: FloatArray, covariance: FloatArray) -> FloatArray:
    variances, vectors = np.linalg.eigh(weights.T @ covariance @ weights)
    return np.asarray(weights @ vectors / np.sqrt(np.maximum(variances, LEAST_SPREAD**2)))


def _rising(weights: FloatArray, covariance: FloatArray, axes: FloatArray) -> FloatArray:
    return weights * _signs(weights.T @ covariance, axes)


def _signs(patterns: FloatArray, axes: FloatArray) -> FloatArray:
    """So that each rises with the features, on balance.

    Any rule has a boundary, near which another sample flips the sign, and a plain sum's is the
    shortest. The signed squares decide where that sum is 0, as it is for shares of a whole.
    """
    patterns = patterns @ axes[: patterns.shape[1]]
    sizes = np.linalg.norm(patterns, axis=1, keepdims=True)
    return np.where(np.sum(patterns * (sizes + np.abs(patterns)), axis=1) < 0, -1.0, 1.0)


def projected(
    model: Model, rank: int, rows: Rows, checked: Rows, pca: Components, on: FloatArray | None
) -> Projected:
    """In the fewest steps that are as good as any on the `checked` rows."""
    full, (values, weights) = Projected.onto(model, rank, checked.values, MOST_STEPS), checked

    def error(steps: int) -> float:
        own = Model.of(replace(full, steps=steps))
        return float(
            weights @ squares(own.given.left(values) - own.decode(own.encode(values, rank)))
        )

    limit = _AS_GOOD * error(MOST_STEPS)
    steps = next((each for each in range(1, MOST_STEPS) if error(each) <= limit), MOST_STEPS)
    return like_components(replace(full, steps=steps), rows, pca, on)


def like_components(model: _Mixed, rows: Rows, pca: Components, on: FloatArray | None) -> _Mixed:
    """In the basis of the linear variables, which repeats. The model must not be mixed yet.

    `on` is (inputs, features), if the rows are scores and not the features themselves.
    """
    centre, whiten, weighted = _whitening(model.encode(rows.values, len(model.mix)), rows.weights)
    patterns = weighted.T @ rows.values[:, : pca.axes.shape[1]] @ pca.axes.T
    features = pca.axes if on is None else pca.axes @ on
    turn = _turn_to_components(patterns, np.diag(pca.variances), features)
    return replace(model, centre=centre, mix=whiten @ turn)


def _whitening(codes: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The codes' mean, what then whitens them, and the whitened codes times their rows' weights."""
    centre = weights @ codes
    variances, axes = principal_components(codes - centre, weights)
    whiten = axes.T / np.maximum(np.sqrt(variances), LEAST_SPREAD)
    return centre, whiten, weights[:, None] * (codes - centre) @ whiten


def standardised(model: NetworkVariables, rows: Rows) -> NetworkVariables:
    """Mean 0 and variance 1 for each variable of a plain model."""
    codes = model.encode(rows.values, model.rank)
    centre = rows.weights @ codes
    spread = np.sqrt(rows.weights @ (codes - centre) ** 2)
    return replace(model, centre=centre, mix=np.diag(1 / np.maximum(spread, LEAST_SPREAD)))


def principal(model: NetworkVariables, rows: Rows, distortion: Distortion) -> NetworkVariables:
    """A predictor's uncorrelated variables of variance 1, from a plain model.

    Training at one rank leaves the latents' basis free. This picks the one in which they explain
    orthogonal patterns of the outputs, which for a linear network is PCA's.
    """
    codes, observed = model.encode(rows.values, model.rank), _observed(model, rows)
    centre, whiten, weighted = _whitening(codes, rows.weights)
    model = replace(model, centre=centre, mix=whiten @ np.linalg.svd(weighted.T @ observed)[0])
    codes = _with_given(model, rows)
    without = [
        rows.weights @ distortion.by_row(observed, model.decode(codes * others))
        for others in 1 - np.eye(model.rank, codes.shape[1])
    ]
    return replace(model, mix=model.mix[:, np.argsort(without)[::-1]])


def most_predictive_first(
    model: NetworkVariables, rows: Rows, distortion: Distortion
) -> NetworkVariables:
    """A predictor's variables, sorted by how much of the targets each one explains alone.

    What removing one adds says little here: a head that divides by it would blow up.
    """
    codes, root = _with_given(model, rows), np.sqrt(rows.weights)[:, None]
    wanted = root * _observed(model, rows)
    left = []
    for alone in np.hstack([np.eye(model.rank), np.ones((model.rank, model.given))]):
        design = root * with_ones(distortion.mean(model.decode(codes * alone)))
        left.append(np.sum((wanted - design @ np.linalg.lstsq(design, wanted, 1e-4)[0]) ** 2))
    return replace(model, mix=model.mix[:, np.argsort(left, kind="stable")])


def signed(model: NetworkVariables, rows: Rows) -> NetworkVariables:
    """Make each variable rise with the feature or target that it covaries with most."""
    codes = model.encode(rows.values, model.rank)
    signs = covariance_signs(codes, _observed(model, rows), rows.weights)
    return replace(model, mix=model.mix * signs)


def _with_given(model: NetworkVariables, rows: Rows) -> FloatArray:
    """Its codes, as its decoder reads them."""
    inputs = rows.values[:, : len(model.autoencoder.input_scale) + model.given]
    return Model.of(model).encode(inputs, model.rank)


def _observed(model: NetworkVariables, rows: Rows) -> FloatArray:
    return rows.values[:, -model.autoencoder.outputs :]
