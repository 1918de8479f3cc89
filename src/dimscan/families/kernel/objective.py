"""How good a set of weights is, with the decoder solved exactly for it: variable projection."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from dimscan.families.kernel.ridge import Regression
from dimscan.families.kernel.samples import Sample
from dimscan.models.kernel_decoder import KernelDecoder, with_ones
from dimscan.stats.lbfgs import descent
from dimscan.util.arrays import FloatArray

_FLOOR = 1e-7  # of the variance, so that the logarithm stops chasing rounding
_SHRINKAGE = 1e-3  # on the squared weights; without it the radial functions narrow at every rank
_TRIAL_STEPS, _MOST_STEPS, _PATIENCE = 3, 30, 4
_PROGRESS = 0.003  # in the logarithm of an error
_SLACK = 0.02  # validation errors as close as this do not tell two steps apart


class Trial(NamedTuple):
    weights: FloatArray  # (inputs, rank)
    value: float
    gradient: FloatArray
    score: float  # as `value`, with the validation error
    error: float  # on validation rows
    decoder: KernelDecoder


@dataclass(frozen=True)
class Objective:
    """ln(penalised error) + pull × ln(a linear decoder's error) + shrinkage × ‖W‖².

    The weights are not normalised, so they set the widths of the radial functions too. Many of
    them rebuild the rows about equally well. The second term, least at PCA's axes, picks one.
    """

    rows: Sample
    centres: FloatArray  # (centres, inputs)
    checked: Sample
    variance: float  # of the outputs
    noise: float  # the share of it that is expected to be left
    pull: float

    def __call__(self, weights: FloatArray) -> Trial:
        rows, checked, narrow = self.rows, self.checked, weights.astype(np.float32)
        points, centres = rows.inputs @ narrow, self.centres @ narrow
        fit = Regression(points, centres, rows)
        decoder = fit.solved(penalty := fit.penalty_for(self.noise))
        coefficients, floor = decoder.coefficients, _FLOOR * self.variance
        residuals = fit.linear_residuals - fit.curved @ coefficients
        curved_error = _size(residuals) + penalty * _size(coefficients) + floor
        linear_error = _size(fit.linear_residuals) + floor

        # The decoder is at its best, so moving it along with the weights adds nothing.
        pulls = np.matmul(residuals * rows.weights[:, None], coefficients.T, out=fit.curved)
        pulls /= fit.radial
        on_points, on_centres = pulls @ with_ones(centres), pulls.T @ with_ones(points)
        by_point = points * on_points[:, -1:] - on_points[:, :-1]
        by_point += residuals @ decoder.slopes[:-1].T * fit.roots
        linear = fit.linear_residuals @ fit.linear_slopes[:-1].T * fit.roots
        by_point += np.float32(self.pull * curved_error / linear_error) * linear
        by_centre = centres * on_centres[:, -1:] - on_centres[:, :-1]
        slope = (rows.inputs.T @ by_point + self.centres.T @ by_centre) / curved_error

        error = checked.error(checked.outputs - decoder(checked.inputs @ narrow))
        anchor = self.pull * np.log(linear_error)
        value = np.log(curved_error) + anchor + _SHRINKAGE * _size(weights)
        gradient = 2 * (_SHRINKAGE * weights - slope)
        return Trial(weights, value, gradient, np.log(error + floor) + anchor, error, decoder)

    def minimised(self, starts: Iterable[FloatArray], most_steps: int | None = None) -> Trial:
        """A few steps from each start, and then many from the one that validation rows prefer."""
        most_steps = most_steps or _MOST_STEPS
        descents = [
            _Descent(self, start).advanced(min(_TRIAL_STEPS, most_steps)) for start in starts
        ]
        chosen = min(descents, key=lambda each: each.best.score)
        return chosen.advanced(max(0, most_steps - _TRIAL_STEPS)).best


class _Descent:
    """It keeps the latest step that is about as good as any on validation rows."""

    def __init__(self, objective: Objective, start: FloatArray) -> None:
        self._steps = descent(objective, start)
        self.best = self._last = next(self._steps)
        self._least, self._idle = self.best.score, 0

    def advanced(self, steps: int) -> "_Descent":
        for trial in islice(self._steps, steps):
            acceptable = trial.score < self._least + _SLACK
            falls = self._last.value - trial.value > _PROGRESS
            gains = trial.score < self._least - _PROGRESS or (acceptable and falls)
            self.best = trial if acceptable else self.best
            self._last, self._least = trial, min(self._least, trial.score)
            self._idle = 0 if gains else self._idle + 1
            if self._idle >= _PATIENCE:
                break
        return self


def _size(values: FloatArray) -> float:
    return float(np.vdot(values, values))
