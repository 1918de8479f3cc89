"""Fit a least-squares model's logits by the true distortion, in a few reweighted steps."""

from collections.abc import Sequence

import numpy as np

from dimscan.data.rows import Rows
from dimscan.distortion.base import NUMPY, Distortion
from dimscan.distortion.shares import ShareLoss
from dimscan.models.base import Model
from dimscan.models.calibrated import Calibrated, guesses_by_rank, share_loss
from dimscan.stats.newton import damping, solved
from dimscan.util.arrays import BoolArray, FloatArray

_VALUES, _ROWS = 1 << 20, (1000, 20_000)
_EVERY_RANK, _GROWTH = 8, 1.2  # past this rank, ever more share their coefficients
_PENALTIES = np.array([0.3, 1.0, 0.1])  # in rows, toward the guess as it is
_MOST_STEPS, _SETTLED = 10, 3e-3  # of the deviance at the start


def calibrated(
    model: Model, ranks: Sequence[int], distortion: Distortion, train: Rows, holes: BoolArray | None
) -> Calibrated:
    """For these ranks, which rise. `holes` are those of the training rows."""
    loss, columns = share_loss(distortion)
    count = int(np.clip(_VALUES // len(columns), *_ROWS))
    chosen, weights = train.sample_places(count, np.random.default_rng(0))
    values = train.values[chosen]
    weights = (weights[:, None] * len(chosen)).astype(np.float32)
    weights = weights if holes is None else weights * ~holes[chosen][:, columns]
    fitted = [ranks[0]]
    for rank in ranks[1:]:
        fitted += [rank] * (
            rank <= _EVERY_RANK or rank >= _GROWTH * fitted[-1] or rank == ranks[-1]
        )
    plain = np.array([np.log(loss.prior), np.ones(len(columns)), np.zeros(len(columns))])
    found, last = [], plain
    codes = model.encode(values, fitted[-1])
    for rank, outputs in zip(fitted, guesses_by_rank(model, codes, fitted), strict=True):
        if rank:
            last = _refitted(loss, values[:, columns], outputs[:, columns], weights, last, plain)
        found.append(last if rank else plain * [[1], [0], [0]])
    return Calibrated(model, loss, columns, np.array(fitted), np.array(found, np.float32))


def _refitted(
    loss: ShareLoss,
    observed: FloatArray,
    outputs: FloatArray,
    weights: FloatArray,
    start: FloatArray,
    plain: FloatArray,
) -> FloatArray:
    guesses, values = loss.unscaled(outputs), loss.values(observed)
    terms = np.stack([np.ones_like(guesses), loss.log_ratios(guesses), guesses])
    first, second = np.triu_indices(len(terms))
    found, matrices = start, np.empty((guesses.shape[1], len(terms), len(terms)))
    logits = np.einsum("kij,kj->ij", terms, start.astype(np.float32))
    enough = _SETTLED * np.sum(weights * loss.deviance(observed, logits, NUMPY))
    for _ in range(_MOST_STEPS):
        residuals, curvatures = (each * weights for each in loss.working(values, logits))
        slopes = np.einsum("kij,ij->jk", terms, residuals) - _PENALTIES * (found - plain).T
        weighted = terms * curvatures
        for k, m in zip(first, second, strict=True):
            matrices[:, k, m] = matrices[:, m, k] = np.einsum("ij,ij->j", weighted[k], terms[m])
        ahead = solved(matrices * (1 + 1e-5 * np.eye(len(terms))) + np.diag(_PENALTIES), slopes).T
        changes = np.einsum("kij,kj->ij", terms, ahead.astype(np.float32))
        factors = damping(np.maximum(changes.max(axis=0), -changes.min(axis=0)))
        found, logits = found + ahead * factors, logits + changes * factors
        if np.vdot(ahead.T, slopes) < enough:
            break
    return found
