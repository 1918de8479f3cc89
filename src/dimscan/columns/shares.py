"""The losses of categories and of counts. In both, a row is shared out among some columns.

Their outputs are logits. They compute in float32, since each cell takes an exponential.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dimscan.columns.distortion import NUMPY, Array, Backend, ColumnLoss, Distortion
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray

LARGEST_LOGIT = 40.0  # its exponential, and a sum of many, fit in float32
SOFTNESS, LEAST_RATIO = 0.1, -20.0
_TINY = 1e-20


@dataclass(frozen=True)
class ShareLoss(ColumnLoss):
    """A scaled column times `scale`, plus `mean`, is the transformed one."""

    link, in_nats = "shares", True

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    prior: tuple[float, ...]  # each column's share in the training rows, never 0

    @abstractmethod
    def values(self, observed: Array, backend: Backend = NUMPY) -> Array:
        """What was observed: 1 for a row's own level, or counts."""

    @abstractmethod
    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]: ...

    @abstractmethod
    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cell's slope and curvature of the log-likelihood, for a Newton step by column."""

    @property
    @abstractmethod
    def usual(self) -> FloatArray:
        """The size of each transformed column."""

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        return self.against(observed, backend)(outputs)

    def null_outputs(self, columns: int) -> FloatArray:
        return np.log(self.prior)

    def shifted(self, origin: FloatArray) -> Self:
        return replace(self, mean=tuple((self.mean + origin * self.scale).tolist()))

    def outputs_for(self, guesses: FloatArray) -> FloatArray:
        return np.asarray(self.log_ratios(self.unscaled(guesses)) + np.log(self.prior))

    def unscaled(self, scaled: Array, backend: Backend = NUMPY) -> Array:
        mean, scale = map(backend.by_column, self._scaling)
        return scaled.astype(np.float32, copy=False) * scale + mean

    def log_ratios(self, guesses: FloatArray) -> FloatArray:
        """ln(guess / usual), softened near 0: a least-squares guess at a share can be negative."""
        halves = np.maximum(guesses * (0.5 / self.usual), LEAST_RATIO)
        logs: FloatArray = np.log(halves + np.sqrt(halves * halves + SOFTNESS**2))
        return logs

    @cached_property
    def _scaling(self) -> FloatArray:
        return np.array([self.mean, self.scale], np.float32)


@dataclass(frozen=True)
class Categories(ShareLoss):
    """Cross-entropy over that of the frequencies, so a category counts as one scaled number."""

    kind = "categories"
    error_name, total_name = "cross-entropy", "entropy"

    sizes: tuple[int, ...]  # each category's columns, which lie side by side
    weights: tuple[float, ...]  # of each category: the user's, over its entropy

    @property
    def constraints(self) -> int:
        return len(self.sizes)

    @cached_property
    def usual(self) -> FloatArray:
        return np.array(self.prior, np.float32)

    def values(self, observed: Array, backend: Backend = NUMPY) -> Array:
        return backend.xp.clip(self.unscaled(observed, backend), 0, 1)

    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]:
        weights = backend.by_column(np.array(self.weights, np.float32)[self._owners])
        weighted = self.values(observed, backend) * weights
        return lambda outputs: weighted * -self._log_shares(outputs, backend)

    def expected(self, outputs: FloatArray) -> FloatArray:
        return np.asarray((np.exp(self._log_shares(outputs, NUMPY)) - self.mean) / self.scale)

    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The curvature is doubled, since two levels that both move close their gap twice over."""
        shares = np.exp(self._log_shares(outputs, NUMPY))
        return values - shares, 2 * shares * (1 - shares)

    def likeliest(self, outputs: FloatArray) -> BoolArray:
        """True for one level of each category. A tie goes to the first."""
        untied = outputs - 1e-9 * np.arange(outputs.shape[1])
        return np.asarray(
            untied == np.maximum.reduceat(untied, self.starts, axis=1)[:, self._owners]
        )

    def hits(self, observed: FloatArray, outputs: FloatArray) -> FloatArray:
        """(rows, categories): 1 where the likeliest level is the row's own."""
        right = self.likeliest(outputs) * self.values(observed)
        return np.asarray(np.add.reduceat(right, self.starts, axis=1).round())

    @cached_property
    def starts(self) -> IntArray:
        return np.cumsum([0, *self.sizes[:-1]])

    @cached_property
    def _owners(self) -> IntArray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def _log_shares(self, outputs: Array, backend: Backend) -> Array:
        xp = backend.xp
        logits = xp.clip(outputs.astype(np.float32), -LARGEST_LOGIT, LARGEST_LOGIT)
        totals = xp.log(backend.run_sums(xp.exp(logits), self._owners))
        return xp.minimum(logits - backend.columns(totals, self._owners), 0)


