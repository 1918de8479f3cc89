"""Factors of counts: a row's shares are softmax([codes, 1] @ loadings), as in GLM-PCA.

Rows' codes and columns' loadings take Newton steps in turn (Townes et al. 2019).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from dimscan.distortion.shares import LARGEST_LOGIT, count_terms
from dimscan.stats.newton import damping, grams, solved
from dimscan.util.arrays import FloatArray, squares

MOST_STEPS, LONGEST_STEP, RETREAT = 24, 2.0, 0.25  # of a row's codes, whose spread is 1
SLACK = 1e-6  # of a row's total: float32's rounding of its likelihood
LOADING_PENALTY = 10.0
_SETTLED = 1e-2  # in χ²; one more step is taken, which squares it
_FREE = 1e-3  # the penalty on an intercept
_BLOCK_VALUES, _BLOCK_ROWS = 1 << 18, 128  # so that a block stays in a core's cache
_POWER_STEPS, _SPARE_AXES, _FARTHEST_START = 3, 3, 4.0


class Counted(NamedTuple):
    """Rows of counts, in float32."""

    counts: FloatArray  # (rows, features)
    weights: FloatArray  # (rows,), with a mean of 1
    dispersion: float


class Factors(NamedTuple):
    codes: FloatArray  # (rows, rank), uncorrelated, with mean 0 and variance 1
    loadings: FloatArray  # (rank + 1, features), the intercepts last


def projected(
    counts: FloatArray,
    loadings: FloatArray,
    dispersion: float,
    start: FloatArray | None = None,
    steps: int = MOST_STEPS,
) -> FloatArray:
    """Each row's likeliest codes, under a standard normal prior.

    A step that lowers a row's likelihood is taken back, and tried again shorter.
    """
    codes = np.zeros((len(counts), len(loadings) - 1)) if start is None else start.copy()
    moves, least = np.zeros(codes.shape), np.full(len(codes), np.inf)
    rows, slack = np.arange(len(codes)), SLACK * counts.sum(axis=1)
    for step in range(steps if codes.size else 0):
        tried = codes[rows] + moves[rows]
        losses, slopes, curvatures = _by_row(counts, tried, loadings, dispersion)
        ahead, better = solved(curvatures, slopes), losses < least[rows] + slack[rows]
        settled = np.einsum("ij,ij->i", ahead, slopes) < _SETTLED
        ahead /= np.maximum(1, np.sqrt(squares(ahead)) / LONGEST_STEP)[:, None]
        codes[rows[better]], least[rows[better]] = tried[better], losses[better]
        moves[rows] = np.where(better[:, None], ahead, RETREAT * moves[rows])
        done = better & (settled | (start is not None and step == steps - 1))
        codes[rows[done]] += moves[rows[done]]
        if done.all():
            break
        rows, counts = rows[~done], counts[~done] if done.any() else counts
    return codes


def _by_row(
    counts: FloatArray, codes: FloatArray, loadings: FloatArray, dispersion: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Minus the log-posterior, the slope of that logarithm, and minus its curvature."""
    terms = np.vstack([loadings[:-1], np.ones_like(loadings[-1])]).T
    totals = counts.sum(axis=1)
    losses = squares(codes) / 2
    centres, slopes = np.empty((2, len(codes), terms.shape[1]))
    weights = np.empty(counts.shape, loadings.dtype)
    for at in _blocks(counts):
        logs, shares = _shares(_with_ones(codes[at], loadings.dtype) @ loadings)
        means = shares * totals[at, None]
        losses[at] -= np.einsum("ij,ij->i", counts[at], logs)
        if dispersion:
            losses[at] += np.einsum(
                "ij,ij->i", counts[at] + 1 / dispersion, np.log1p(dispersion * means)
            )
        residuals, weights[at] = count_terms(counts[at], means, dispersion)
        centres[at], slopes[at] = shares @ terms, residuals @ terms
    # A code moves each logarithm of a share by its loading, less the row's mean loading.
    centring = np.concatenate(
        [
            np.broadcast_to(np.eye(codes.shape[1]), (*codes.shape, codes.shape[1])),
            -centres[:, :-1, None],
        ],
        axis=2,
    )
    curvatures = centring @ grams(weights, terms) @ centring.mT + np.eye(codes.shape[1])
    return losses, (centring @ slopes[..., None])[..., 0] - codes, curvatures


def regressed(
    rows: Counted, terms: FloatArray, start: FloatArray, penalties: FloatArray, steps: int = 1
) -> FloatArray:
    """(terms + 1, features): the shares' logits on these terms and a constant."""
    terms, penalties = _with_ones(terms, np.float32), np.append(penalties, _FREE)
    weighted, found = terms * rows.weights[:, None], start
    curvatures = np.empty(rows.counts.shape, np.float32)
    for _ in range(steps):
        slopes = -penalties[:, None] * found
        for at in _blocks(rows.counts):
            shares = _shares(terms[at] @ found)[1]
            means = shares * rows.counts[at].sum(axis=1, keepdims=True)
            residuals, curvatures[at] = count_terms(rows.counts[at], means, rows.dispersion)
            if rows.dispersion:
                residuals -= shares * residuals.sum(axis=1, keepdims=True)
            slopes += weighted[at].T @ residuals
        matrices = grams(curvatures.T, terms * np.sqrt(rows.weights)[:, None])
        matrices *= 1 + 1e-5 * np.eye(len(penalties))  # above float32's rounding
        ahead = solved(matrices + np.diag(penalties), slopes.T).T.astype(np.float32)
        rises = np.max([(terms[at] @ ahead).max(axis=0) for at in _blocks(rows.counts)], axis=0)
        found = found + ahead * damping(rises)
    return found


