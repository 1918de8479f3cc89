"""The best linear prediction: a model to beat, a start for others, and a folding test's null."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.numerics.arrays import FloatArray, row_slices
from dimscan.numerics.regression import Line, logistic, ridge
from dimscan.numerics.rows import Parts
from dimscan.numerics.threads import one_thread

_SAMPLE_ROWS = 30_000  # for logistic fits, and for choosing among lines
_EVERY_COUNT, _GROWTH = 64, 1.15  # of components: each up to the first, and then fewer
_PENALTIES_A_DECADE = 2
_HEAVIEST, _LIGHTEST = 100.0, 1e-3  # times the largest variance, and times the smallest
_UNCHOSEN = 0.05  # of the mean variance: the penalty where there are no rows to choose one on
_OVERFITTED = 1.5  # times the least error; lighter penalties would only be slower, and worse


class LinearFits(NamedTuple):
    line: Line  # the best on validation rows, at full rank
    penalty: float
    leading: list[Line]  # on more and more of the leading components, from none


class LineSolver:
    """Ridge regressions, or for classes multinomial logistic ones.

    Each row holds principal-component scores of these `variances`, and then its targets.
    """

    def __init__(
        self, parts: Parts, variances: FloatArray, distortion: Distortion, seed: int
    ) -> None:
        self._parts, self._variances, self._distortion = parts, variances, distortion
        self._inputs, rng = len(variances), np.random.default_rng(seed)
        self._train, self._checked = (rows.sample(_SAMPLE_ROWS, rng) for rows in parts[:2])
        null = distortion.null_outputs(parts.train.values.shape[1] - self._inputs)
        self.null = Line(null[:0], null[0])

    def best(self, chooses: bool = True) -> LinearFits:
        """Validation rows choose the penalty, and whether to drop the later components instead."""
        with one_thread():
            if not chooses:
                penalty = _UNCHOSEN * float(self._variances.mean())
                line = self.fitted(self.null.widened(self._inputs), penalty)
                return LinearFits(line, penalty, self._on_leading(penalty))
            penalty, penalised = self._best_penalised()
            leading = self._on_leading(penalty)
            return LinearFits(min([penalised, *leading[1:]], key=self._error), penalty, leading)

    def fitted(self, start: Line, penalty: float, rank: int | None = None) -> Line:
        """On as many components as `start` has slopes. A ridge fit is always of full rank."""
        if self._distortion.is_categorical:
            values, weights = self._train
            return logistic(values, values[:, self._inputs :], weights, penalty, start, rank)
        count = len(start.slopes)
        return ridge(self._covariances[:count], self._variances[:count], penalty)

    def _error(self, line: Line) -> float:
        values, weights = self._checked
        return float(weights @ self._distortion.by_row(values[:, self._inputs :], line(values)))

    def _best_penalised(self) -> tuple[float, Line]:
        heaviest, lightest = _HEAVIEST * self._variances[0], _LIGHTEST * self._variances[-1]
        count = round(_PENALTIES_A_DECADE * np.log10(heaviest / lightest)) + 1
        line, tried = self.null.widened(self._inputs), []
        for penalty in np.geomspace(heaviest, lightest, count).tolist():
            line = self.fitted(line, penalty)
            tried.append((self._error(line), penalty, line))
            overfitted = tried[-1][0] > _OVERFITTED * min(error for error, *_ in tried)
            if overfitted and self._distortion.is_categorical:
                break
        return min(tried, key=lambda each: each[0])[1:]

    def _on_leading(self, penalty: float) -> list[Line]:
        """Principal-component regression. Only the logistic kind needs a penalty."""
        lines, penalty = [self.null], penalty if self._distortion.is_categorical else 0
        while (count := len(lines[-1].slopes)) < self._inputs:
            count = min(self._inputs, count + 1 if count < _EVERY_COUNT else round(_GROWTH * count))
            lines.append(self.fitted(lines[-1].widened(count), penalty))
        return lines

    @cached_property
    def _covariances(self) -> FloatArray:
        """(inputs, outputs), over all training rows."""
        (values, weights), inputs = self._parts.train, self._inputs
        parts = (
            values[block, :inputs].T * weights[block] @ values[block, inputs:]
            for block in row_slices(values)
        )
        return np.asarray(sum(parts))
