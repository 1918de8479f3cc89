"""Fit a least-squares model's logits by the true distortion, in a few reweighted steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dimscan.columns.distortion import NUMPY, Distortion, ShareLoss
from dimscan.models.base import Model
from dimscan.models.calibration import Calibration, share_loss
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.optimise import damping, solved, step_length, unpacked
from dimscan.numerics.rows import Rows

_VALUES, _ROWS = 1 << 19, (1000, 20_000)
_GROWTH = 1.3  # of the ranks that share coefficients
_PENALTIES = np.array([0.03, 0.1, 0.01])  # in rows, toward the guess as it is
_MOST_STEPS = 12
_SETTLED, _NEGLIGIBLE = 1e-2, 1e-4  # a step's gain: of the deviance, and of that with no variable

_Terms = Sequence[FloatArray]  # the guesses' log-ratios, and the guesses


def calibrated(
    model: Model, ranks: Sequence[int], distortion: Distortion, train: Rows, holes: BoolArray | None
) -> Model:
    """For these ranks, which rise. `holes` are those of the training rows."""
    loss, columns = share_loss(distortion)
    count = int(np.clip(_VALUES // len(columns), *_ROWS))
    chosen, shares = train.sample_places(count, np.random.default_rng(0))
    values, weights = train.values[chosen], (shares[:, None] * len(chosen)).astype(np.float32)
    if holes is not None:
        weights = weights * ~holes[chosen][:, columns]
    fitted, every = [ranks[0]], loss.calibrated_ranks
    for rank in ranks[1:]:
        fitted += [rank] * (rank <= every or rank >= _GROWTH * fitted[-1] or rank == ranks[-1])
    regression = _Regression(loss, values.take(columns, axis=1), weights)
    found, codes, given = [regression.null], model.encode(values, fitted[-1]), model.given.columns
    for rank, outputs in zip(fitted, model.guesses_by_rank(codes, fitted), strict=True):
        guesses, is_informed = loss.unscaled(outputs.take(columns, axis=1)), rank or given
        found.append(regression.fitted(guesses, found[-1]) if is_informed else regression.null)
    calibration = Calibration(loss, columns, np.array(fitted), np.array(found[1:], np.float32))
    return replace(model, calibration=calibration)


class _Regression:
    """Of each column's logit on its guess. Coefficients are (3, columns), as in `Calibration`."""

    def __init__(self, loss: ShareLoss, observed: FloatArray, weights: FloatArray) -> None:
        self._loss, self._weights = loss, weights
        self._score, self._values = loss.against(observed, NUMPY), loss.values(observed)
        self.null = np.pad(np.log([loss.prior], dtype=np.float32), ((0, 2), (0, 0)))
        self._plain = self.null + np.array([[0], [1], [0]], np.float32)
        self._whole = self._deviance(self.null[:1])

    def fitted(self, guesses: FloatArray, earlier: FloatArray) -> FloatArray:
        """From the `earlier` rank's coefficients, or the guesses as they are, if that helps."""
        terms = self._loss.log_ratios(guesses), guesses
        found = self._plain if earlier is self.null else earlier
        if not (least := self._deviance(logits := _combined(found, terms))) < self._whole:
            found, logits, least = self.null, _combined(self.null, terms), self._whole
        for _ in range(_MOST_STEPS):
            # Counts that vary more than the loss allows are worth less, beside the penalty.
            ahead = self._step(terms, logits, found, _PENALTIES * max(1, least / logits.size))
            changes = _combined(ahead, terms)
            changes *= (factors := damping(changes))
            before = least
            length, least = step_length(partial(self._after, logits, changes), before)
            found, logits = found + length * factors * ahead, logits + length * changes
            if before - least < _SETTLED * least + _NEGLIGIBLE * self._whole:
                break
        return found

    def _deviance(self, logits: FloatArray) -> float:
        cells = self._score(logits)
        return float(np.sum(cells * self._weights, axis=1).sum(dtype=np.float64))

    def _after(self, logits: FloatArray, changes: FloatArray, length: float) -> float:
        return self._deviance(logits + length * changes)

    def _step(
        self, terms: _Terms, logits: FloatArray, found: FloatArray, penalties: FloatArray
    ) -> FloatArray:
        def sums(cells: FloatArray, factors: Sequence[FloatArray]) -> list[FloatArray]:
            return [np.einsum("ij,ij->j", cells, each) for each in factors]

        working = self._loss.working(self._values, logits)
        residuals, curvatures = (each * self._weights for each in working)
        grams = [curvatures.sum(axis=0), *sums(curvatures, terms)]
        grams += [*sums(curvatures * terms[0], terms), *sums(curvatures * terms[1], terms[1:])]
        slopes = np.column_stack([residuals.sum(axis=0), *sums(residuals, terms)])
        matrices = unpacked(np.column_stack(grams)) + np.diag(penalties)
        steps = solved(matrices, slopes - penalties * (found - self._plain).T)
        return steps.T.astype(np.float32, order="C")


def _combined(coefficients: FloatArray, terms: _Terms) -> FloatArray:
    return np.asarray(coefficients[0] + coefficients[1] * terms[0] + coefficients[2] * terms[1])
