"""A normal distribution of the columns, which gives each hole its best linear guess."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from dimscan.numerics.arrays import BoolArray, FloatArray, shares_of, squares
from dimscan.numerics.pca import principal_components
from dimscan.numerics.rows import Rows

MOST_AXES, FEW_AXES = 255, 50  # past these, all directions count alike; and in haste
_LEAST_VARIANCE = 1e-8  # of a column's: where a relation is exact, rounding does not break it
# Levels are full of exact relations, which would take the iteration all of its steps for nothing.
_COARSE_VARIANCE, _COARSE_SETTLED = 0.02, 0.1
_BLOCK_VALUES, _BLOCK_ROWS = 1 << 15, 256  # so that the iteration stays in a core's cache
_STEPS, _SETTLED = 100, 1e-5  # of conjugate gradients; a bound on a row's miss, in χ²
_EM_SETTLED = 1.0  # a draw is as uncertain as that anyway
_EM_ROWS, _EM_ROUNDS = 500, (4, 24)
# The values in a round and in all, how much larger the last rounds are, and how many those are.
_EM_USUAL, _EM_HASTY = (1 << 16, 1 << 21, 16, 3), (1 << 13, 1 << 19, 4, 2)


@dataclass(frozen=True)
class Gaussian:
    mean: FloatArray  # (columns,)
    axes: FloatArray  # (axes, columns), orthonormal; in float32 if it is coarse, as suits levels
    variances: FloatArray  # (axes + 1,), falling: along each, and then along any other direction

    @property
    def is_coarse(self) -> bool:
        return bool(self.axes.dtype == np.float32)

    @classmethod
    def of_errors(cls, axes: FloatArray, errors: FloatArray, coarse: bool = False) -> Self:
        """From PCA's axes, and its errors on held-out rows at each rank from 0.

        On the rows that gave the axes, the first variances are too large and the last too small.
        Held-out rows have no such bias (Lam 2016), so there is no penalty to choose.
        """
        columns, count = axes.shape[1], min(len(axes), len(errors) - 1, MOST_AXES)
        count -= count == columns  # the last direction needs no axis
        directions = np.append(np.ones(count), columns - count)
        found = -np.diff(errors[: count + 1], append=0) / directions
        variances = _falling(found, directions)
        least = _COARSE_VARIANCE if coarse else _LEAST_VARIANCE
        variances = np.maximum(variances, least * errors[0] / columns)
        count = int(np.sum(variances > variances[-1]))
        axes = np.ascontiguousarray(axes[:count], np.float32 if coarse else np.float64)
        return cls(np.zeros(columns), axes, variances[: count + 1])

    @classmethod
    def of(
        cls, train: Rows, checked: Rows, most_axes: int = MOST_AXES, coarse: bool = False
    ) -> Self:
        """From complete rows."""
        mean = train.weights @ train.values
        exact = 2 * (MOST_AXES if most_axes > FEW_AXES else 2 * FEW_AXES)
        axes = principal_components(train.values - mean, train.weights, exact).axes
        axes = axes[: min(most_axes, MOST_AXES)]
        centred = checked.values - mean
        kept = np.cumsum(checked.weights @ (centred @ axes.T) ** 2)
        errors = np.maximum(checked.weights @ squares(centred) - np.append(0, kept), 0)
        return replace(cls.of_errors(axes, errors, coarse), mean=mean)

    @classmethod
    def fitted(
        cls, train: Rows, checked: Rows, rng: Generator, coarse: bool = False, hasty: bool = False
    ) -> Self:
        """From rows with holes, by stochastic EM: draw the holes, estimate, and repeat.

        Filling in their means would understate the variances, and each round would add to that.
        But in a wide table a draw is mostly white noise, which blurs the axes. There the training
        rows get means, and few axes at first, since with many a row confirms its own first guess.
        Most rounds take a small sample.
        """
        rows, columns = train.values.shape
        values, work, growth, last_rounds = _EM_HASTY if hasty else _EM_USUAL
        wide, few = columns > min(rows, MOST_AXES), max(_EM_ROWS, values // columns)
        least = min(rows, few) if wide else few
        rounds = int(np.clip(work // (least * columns), *_EM_ROUNDS))
        rising = np.ceil(np.geomspace(least / 2 / rounds, least / 2, rounds))
        plan = [(few, int(axes) if wide else few) for axes in rising]
        plan += [(growth * few, few)] * last_rounds
        found = cls(np.zeros(columns), np.zeros((0, columns)), np.ones(1))
        for count, most_axes in plan:
            first, second = _resampled(train, least, count, rng), checked.sample(count // 3, rng)
            first = found._expected(first) if wide else found._drawn(first, rng)
            most_axes = min(most_axes, FEW_AXES) if hasty else most_axes
            found = cls.of(first, found._drawn(second, rng), most_axes, coarse)
        return found

    def _expected(self, rows: Rows) -> Rows:
        holes = np.isnan(rows.values)
        return Rows(self.filled(np.where(holes, 0, rows.values), holes, _EM_SETTLED), rows.weights)

    def _drawn(self, rows: Rows, rng: Generator) -> Rows:
        """With each hole drawn from its conditional distribution (Hoffman and Ribak 1991)."""
        holes, spreads = np.isnan(rows.values), np.sqrt(self.variances)
        white = rng.standard_normal(holes.shape, np.float32)
        chance = (white @ self.axes.T * (spreads[:-1] - spreads[-1])) @ self.axes
        chance += spreads[-1] * white
        shifted = np.where(holes, 0, rows.values - chance)
        return Rows(self.filled(shifted, holes, _EM_SETTLED) + chance, rows.weights)

    def filled(self, values: FloatArray, holes: BoolArray, settled: float = _SETTLED) -> FloatArray:
        """With each hole at its conditional mean. What `values` has there is only a start."""
        result = np.array(values, np.float64)
        settled = max(settled, _COARSE_SETTLED) if self.is_coarse else settled
        (gappy,) = np.nonzero(holes.any(axis=1))
        size = max(_BLOCK_ROWS, _BLOCK_VALUES // values.shape[1])
        for rows in np.split(gappy, range(size, len(gappy), size)):
            centred = (result[rows] - self.mean).astype(self.axes.dtype)
            result[rows] += self._corrections(centred, holes[rows], settled)
        return result

    def _corrections(self, centred: FloatArray, holes: BoolArray, settled: float) -> FloatArray:
        """Conjugate gradients on each row's Mahalanobis distance, until that row has settled.

        A direct solve would take the cube of a row's holes, of which a wide table has thousands.
        """
        rest = float(1 / self.variances[-1])
        pulls = ((1 / self.variances[:-1] - rest)[:, None] * self.axes).astype(centred.dtype)

        def slopes(vectors: FloatArray) -> FloatArray:
            found: FloatArray = vectors @ self.axes.T @ pulls
            found += rest * vectors
            found *= holes
            return found

        result, rows = np.zeros_like(centred), np.arange(len(centred))
        moved, residuals = result.copy(), -slopes(centred)
        spreads = 1 / (rest + np.einsum("ij,ij->j", pulls, self.axes))  # the preconditioner
        directions = residuals * spreads
        sizes = np.einsum("ij,ij->i", residuals, directions)
        for _ in range(_STEPS):
            moving = squares(residuals) * self.variances[0] > settled
            if not moving.any():
                break
            if 2 * moving.sum() < len(rows):
                result[rows] = moved
                rows, holes, moved, residuals, directions, sizes, moving = (
                    each[moving]
                    for each in (rows, holes, moved, residuals, directions, sizes, moving)
                )
            bends = slopes(directions)
            lengths = shares_of(sizes * moving, np.einsum("ij,ij->i", directions, bends))[:, None]
            moved += lengths * directions
            residuals -= lengths * bends
            steepest = residuals * spreads
            before, sizes = sizes, np.einsum("ij,ij->i", residuals, steepest)
            directions *= shares_of(sizes * moving, before)[:, None]
            directions += steepest
        result[rows] = moved
        return np.asarray(result)


def _resampled(rows: Rows, least: int, most: int, rng: Generator) -> Rows:
    """Few rows are repeated, so that the luck of their draws averages out."""
    times = max(1, least // len(rows.values))
    values, weights = rows.sample(most, rng)
    return Rows(np.tile(values, (times, 1)), np.tile(weights, times) / times)


def _falling(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Isotonic regression, min(i ≤ k) max(j ≥ k) mean(i … j). SciPy's is slow to import."""
    runs = np.triu(np.broadcast_to(weights, (len(values), len(values))))
    means = np.cumsum(runs * values, axis=1) / np.maximum(np.cumsum(runs, axis=1), 1e-300)
    highest = np.maximum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.where(runs > 0, highest, np.inf).min(axis=0))
