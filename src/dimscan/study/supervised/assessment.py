"""Measure a predictor at every rank that it serves, with the arithmetic that `predict` uses."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dimscan.arrays import FloatArray, IntArray, row_slices
from dimscan.data.rows import Rows
from dimscan.models.distortion import squares
from dimscan.models.folding import Folding, shuffled, torn_share
from dimscan.models.variables import Model
from dimscan.spectrum.regression import Line, modes
from dimscan.study.supervised.material import Material

_SAMPLE_ROWS = 2048  # each is compared with every other

# From a block of rows to the outputs at each rank.
Predict = Callable[[FloatArray], Iterable[FloatArray]]


def measured(material: Material, ranks: Sequence[int], predict: Predict) -> dict[str, FloatArray]:
    """Each is indexed by K from 0, and NaN at other ranks. Errors are weighted sums, over V."""
    _, validation, test = material.parts
    checked = _sums(material, len(ranks), predict, validation, material.validation_units)
    tested = _sums(material, len(ranks), predict, test, material.test_units)
    found = {
        "validation_by_unit": checked.by_unit,
        "validation_distortion": checked.by_unit.sum(axis=1),
        "distortion": tested.by_unit.sum(axis=1),
        **tested._asdict(),
    }
    # In float32, the sums by unit of a long scan take half the room.
    return {
        name: by_rank(ranks, values).astype(np.float32 if "by_unit" in name else np.float64)
        for name, values in found.items()
    }


def measured_model(material: Material, model: Model, ranks: Sequence[int]) -> dict[str, FloatArray]:
    def predict(rows: FloatArray) -> Iterable[FloatArray]:
        codes = model.encode(rows, model.own)
        return (model.decode(codes[:, :rank]) for rank in ranks)

    return measured(material, ranks, predict)


def by_rank(ranks: Sequence[int], values: FloatArray) -> FloatArray:
    table = np.full((ranks[-1] + 1, *values.shape[1:]), np.nan)
    table[list(ranks)] = values
    return table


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


class _Sums(NamedTuple):
    by_unit: FloatArray  # (ranks, units)
    by_output: FloatArray  # (ranks, outputs)
    hits: FloatArray  # (ranks, classes): the weight of each one's rows that are classed rightly


def _sums(material: Material, count: int, predict: Predict, rows: Rows, units: IntArray) -> _Sums:
    classes = 0 if material.distortion.prior is None else material.outputs
    sums = _Sums(
        *(np.zeros((count, size)) for size in (units.max() + 1, material.outputs, classes))
    )
    shares, targets = rows.weights / material.variance, material.targets(rows).values
    for block in row_slices(rows.values):
        wanted = targets[block].astype(np.float64)
        for place, outputs in enumerate(predict(rows.values[block])):
            misses = shares[block, None] * material.distortion.misses(wanted, outputs)
            sums.by_unit[place] += np.bincount(units[block], misses.sum(axis=1), units.max() + 1)
            sums.by_output[place] += misses.sum(axis=0)
            if classes:
                right = outputs.argmax(axis=1) == wanted.argmax(axis=1)
                sums.hits[place] += (rows.weights[block] * right) @ wanted
    return sums
