"""Weighted rows: their samples, and their holes."""

from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices, shares_of

_ENOUGH_SHARE, _ENOUGH_CELLS = 0.01, 3  # of the features: either will do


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
        drawn = rng.choice(len(self.values), 4 * count, p=self.weights)  # slow, so once for all
        picks = rng.choice(drawn, (count, self.values.shape[1]))
        picks = picks if owners is None else picks[:, owners]
        return np.take_along_axis(self.values, picks, axis=0)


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


class HoleCounts(TypedDict):
    """Among the rows and features that are used."""

    rows: int
    cells: int
    share: float  # of all cells


def fewest_cells(features: int) -> int:
    """That a row must have. With fewer, its codes would say little but where the mean is."""
    return min(_ENOUGH_CELLS, int(np.ceil(_ENOUGH_SHARE * features)))


def too_empty(features: int) -> str:
    """What is said of the others, after "rows that"."""
    fewest = fewest_cells(features)
    return f"have fewer than {fewest} values" if fewest > 1 else "have no value"


def can_place(holes: BoolArray) -> BoolArray:
    """For each row of (rows, features)."""
    features = holes.shape[1]
    return np.asarray(features - holes.sum(axis=1) >= fewest_cells(features))


def counts_of(values: FloatArray, columns: BoolArray) -> HoleCounts | None:
    """None if these columns have no hole."""
    by_row = np.concatenate([(np.isnan(values[at]) & columns).sum(1) for at in row_slices(values)])
    if not (cells := int(by_row.sum())):
        return None
    share = cells / (len(values) * int(columns.sum()))
    return HoleCounts(rows=int(np.count_nonzero(by_row)), cells=cells, share=share)


def zeroed(values: FloatArray) -> FloatArray:
    """With 0 for each hole, in place."""
    np.copyto(values, 0, where=np.isnan(values))
    return values


def gappy_rows(values: FloatArray) -> IntArray:
    """Those that have a hole. Rows that are being traced for ONNX are taken to have none."""
    is_traced = not isinstance(values, np.ndarray)
    return np.zeros(0, np.intp) if is_traced else np.flatnonzero(np.isnan(values).any(axis=1))


def column_means(values: FloatArray) -> tuple[FloatArray, NDArray[Any]]:
    """Of the cells that have a value, and how many those are."""
    blocks = [values[rows] for rows in row_slices(values)]
    present = np.sum([np.isfinite(each).sum(axis=0) for each in blocks], axis=0)
    return shares_of(np.sum([np.nansum(each, axis=0) for each in blocks], axis=0), present), present
