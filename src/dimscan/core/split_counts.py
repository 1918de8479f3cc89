"""For counts, what hidden cells are for numbers: encode some of each count, and score the rest.

The two parts have independent noise, so a variable that copies the first's is no help with the
second (Batson et al. 2019; for the negative binomial, Neufeld et al. 2023).
"""

from dataclasses import replace

import numpy as np

from dimscan.columns.distortion import NUMPY
from dimscan.columns.shares import Counts
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.rows import Rows

HELD_BACK = 0.2  # of each count; with more, the encoder would see rows unlike those it knows
_VALUES, _ROWS = 1 << 20, (600, 4000)


class SplitCounts:
    """It has the methods of `HiddenErrors`.

    What a model saves on the held-back part grows in step with that part's depth. So its error is
    given as on a second count of the whole row, which makes it comparable with the usual error.
    """

    def __init__(
        self,
        rows: Rows,
        units: IntArray,
        loss: Counts,
        baseline: Model,
        ranks: int,
        rng: np.random.Generator,
    ) -> None:
        chosen, weights = rows.sample_places(int(np.clip(_VALUES // len(loss.mean), *_ROWS)), rng)
        counts = loss.values(values := rows.values[chosen]).round()
        self._weights, self._units = weights, np.unique(units[chosen], return_inverse=True)[1]
        chances: FloatArray | float = HELD_BACK
        if alpha := loss.dispersion:
            chances = rng.beta(HELD_BACK / alpha, (1 - HELD_BACK) / alpha, counts.shape)
        held = rng.binomial(counts.astype(np.int64), chances).astype(np.float32)
        self._inputs, self.seen = loss.scaled(counts - held), float(len(loss.mean))
        totals = HELD_BACK * counts.sum(axis=1, keepdims=True)
        self._score = replace(loss, dispersion=alpha / HELD_BACK).scorer(held, totals)
        # Any outputs that do not depend on the split give the same offset, on average. Good ones
        # cancel most of the split's luck.
        usual = baseline.decode(baseline.encode(values, ranks))
        self._offset = loss.deviance(values, usual, NUMPY).sum(axis=1) - self._errors(usual)
        codes = baseline.encode(self._inputs, ranks)
        found = map(self._summed, baseline.decode_each(codes, range(ranks + 1)))
        self.of_components = np.column_stack(list(found))

    def of_model(self, model: Model, rank: int) -> FloatArray:
        return self._summed(model.decode(model.encode(self._inputs, rank)))

    def _errors(self, outputs: FloatArray) -> FloatArray:
        return np.asarray(self._score(outputs).sum(axis=1, dtype=np.float64) / HELD_BACK)

    def _summed(self, outputs: FloatArray) -> FloatArray:
        errors = self._weights * (self._offset + self._errors(outputs))
        found = np.asarray(np.bincount(self._units, errors), np.float64)
        return found if found.sum() > 0 else np.abs(found)  # by the luck of a few rows
