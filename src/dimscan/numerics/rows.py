"""What a model learns from and is measured on. Workers import this, so it needs NumPy alone."""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray


class Rows(NamedTuple):
    """Scaled rows, and the share of their part that each stands for."""

    values: FloatArray  # (rows, features), float32
    weights: FloatArray  # (rows,), float64, summing to 1

    def mean_square(self) -> float:
        """The error of predicting the training mean: V on training rows, D₀ on any others."""
        return float(self.weights @ np.square(self.values, dtype=np.float64).sum(axis=1))

    def sample(self, limit: int, rng: np.random.Generator) -> "Rows":
        """All rows if there are at most `limit`, or else that many, drawn in step with weight."""
        if len(self.values) <= limit:
            return self
        chosen, weights = self.sample_places(limit, rng)
        return Rows(self.values[chosen], weights)

    def sample_places(self, limit: int, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
        """Which rows those are, and their weights."""
        if len(self.values) <= limit:
            return np.arange(len(self.values)), self.weights
        # One draw from each of `limit` equal slices of the weight: less noisy than free draws.
        marks = (np.arange(limit) + rng.random(limit)) / limit
        return np.searchsorted(np.cumsum(self.weights)[:-1], marks), np.full(limit, 1 / limit)

    def sample_with_extremes(self, limit: int, rng: np.random.Generator) -> tuple[IntArray, "Rows"]:
        """A few extreme rows can hold most of an error, so they are drawn more, and weigh less."""
        sizes = np.einsum("ij,ij->i", self.values, self.values, dtype=np.float64)
        odds = 1 + sizes / (np.sum(self.weights * sizes) or 1)
        chances = self.weights * odds
        places, weights = Rows(self.values, chances / chances.sum()).sample_places(limit, rng)
        weights = weights / odds[places]
        return places, Rows(self.values[places], weights / weights.sum())

    def shuffled(
        self, count: int, rng: np.random.Generator, owners: IntArray | None = None
    ) -> FloatArray:
        """Rows with each column's distribution, and no relation but between those of one owner."""
        picks = rng.choice(len(self.values), (count, self.values.shape[1]), p=self.weights)
        return np.take_along_axis(
            self.values, picks if owners is None else picks[:, owners], axis=0
        )


class Parts(NamedTuple):
    """Models learn from `train`, are chosen on `validation` and are reported on `test`."""

    train: Rows
    validation: Rows
    test: Rows


def weighted(values: FloatArray, weights: FloatArray | None = None) -> Rows:
    weights = np.ones(len(values)) if weights is None else weights
    return Rows(values, weights / weights.sum())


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