@dataclass(frozen=True)
class Counts(ShareLoss):
    """Poisson deviance, with the row's total as an offset. The last column gives that total."""

    kind = "poisson"
    error_name, total_name = "Poisson deviance", "deviance"

    depth: float  # to which the counts were normalised
    dispersion: float = 0.0  # α, where a count's variance is μ + αμ²

    @property
    def constraints(self) -> int:
        return 2

    @cached_property
    def usual(self) -> FloatArray:
        return np.asarray(np.maximum(self._scaling[0], 1e-6))

    def values(self, observed: Array, backend: Backend = NUMPY) -> Array:
        """The last column is 0."""
        xp, logs = backend.xp, self.unscaled(observed, backend)
        factors = xp.exp(backend.columns(logs, slice(-1, None))) / self.depth
        return xp.maximum(xp.exp(logs) - backend.by_column(self._offsets), 0) * factors

    def scaled(self, counts: FloatArray) -> FloatArray:
        """The reverse of `values`."""
        totals = np.maximum(counts.sum(axis=1), 1)
        logs = np.log1p(counts * (self.depth / totals[:, None]))
        logs[:, -1] = np.log(totals)
        return np.asarray((logs - self.mean) / self.scale)

    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]:
        counts = self.values(observed, backend)
        return self.scorer(counts, counts.sum(axis=backend.axis, keepdims=True), backend)

    def scorer(
        self, counts: Array, totals: Array, backend: Backend = NUMPY
    ) -> Callable[[Array], Array]:
        """From outputs to each cell's deviance, where the rows are expected to have `totals`."""
        xp, alpha = backend.xp, self.dispersion
        totals = xp.maximum(totals, _TINY)
        doubled, factors = 2 * counts, 2 * (counts + 1 / alpha) if alpha else 0
        own = doubled * xp.log(xp.maximum(counts, _TINY) / totals)
        own -= factors * xp.log1p(alpha * counts) if alpha else doubled

        def deviances(outputs: Array) -> Array:
            logs, shares = self._shares(outputs, backend)
            expected = factors * xp.log1p(alpha * totals * shares) if alpha else 2 * totals * shares
            return xp.abs(own - doubled * logs + expected)  # only rounding can make it negative

        return deviances

    def expected(self, outputs: FloatArray) -> FloatArray:
        logs = np.log1p(self.depth * self._shares(outputs, NUMPY)[1].astype(np.float64))
        return np.asarray((logs - self.mean) / self.scale * self._is_count)

    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        return column_terms(values, self._shares(outputs, NUMPY)[1], self.dispersion)

    @cached_property
    def _is_count(self) -> FloatArray:
        return (np.arange(len(self.mean)) < len(self.mean) - 1).astype(np.float32)

    @cached_property
    def _offsets(self) -> FloatArray:
        """The 1 of ln(1 + x), and for the last column so much that nothing is left."""
        return np.where(self._is_count, 1, np.inf).astype(np.float32)

    def _shares(self, outputs: Array, backend: Backend) -> tuple[Array, Array]:
        """Their logarithms, and themselves."""
        xp, axis = backend.xp, backend.axis
        logits = outputs.astype(np.float32, copy=False)
        logits = logits - backend.columns(logits, slice(-1)).max(axis=axis, keepdims=True)
        logits = xp.clip(logits, -LARGEST_LOGIT, 0)
        sizes = xp.exp(logits) * backend.by_column(self._is_count)
        totals = sizes.sum(axis=axis, keepdims=True)
        return logits - xp.log(totals), sizes * (1 / totals)


@dataclass(frozen=True)
class DispersedCounts(Counts):
    kind = "negative_binomial"
    error_name = "negative binomial deviance"


def count_loss(distortion: Distortion) -> Counts | None:
    """Counts are never mixed with other columns."""
    return loss if isinstance(loss := distortion.groups[0].loss, Counts) else None


def count_terms(
    counts: FloatArray, means: FloatArray, dispersion: float
) -> tuple[FloatArray, FloatArray]:
    """The log-likelihood's first derivative in ln(mean), and minus its second."""
    if not dispersion:
        return counts - means, means
    damping = 1 / (1 + dispersion * means)
    return (counts - means) * damping, means * (1 + dispersion * counts) * damping * damping


def column_terms(
    counts: FloatArray, shares: FloatArray, dispersion: float
) -> tuple[FloatArray, FloatArray]:
    """The same in one column's logit, with a curvature that is safe for a step."""
    means = shares * counts.sum(axis=1, keepdims=True)
    slopes, curvatures = count_terms(counts, means, dispersion)
    if dispersion:  # what one column gains, all others lose; for Poisson's, that cancels
        curvatures = np.maximum(curvatures, means / (1 + dispersion * means))
        lost, stiffness = slopes.sum(axis=1, keepdims=True), curvatures.sum(axis=1, keepdims=True)
        slopes -= shares * lost
        curvatures += shares * (shares * stiffness + np.abs(lost))
    return slopes, curvatures