def no_factors(rows: Counted) -> Factors:
    totals = rows.weights @ rows.counts + 0.5
    return Factors(np.zeros((len(rows.counts), 0)), np.log(totals / totals.sum())[None])


def grown(
    rows: Counted, before: Factors, added: int, rounds: int, rng: np.random.Generator
) -> Factors:
    """With more factors, which start along the leading axes of what the others miss."""
    codes = np.hstack([before.codes, _missed(rows, before, added, rng)])
    loadings = np.insert(before.loadings, [-1] * added, 0, axis=0)
    for _ in range(rounds):
        loadings = regressed(rows, codes, loadings, np.full(codes.shape[1], LOADING_PENALTY))
        codes = projected(rows.counts, loadings, rows.dispersion, codes, steps=2)
        codes, loadings = _standardised(codes, loadings, rows.weights / rows.weights.sum())
    return Factors(codes, loadings)


def _missed(rows: Counted, factors: Factors, count: int, rng: np.random.Generator) -> FloatArray:
    """Scores of the residuals, on a scale where every count has about the same noise."""
    totals, alpha = rows.counts.sum(axis=1, keepdims=True), rows.dispersion
    means = totals * _shares(_with_ones(factors.codes, np.float32) @ factors.loadings)[1]
    observed, expected = (
        np.arcsinh(np.sqrt(alpha * x)) if alpha else np.sqrt(x) for x in (rows.counts, means)
    )
    residuals = observed - expected
    # A root's mean lies below the mean's root by an amount that follows the depth.
    depths = np.linalg.qr(np.vander(np.log1p(totals[:, 0]) - np.log1p(totals).mean(), 3))[0].astype(
        np.float32
    )
    residuals -= depths @ (depths.T @ residuals)
    axes = rng.standard_normal((residuals.shape[1], count + _SPARE_AXES), np.float32)
    for _ in range(_POWER_STEPS):
        axes = np.linalg.qr(residuals.T @ (residuals @ axes))[0]
    scores = np.linalg.svd(residuals @ axes, full_matrices=False)[0][:, :count]
    scores = scores / (1 if alpha else np.sqrt(totals + 1))
    return np.asarray(
        np.clip(scores / (scores.std(axis=0) + 1e-20), -_FARTHEST_START, _FARTHEST_START)
    )


def _standardised(codes: FloatArray, loadings: FloatArray, weights: FloatArray) -> Factors:
    """The same shares. The first codes move them most, and each rises with its main features."""
    mean = weights @ codes
    codes, slopes, intercepts = codes - mean, loadings[:-1], loadings[-1] + mean @ loadings[:-1]
    variances, axes = np.linalg.eigh(codes.T * weights @ codes)
    spreads, shares = np.sqrt(np.maximum(variances, 1e-2)), _shares(intercepts[None])[1][0]
    slopes = (axes * spreads).T @ (slopes - (slopes @ shares)[:, None])
    turn = np.linalg.eigh(slopes * shares @ slopes.T)[1][:, ::-1]
    turn = turn * np.where((turn.T @ slopes) ** 3 @ shares < 0, -1, 1)
    loadings = np.vstack([turn.T @ slopes, intercepts]).astype(np.float32)
    return Factors(codes @ (axes / spreads) @ turn, loadings)


def means_of(counts: FloatArray, loadings: FloatArray, dispersion: float) -> FloatArray:
    """What the loadings expect of these rows, at their likeliest codes."""
    logits = _with_ones(projected(counts, loadings, dispersion), loadings.dtype) @ loadings
    return np.asarray(counts.sum(axis=1, keepdims=True) * _shares(logits)[1])


def log_likelihood(counts: FloatArray, means: FloatArray, dispersion: float) -> float:
    """The mean over the cells. A dispersion of 0 is Poisson's distribution."""
    counts, means = counts.astype(np.float64), means.astype(np.float64)
    shared = counts * np.log(means + 1e-300) - gammaln(counts + 1)
    if not dispersion:
        return float(np.mean(shared - means))
    size = 1 / dispersion
    own = gammaln(counts + size) - gammaln(size) + counts * np.log(dispersion)
    return float(np.mean(shared + own - (counts + size) * np.log1p(dispersion * means)))


def _shares(logits: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Their logarithms, in place, and themselves."""
    logits -= logits.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logits, -LARGEST_LOGIT))
    totals = shares.sum(axis=1, keepdims=True)
    logits -= np.log(totals)
    shares /= totals
    return logits, shares


def _with_ones(terms: FloatArray, dtype: "np.typing.DTypeLike") -> FloatArray:
    return np.hstack([terms, np.ones((len(terms), 1))], dtype=dtype)


def _blocks(counts: FloatArray) -> Iterator[slice]:
    size = max(_BLOCK_ROWS, _BLOCK_VALUES // counts.shape[1])
    return (slice(start, start + size) for start in range(0, len(counts), size))
