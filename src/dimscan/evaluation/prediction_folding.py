"""Does a predictor follow the shape of its targets, or only fill their space?"""

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation.folding import Folding, shuffled, torn_share
from dimscan.models.distortion import squares
from dimscan.models.variables import Model
from dimscan.stats.regression import Line, modes
from dimscan.study.supervised.material import Material
from dimscan.util.arrays import FloatArray

_SAMPLE_ROWS = 2048  # each is compared with every other


class FoldTest:
    """The two tests of `models.folding`, for a network that predicts several numbers."""

    def __init__(self, material: Material, line: Line, rng: np.random.Generator) -> None:
        self._material, self._line = material, line
        self._modes = modes(line, material.variances)
        self._rows = material.parts.validation.sample(_SAMPLE_ROWS, rng)
        scores = shuffled(self._rows, _SAMPLE_ROWS, rng)[:, : material.inputs]
        self._surrogate = Rows(
            np.hstack([scores, line(scores)]), np.full(len(scores), 1 / len(scores))
        )

    def __call__(self, model: Model, rank: int, teacher: Model) -> Folding:
        """Noise would carry a target to another pass of any sheet, so predictions stand in.

        The surrogate has unrelated scores and linear targets, so only folding can gain on it.
        """
        (rows, weights), codes = self._rows, model.encode(self._rows.values, rank)
        wanted = Rows(teacher.decode(teacher.encode(rows, teacher.own)), weights)
        torn = torn_share(_Nearest(model, codes), codes, wanted)
        gain, kept = (self._gain(model, rank, rows) for rows in (self._rows, self._surrogate))
        return Folding(torn, max(kept, 0) / gain if gain > 0 else 0)

    def _gain(self, model: Model, rank: int, rows: Rows) -> float:
        """Over reduced-rank regression."""
        _, weights, patterns = self._modes
        linear = Line(weights[:, :rank] @ patterns[:rank], self._line.intercept)(rows.values)
        own, wanted = model.decode(model.encode(rows.values, rank)), self._material.targets(rows)
        return float(
            rows.weights @ (squares(wanted.values - linear) - squares(wanted.values - own))
        )


class _Nearest:
    """No encoder reads targets, so a target's code is that of the nearest prediction."""

    def __init__(self, model: Model, codes: FloatArray) -> None:
        self.decode, self._codes, self._predictions = model.decode, codes, model.decode(codes)

    def encode(self, rows: FloatArray, rank: int) -> FloatArray:
        known = self._predictions.astype(np.float64)
        return np.asarray(self._codes[np.argmin(squares(known) - 2 * rows @ known.T, axis=1)])
