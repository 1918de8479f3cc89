"""The rows that a search works on: a sample of each part, so that more rows cost no more."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dimscan.data.rows import Rows
from dimscan.families.network.budgets import FEWEST_TO_TRAIN, MANY_ROWS
from dimscan.stats.centres import ROWS_A_CENTRE
from dimscan.util.arrays import FloatArray, IntArray, squares

SEARCHED_OUTPUTS = 24  # the leading ones; a decoder that is delivered gives them all

_EVEN_SHARE = 0.1  # of the mean error, which every row is taken to have besides its own


class Sizes(NamedTuple):
    """Of one regression."""

    rows: int
    centres: int
    checked_rows: int


@dataclass(frozen=True)
class Budget:
    """In rows and centres, so that a slow machine gives the same answer."""

    pool: int  # training rows, from which all others are drawn
    curved_columns: int  # further ones correct the decoder linearly
    columns: Sizes  # for comparing sets of columns
    weights: Sizes  # for each step of the search for weights
    delivered: Sizes  # for the decoder of linear variables
    delivered_columns: Sizes  # own columns lose more by their choice than by their decoder

    @classmethod
    def of(cls, rows: int) -> "Budget":
        if rows < FEWEST_TO_TRAIN:  # validation could not tell curvature from luck
            return cls(rows, 20, *[Sizes(rows, 0, 1000)] * 4)
        if rows < MANY_ROWS:
            searching = Sizes(1000, 64, 600), Sizes(2000, 112, 600)
            return cls(12_000, 10, *searching, Sizes(6000, 360, 1500), Sizes(4000, 160, 1000))
        searching = Sizes(2000, 96, 1500), Sizes(3000, 128, 1500)
        return cls(20_000, 12, *searching, Sizes(12_000, 400, 3000), Sizes(6000, 160, 1500))


class Sample(NamedTuple):
    """In float32. The weights sum to 1."""

    inputs: FloatArray
    outputs: FloatArray
    weights: FloatArray

    def at(self, rows: IntArray, weights: FloatArray | None = None) -> "Sample":
        weights = self.weights[rows] if weights is None else weights
        shares = (weights / weights.sum()).astype(np.float32)
        return Sample(self.inputs[rows], self.outputs[rows], shares)

    def drawn(
        self, count: int, rng: np.random.Generator, emphasis: FloatArray | float = 1.0
    ) -> "Sample":
        return self.at(*draw(self.weights, count, rng, emphasis))

    def leading_outputs(self) -> "Sample":
        return self._replace(outputs=np.ascontiguousarray(self.outputs[:, :SEARCHED_OUTPUTS]))

    def error(self, residuals: FloatArray) -> float:
        return float(self.weights @ squares(residuals))


def draw(
    weights: FloatArray, count: int, rng: np.random.Generator, emphasis: FloatArray | float = 1.0
) -> tuple[IntArray, FloatArray]:
    """At most `count` distinct rows, with weights that make their sums stand for those of all.

    A row is drawn in step with its weight times its `emphasis`.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    chances = weights.astype(np.float64) * emphasis
    drawn, _ = Rows(chances, chances / chances.sum()).sample_places(count, rng)
    rows, times = np.unique(drawn, return_counts=True)
    own = times * weights[rows] / chances[rows]
    return rows, own / own.sum()


def emphasis_of(residuals: FloatArray) -> FloatArray:
    """Rare kinds of row hold most of a small error, and an even sample would miss them."""
    errors = squares(residuals).astype(np.float64)
    return np.asarray(np.sqrt(errors + _EVEN_SHARE * errors.mean() + 1e-30))


def draw_centres(
    sample: Sample,
    count: int,
    rng: np.random.Generator,
    emphasis: FloatArray | float = 1.0,
) -> IntArray:
    """The rows that carry a search's radial functions, which are never stored."""
    count = min(count, len(sample.weights) // ROWS_A_CENTRE)
    return draw(sample.weights, count, rng, emphasis)[0] if count else np.zeros(0, np.intp)
