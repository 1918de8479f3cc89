"""Factors of counts: a row's shares are softmax([codes, covariates, 1] @ loadings), as in GLM-PCA.

Rows' codes and columns' loadings take Newton steps in turn (Townes et al. 2019). The covariates
are known, and there may be none.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dimscan.numerics.arrays import (
    FloatArray,
    cached_slices,
    eigenvectors,
    slices,
    squares,
    with_ones,
)
from dimscan.numerics.deferred import gammaln
from dimscan.numerics.optimise import damping, pairs_of, solved, step_length, unpacked
from dimscan.numerics.threads import in_threads

_MOST_STEPS, _LONGEST_STEP, _RETREAT = 24, 2.0, 0.25  # of a row's codes, whose spread is 1
_SLACK = 1e-6  # of a row's total: float32's rounding of its likelihood
_LOADING_PENALTY, _COVARIATE_PENALTY = 10.0, 2.0  # a level is 1 above the others
_MOST_JOINT = 16  # covariates. More are mostly levels, which share no rows, so each steps alone
_COVARIATE_STEPS = 4  # before there is any factor
_SETTLED, _SETTLED_IF_ROUGH = 0.1, 3.0  # in χ²; one more step is taken, which squares it
_SETTLED_IN_FITTING, _LEAST_SAVED = 30.0, 0.003
# With more factors, the first steps are rough ones, of so many conjugate gradients. More of those
# would magnify rounding, so rows that are slow to settle end with exact steps.
_MOST_EXACT, _ROUGH_STEPS = 12, (2, 3, 6)
_FREE = 1e-3  # the penalty on an intercept
_SUMMED_VALUES, _SUMMED_ROWS = 1 << 18, 256  # each block gives a matrix for every column
_POWER_STEPS, _SPARE_AXES, _FARTHEST_START = 4, 3, 4.0
LARGEST_LOGIT = 40.0  # its exponential, and a sum of many, fit in float32

_Result = TypeVar("_Result")


class Counted(NamedTuple):
    """Rows of counts, in float32."""

    counts: FloatArray  # (rows, features)
    weights: FloatArray  # (rows,), with a mean of 1
    covariates: FloatArray  # (rows, any)
    dispersion: float
    threads: int | None = 1

    def terms(self, codes: FloatArray) -> FloatArray:
        """What the loadings multiply."""
        return with_ones(np.hstack([codes, self.covariates]), np.float32)

    def line(self, values: FloatArray) -> FloatArray:
        """Their regression on [covariates, 1]. A covariate that never varies gets no slope."""
        shares = self.weights / self.weights.sum()
        centred = self.covariates - (centre := shares @ self.covariates.astype(np.float64))
        weighted = centred.T * self.weights
        slopes = np.linalg.solve(weighted @ centred + np.eye(len(centre)), weighted @ values)
        return np.vstack([slopes, shares @ values - centre @ slopes])

    def by_block(self, function: Callable[[slice], _Result]) -> list[_Result]:
        return in_threads(function, cached_slices(self.counts), self.threads)

    def sums(self, function: Callable[[slice], Sequence[Any]]) -> list[Any]:
        """Of its results over the blocks, in an order that no number of threads changes."""

        def add(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
            return [a + b for a, b in zip(first, second, strict=True)]

        size = max(_SUMMED_ROWS, _SUMMED_VALUES // self.counts.shape[1])
        return list(reduce(add, in_threads(function, slices(len(self.counts), size), self.threads)))


class Factors(NamedTuple):
    codes: FloatArray  # (rows, rank), of mean 0 and variance 1, correlated with no other term
    loadings: FloatArray  # (rank + covariates + 1, features), the intercepts last

    @property
    def slopes(self) -> FloatArray:
        """The codes' own loadings."""
        return self.loadings[: self.codes.shape[1]]


def projected(
    counts: FloatArray,
    loadings: FloatArray,
    dispersion: float,
    guess: Any = 0,
    rough: bool = False,
    known: int = 0,
) -> FloatArray:
    """Each row's likeliest codes, under a standard normal prior.

    If `rough` ones will do, many are found only to within a fraction of their own uncertainty.
    The last `known` columns of the guess, and of the result, are the covariates.
    """
    start: FloatArray = np.zeros((len(counts), len(loadings) - 1)) + guess
    if not (len(counts) and len(loadings) - 1 > known):
        return start
    posterior = _Posterior(loadings, dispersion, rough, known)
    if not isinstance(counts, np.ndarray):  # they are being traced into a graph
        return posterior.unrolled_modes(counts, start)
    return posterior.modes(counts, start, posterior.settled)


