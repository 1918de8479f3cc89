"""Does a predictor follow the shape of its targets, or only fill their space?"""

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation.folding import Folding, RowMap, torn_share
from dimscan.evaluation.problem import Problem
from dimscan.models.base import Model
from dimscan.stats.pca import project
from dimscan.stats.regression import Line
from dimscan.util.arrays import FloatArray, squares

_SAMPLE_ROWS = 2048  # each is compared with every other


class PredictionFoldingTest:
    """The two tests of `evaluation.folding`, for a curved encoder that predicts several numbers.

    The surrogate has unrelated scores and linear targets, so only folding can gain on it.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, scores = problem, problem.on_all_components
        self._axes = axes = problem.pca.axes[: scores.inputs]
        self._line = problem.linear_fits.line.widened(scores.inputs)
        self._rows = values, weights = problem.parts.validation.sample(_SAMPLE_ROWS, rng)
        joined = np.hstack([project(axes, values[:, : problem.inputs]), problem.observed(values)])
        mixed = Rows(joined, weights).shuffled(_SAMPLE_ROWS, rng)[:, : scores.inputs]
        even = np.full(len(mixed), 1 / len(mixed))
        self._surrogate = Rows(np.hstack([mixed @ axes, self._line(mixed)]), even)

    def __call__(self, model: Model, rank: int, teacher: RowMap) -> Folding:
        """Noise would carry a target to another pass of any sheet, so predictions stand in."""
        problem = self._problem
        can_fold = rank < problem.free_outputs and not model.has_linear_encoder
        if not (can_fold and problem.distortion.outputs_are_means):
            return Folding(0, 0)
        inputs = self._rows.values[:, : problem.inputs]
        codes = model.encode(inputs, rank)
        known = model.decode(codes).astype(np.float64)

        def nearest(targets: FloatArray) -> FloatArray:
            """No encoder reads targets, so a target's code is that of the nearest prediction."""
            return np.asarray(codes[np.argmin(squares(known) - 2 * targets @ known.T, axis=1)])

        wanted = Rows(teacher(inputs), self._rows.weights)
        torn = torn_share(nearest, model.decode, codes, wanted)
        gain, kept = (self._gain(model, rank, rows) for rows in (self._rows, self._surrogate))
        return Folding(torn, max(kept, 0) / gain if gain > 0 else 0)

    def _gain(self, model: Model, rank: int, rows: Rows) -> float:
        """Over reduced-rank regression."""
        problem, (_, weights, patterns) = self._problem, self._problem.linear_modes
        inputs, observed = rows.values[:, : problem.inputs], problem.observed(rows.values)
        line = Line(weights[:, :rank] @ patterns[:rank], self._line.intercept)
        linear, own = (
            problem.distortion.by_row(observed, outputs)
            for outputs in (line(inputs @ self._axes.T), model.decode(model.encode(inputs, rank)))
        )
        return float(rows.weights @ (linear - own))
