"""Measure a predictor at every rank that it serves, with the arithmetic that `predict` uses."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dimscan.data.rows import Rows
from dimscan.models.variables import Model
from dimscan.study.supervised.material import Material
from dimscan.util.arrays import FloatArray, IntArray, row_slices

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