class _Posterior:
    """Of a row's codes, given the loadings. Its `known` covariates follow them, and never move."""

    def __init__(self, loadings: FloatArray, dispersion: float, rough: bool, known: int) -> None:
        self._loadings, self._dispersion = loadings, dispersion
        self._rank = rank = len(loadings) - 1 - known
        self._rough_steps = len(_ROUGH_STEPS) * (rough and rank > _MOST_EXACT)
        self.settled = _SETTLED_IF_ROUGH if self._rough_steps else _SETTLED
        self._terms = with_ones(loadings[:rank].T, loadings.dtype)
        # A lambda would refer back to this object, and keep the array until a collection.
        self._pairs = cache(partial(pairs_of, self._terms))

    def modes(
        self, counts: FloatArray, start: FloatArray, settled: float, threads: int | None = 1
    ) -> FloatArray:
        def of(at: slice) -> FloatArray:
            return self._mode(counts[at], start[at], settled)

        return np.vstack(in_threads(of, cached_slices(counts), threads))

    def _mode(self, counts: FloatArray, start: FloatArray, settled: float) -> FloatArray:
        """A step that lowers a row's likelihood is taken back, and tried again shorter."""
        codes, moves, least = start.copy(), np.zeros(start.shape), np.full(len(start), np.inf)
        rows, totals = np.arange(len(codes)), counts.sum(axis=1)
        if has_holes := np.isnan(totals).any():
            totals = np.nansum(counts, axis=1)
        for turn in range(_MOST_STEPS):
            tried = codes[rows] + moves[rows]
            losses, ahead, gains = self._step(counts, totals[rows, None], tried, turn, has_holes)
            better = losses < (least + _SLACK * totals)[rows]
            done = better & (gains < settled)
            codes[rows[better]], least[rows[better]] = tried[better], losses[better]
            moves[rows] = np.where(better[:, None], ahead, _RETREAT * moves[rows])
            codes[rows[done]] += moves[rows[done]]
            if done.all():
                break
            rows, counts = rows[~done], counts[~done] if done.any() else counts
        return codes

    def unrolled_modes(self, counts: FloatArray, start: FloatArray) -> FloatArray:
        """The same steps for a graph, which cannot drop rows. A settled row moves no more."""
        codes, moves, least = start, np.zeros(start.shape), np.full(len(start), np.inf)
        totals, unsettled = counts.sum(axis=1), np.ones(len(start), bool)
        for turn in range(_MOST_STEPS):
            tried = codes + moves
            losses, ahead, gains = self._step(counts, totals[:, None], tried, turn)
            better = unsettled & (losses < least + _SLACK * totals)
            done = better & (gains < self.settled)
            codes, least = np.where(better[:, None], tried, codes), np.where(better, losses, least)
            moves = np.where(better[:, None], ahead, _RETREAT * moves)
            codes, unsettled = codes + moves * done[:, None], unsettled & ~done
        return codes

    def _step(
        self,
        counts: FloatArray,
        totals: FloatArray,
        codes: FloatArray,
        turn: int,
        has_holes: bool = False,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Minus its logarithm; Newton's step, cut to the longest; and the χ² of the whole step."""
        terms, dispersion = self._terms, self._dispersion
        # With no guess all rows start at 0, where they have the same shares.
        distinct = codes[:1] if isinstance(codes, np.ndarray) and not codes.any() else codes
        logits = with_ones(distinct, terms.dtype) @ self._loadings
        codes, padding = codes[:, : self._rank], np.eye(self._rank, codes.shape[1])
        if has_holes:  # which get no share
            logits, counts = np.where(np.isnan(counts), -1e3, logits), np.nan_to_num(counts)
        logs, shares = _shares(logits)
        # A code moves each logarithm of a share by its loading, less the row's mean loading.
        centres = (shares @ terms).astype(np.float64)
        if dispersion:
            residuals, weights = _count_terms(counts, shares * totals, dispersion)
            sums, depths = residuals @ terms, np.ones(1, np.float32)
        else:
            sums, weights, depths = counts @ terms - totals * centres, shares, totals
        slopes = _centred(sums, centres := centres[:, :-1]) - codes
        if turn < self._rough_steps:
            ahead = self._conjugate(depths * weights, centres, slopes, _ROUGH_STEPS[turn])
        else:
            grams = unpacked(depths * (weights @ self._pairs()))
            halves = grams[:, -1, :-1] - grams[:, -1, -1:] * centres / 2
            crossed = halves[:, None] * centres[..., None]
            curvatures = grams[:, :-1, :-1] - crossed - crossed.mT + np.eye(codes.shape[1])
            ahead = solved(curvatures, slopes)
        gains = np.einsum("ij,ij->i", ahead, slopes)
        ahead /= np.maximum(1, np.sqrt(squares(ahead)) / _LONGEST_STEP)[:, None]
        return (
            squares(codes) / 2 + _losses(counts, logs, shares, dispersion),
            ahead @ padding,
            gains,
        )

    def _conjugate(
        self, weights: FloatArray, centres: FloatArray, slopes: FloatArray, steps: int
    ) -> FloatArray:
        """Newton's step by conjugate gradients, scaled by the diagonal. No matrix is formed."""
        terms, across, sums = self._terms, self._terms.T.copy(), weights @ self._terms
        crossed = centres * (sums[:, :-1] + _centred(sums, centres))
        diagonal = 1 + np.maximum(weights @ terms[:, :-1] ** 2 - crossed, 0)
        ahead, way, before = 0 * slopes, 0 * slopes, np.ones(1)
        for _ in range(steps):
            size = np.vecdot(slopes, scaled := slopes / diagonal)[:, None] + 1e-20
            way, before = scaled + size / before * way, size
            whole = np.concatenate([way, -np.vecdot(centres, way)[:, None]], axis=1)
            bent = _centred((whole.astype(terms.dtype) @ across * weights) @ terms, centres) + way
            length = size / (np.vecdot(way, bent)[:, None] + 1e-20)
            ahead, slopes = ahead + length * way, slopes - length * bent
        return ahead


def _centred(sums: FloatArray, centres: FloatArray) -> FloatArray:
    """Sums over loadings and then over ones, as if each row's centre had been taken off."""
    return sums[:, :-1] - centres * sums[:, -1:]


def _losses(
    counts: FloatArray, logs: FloatArray, shares: FloatArray, dispersion: float
) -> FloatArray:
    """Each row's minus log-likelihood, but for what no share changes."""
    losses: FloatArray = -np.vecdot(counts, logs).astype(np.float64)
    if dispersion:
        spreads = np.log1p(dispersion * counts.sum(axis=1, keepdims=True) * shares)
        losses += np.vecdot(counts + 1 / dispersion, spreads)
    return losses


def regressed(rows: Counted, codes: FloatArray, start: FloatArray) -> tuple[FloatArray, float]:
    """The loadings of these codes after one more step, and the deviance that the step saved."""
    terms, (counts, weights, covariates, dispersion, _) = rows.terms(codes), rows
    sizes = codes.shape[1], covariates.shape[1], 1
    penalties = np.repeat([_LOADING_PENALTY, _COVARIATE_PENALTY, _FREE], sizes)
    alone = np.repeat([False, covariates.shape[1] > _MOST_JOINT, False], sizes)

    def sums(at: slice) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        rooted = terms[at] * np.sqrt(weights[at, None])
        logs, shares = _shares(terms[at] @ start)
        residuals, curvatures = column_terms(counts[at], shares, dispersion)
        return (
            float(weights[at] @ _losses(counts[at], logs, shares, dispersion)),
            residuals.T @ (terms[at] * weights[at, None]),
            curvatures.T @ pairs_of(rooted[:, ~alone]),
            curvatures.T @ rooted[:, alone] ** 2,
        )

    def loss_after(length: float) -> float:
        moved = start + length * ahead
        losses = rows.by_block(
            lambda at: weights[at] @ _losses(counts[at], *_shares(terms[at] @ moved), dispersion)
        )
        return float(sum(losses) + penalties @ squares(moved) / 2)

    loss, slopes, grams, diagonals = rows.sums(sums)
    steps = slopes - penalties * start.T
    steps[:, ~alone] = solved(unpacked(grams) + np.diag(penalties[~alone]), steps[:, ~alone])
    steps[:, alone] = steps[:, alone] / (diagonals + penalties[alone]) @ _seen(terms[:, alone])
    ahead = steps.T.astype(np.float32)
    ahead *= np.min(rows.by_block(lambda at: damping(terms[at] @ ahead)), axis=0)
    length, after = step_length(loss_after, before := loss + penalties @ squares(start) / 2)
    return start + length * ahead, 2 * float(before - after)


def _seen(terms: FloatArray) -> FloatArray:
    """The projector onto the directions in which they vary. An unseen level then stays average."""
    centred = terms - terms.mean(axis=0, dtype=np.float64)
    return np.asarray(np.linalg.pinv(gram := centred.T @ centred, 1e-9, hermitian=True) @ gram)


def no_factors(rows: Counted) -> Factors:
    totals, known = rows.weights @ rows.counts + 0.5, rows.covariates.shape[1]
    codes = np.zeros((len(rows.counts), 0))
    loadings = np.pad(np.log(totals / totals.sum())[None], ((known, 0), (0, 0)))
    for _ in range(_COVARIATE_STEPS if known else 0):
        loadings, _ = regressed(rows, codes, loadings)
    return Factors(codes, loadings)


def grown(
    rows: Counted, before: Factors, added: int, rounds: int, rng: np.random.Generator
) -> Factors:
    """With more factors, which start along the leading axes of what the others miss.

    It takes at most so many rounds, and ends when one saves little of that misfit.
    """
    start, misfit = _missed(rows, before, added, rng)
    codes = np.hstack([before.codes, start])
    loadings = np.insert(before.loadings, [len(before.slopes)] * added, 0, axis=0)
    for _ in range(rounds):
        loadings, saved = regressed(rows, codes, loadings)
        codes = _improved(rows, codes, loadings)
        codes, loadings = _standardised(rows, codes, loadings)
        if saved < _LEAST_SAVED * misfit:
            break
    return Factors(codes, loadings)


def from_scores(rows: Counted, scores: FloatArray, rounds: int) -> Factors:
    """As many factors as these rows have uncorrelated `scores`, fitted all at once."""
    codes = scores / (scores.std(axis=0) + 1e-20)
    start = np.pad(no_factors(rows).loadings, ((codes.shape[1], 0), (0, 0)))
    loadings, _ = regressed(rows, codes, start)
    for turn in range(rounds):
        codes = _improved(rows, codes, loadings) if turn else codes.astype(np.float64)
        codes, loadings = _standardised(rows, codes, regressed(rows, codes, loadings)[0])
    return Factors(codes, loadings)


def _improved(rows: Counted, codes: FloatArray, loadings: FloatArray) -> FloatArray:
    posterior = _Posterior(loadings, rows.dispersion, True, rows.covariates.shape[1])
    start = np.hstack([codes, rows.covariates])
    found = posterior.modes(rows.counts, start, _SETTLED_IN_FITTING, rows.threads)
    return found[:, : codes.shape[1]]


def _missed(
    rows: Counted, factors: Factors, count: int, rng: np.random.Generator
) -> tuple[FloatArray, float]:
    """Scores of the residuals, on a scale where every count has about the same noise; and their
    sum of squares, which is roughly the deviance."""
    totals, alpha = rows.counts.sum(axis=1, keepdims=True), rows.dispersion
    terms, residuals = rows.terms(factors.codes), np.empty_like(rows.counts)

    def fill(at: slice) -> None:
        means = totals[at] * _shares(terms[at] @ factors.loadings)[1]
        observed, expected = (
            np.arcsinh(np.sqrt(alpha * x)) if alpha else np.sqrt(x)
            for x in (rows.counts[at], means)
        )
        np.subtract(observed, expected, out=residuals[at])

    rows.by_block(fill)
    # A root's mean lies below the mean's root by an amount that follows the depth.
    logs = np.log1p(totals[:, 0])
    depths = np.linalg.qr(np.vander(logs - logs.mean(), 3))[0].astype(np.float32)
    axes = rng.standard_normal((residuals.shape[1], count + _SPARE_AXES), np.float32)
    for step in range(_POWER_STEPS):
        scores = residuals @ axes
        scores -= depths @ (depths.T @ scores)
        axes = np.linalg.qr(residuals.T @ scores)[0] if step < _POWER_STEPS - 1 else axes
    scores = np.linalg.svd(scores, full_matrices=False)[0][:, :count]
    scores = scores / (1 if alpha else np.sqrt(totals + 1))
    scores = np.clip(scores / (scores.std(axis=0) + 1e-20), -_FARTHEST_START, _FARTHEST_START)
    return scores, 4 * float(rows.weights @ squares(residuals)) / (alpha or 1)


def _standardised(rows: Counted, codes: FloatArray, loadings: FloatArray) -> Factors:
    """The same shares. The first codes move them most, and each rises with its main features."""
    weights, (slopes, rest) = (
        rows.weights / rows.weights.sum(),
        np.vsplit(loadings, [codes.shape[1]]),
    )
    line = rows.line(codes)
    codes, rest = codes - with_ones(rows.covariates) @ line, rest + line @ slopes
    variances, axes = np.linalg.eigh(codes.T * weights @ codes)
    spreads, shares = np.sqrt(np.maximum(variances, 1e-2)), _shares(rest[-1:])[1][0]
    slopes = (axes * spreads).T @ (slopes - (slopes @ shares)[:, None])
    turn = eigenvectors(slopes * shares @ slopes.T)
    turn = turn * np.where((turn.T @ slopes) ** 3 @ shares < 0, -1, 1)
    loadings = np.vstack([turn.T @ slopes, rest]).astype(np.float32)
    return Factors(codes @ (axes / spreads) @ turn, loadings)


def means_of(
    counts: FloatArray,
    loadings: FloatArray,
    dispersion: float,
    covariates: FloatArray | None = None,
) -> FloatArray:
    """What the loadings expect of these rows, and in any holes, at their likeliest codes."""
    known = counts[:, :0] if covariates is None else covariates
    guess = np.pad(known, ((0, 0), (len(loadings) - 1 - known.shape[1], 0)))
    terms = projected(counts, loadings, dispersion, guess, known=known.shape[1])
    shares = _shares(with_ones(terms, loadings.dtype) @ loadings)[1]
    depths = np.nansum(counts, axis=1) / np.sum(shares, axis=1, where=np.isfinite(counts))
    return np.asarray(depths[:, None] * shares)


def log_likelihood(counts: FloatArray, means: FloatArray, dispersion: float) -> float:
    """The mean over the cells. A dispersion of 0 is Poisson's distribution."""
    counts, means = counts.astype(np.float64), means.astype(np.float64)
    levels, times = np.unique(counts.round(), return_counts=True)  # since Γ is slow
    shared = np.vdot(counts, np.log(means + 1e-300)) - times @ gammaln(levels + 1)
    if not dispersion:
        return float(shared - means.sum()) / counts.size
    size = 1 / dispersion
    own = times @ (gammaln(levels + size) - gammaln(size) + levels * np.log(dispersion))
    return float(shared + own - np.vdot(counts + size, np.log1p(dispersion * means))) / counts.size


def _shares(logits: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Their logarithms, in place, and themselves."""
    logits -= logits.max(axis=1, keepdims=True)
    shares = np.maximum(logits, -LARGEST_LOGIT)
    np.exp(shares, out=shares)
    totals = shares.sum(axis=1, keepdims=True)
    logits -= np.log(totals)
    shares *= 1 / totals
    return logits, shares


def _count_terms(
    counts: FloatArray, means: FloatArray, dispersion: float
) -> tuple[FloatArray, FloatArray]:
    """The log-likelihood's first derivative in ln(mean), and minus its second."""
    if not dispersion:
        return counts - means, means
    shrunk = 1 / (1 + dispersion * means)
    return (counts - means) * shrunk, means * (1 + dispersion * counts) * shrunk * shrunk


def column_terms(
    counts: FloatArray, shares: FloatArray, dispersion: float
) -> tuple[FloatArray, FloatArray]:
    """The same in one column's logit, with a curvature that is safe for a step."""
    means = shares * counts.sum(axis=1, keepdims=True)
    slopes, curvatures = _count_terms(counts, means, dispersion)
    if dispersion:  # what one column gains, all others lose; for Poisson's, that cancels
        curvatures = np.maximum(curvatures, means / (1 + dispersion * means))
        lost, stiffness = slopes.sum(axis=1, keepdims=True), curvatures.sum(axis=1, keepdims=True)
        slopes -= shares * lost
        curvatures += shares * (shares * stiffness + np.abs(lost))
    return slopes, curvatures
