"""Raw counts, whose total in each row is to be no variable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dimscan.columns.distortion import NUMPY, Array, Backend, ShareLoss, as_tuple
from dimscan.columns.kind import Kind
from dimscan.numerics.arrays import BoolArray, FloatArray, cached_slices, in_precision
from dimscan.numerics.glm_pca import LARGEST_LOGIT, column_terms
from dimscan.numerics.rows import Rows, column_means, gappy_rows, zeroed

HELD_BACK = 0.2  # of each count; with more, the encoder would see rows unlike those it knows
_LEAST_PRESENT = 0.01  # of the counts, that the cells of a row with holes are taken to have
_LEAST_VARIANCE = 1e-20  # a smaller one of log-normalised counts is rounding
_SCALE_OF_TOTAL = 10.0  # the loss reads its logarithm, which must sway no model
_LEAST_SHARE, _TINY = 1e-12, 1e-20


@dataclass(frozen=True)
class Counts(Kind):
    """Each becomes ln(1 + depth × its share of the row), and ln(total) follows the last.

    They are never mixed with other features.
    """

    key, baseline, unit, empty = "counts", "log PCA", "natural log", "have no counts"
    has_range = is_number = False
    is_relative = True

    items: tuple[()] = ()
    depth: float = 1.0  # the median total
    # Of all counts, by feature, from which a row with holes gets its total. If this is empty the
    # features are only some of a row's, and come as shares already.
    shares: tuple[float, ...] = ()

    @classmethod
    def fitted(cls, counts: FloatArray) -> Self:
        means = column_means(counts)[0] if np.isnan(counts.min()) else counts.mean(axis=0)
        own = cls(shares=tuple(float(f"{each:.4g}") for each in means / means.sum()))
        return replace(own, depth=float(np.median(own.totals(counts)).round()))

    @property
    def columns(self) -> slice:
        return slice(None)

    @property
    def offsets(self) -> int:
        return int(bool(self.shares))

    def totals(self, counts: FloatArray) -> FloatArray:
        """(rows, 1), and at least 1."""
        totals = counts.sum(axis=1, keepdims=True)
        if len(gappy := gappy_rows(totals)):
            present = np.maximum(np.isfinite(counts[gappy]) @ np.array(self.shares), _LEAST_PRESENT)
            totals[gappy, 0] = np.nansum(counts[gappy], axis=1) / present
        return np.maximum(totals, 1)

    def expand(self, values: FloatArray) -> FloatArray:
        if not self.shares:
            return np.log1p(self.depth * np.maximum(values, 0))
        totals = self.totals(values)
        return np.hstack([np.log1p(values * (self.depth / totals)), np.log(totals)])

    def collapse(self, columns: FloatArray) -> FloatArray:
        """Each one's share of its row."""
        return np.maximum(np.expm1(columns[:, : columns.shape[1] - self.offsets]), 0) / self.depth

    def names(self, features: Sequence[str]) -> list[str]:
        return [*(f"ln(1 + {self.depth:g} × share of {name})" for name in features), "ln(total)"]

    def spreads(self, mean: FloatArray, variance: FloatArray, varies: BoolArray) -> FloatArray:
        """A count that is always the same is still a share that varies."""
        return np.where(variance > _LEAST_VARIANCE, variance, 0)[:-1]

    def scales(self, scales: FloatArray, mean: FloatArray) -> FloatArray:
        return np.append(scales[:-1], _SCALE_OF_TOTAL)

    def loss(
        self, mean: FloatArray, scale: FloatArray, weights: FloatArray, train: Rows
    ) -> "Poisson":
        loss, (values, shares) = Poisson(as_tuple(mean), as_tuple(scale), (), self.depth), train
        sums = [shares[at] @ zeroed(loss.values(values[at])) for at in cached_slices(values)]
        totals = np.sum(sums, axis=0)
        return replace(loss, prior=as_tuple(np.maximum(totals / totals.sum(), _LEAST_SHARE)))

    def constants(self, ends: FloatArray, mean: FloatArray) -> FloatArray:
        return self.collapse(mean[None])[0]

    def is_empty(self, values: FloatArray) -> BoolArray:
        return np.sum(values > 0, axis=1) == 0

    def in_rows(self, guesses: FloatArray, given: FloatArray) -> FloatArray:
        """The row's other cells turn shares into counts."""
        seen = np.maximum(np.sum(guesses * np.isfinite(given), axis=1), 1e-9)
        return guesses * (np.nansum(given, axis=1) / seen)[:, None]

    def of(self, features: Sequence[int]) -> Self:
        return self if list(features) == list(range(len(self.shares))) else replace(self, shares=())

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {"depth": self.depth, "shares": list(self.shares)}

    @classmethod
    def described(cls, content: Mapping[str, Any], places: Mapping[str, int]) -> Self:
        return cls(depth=content["depth"], shares=tuple(content["shares"]))


@dataclass(frozen=True)
class Poisson(ShareLoss):
    """Poisson deviance, with the row's total as an offset. The last column gives that total."""

    kind = "poisson"
    error_name, total_name = "Poisson deviance", "deviance"
    least_gain = 0.0  # most of their error is sampling noise, of which no model saves a share
    # Each cell takes long, and few components are used. A large count suits no other rank's logit.
    precision, exact_components = np.float32, 256
    ranks_tried, most_curved, calibrated_ranks = (12, 50), 12, 50
    hidden = "split counts"

    depth: float  # to which the counts were normalised
    dispersion: float = 0.0  # α, where a count's variance is μ + αμ²

    @property
    def constraints(self) -> int:
        return 2

    @cached_property
    def usual(self) -> FloatArray:
        return np.maximum(self._scaling[0], 1e-6)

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
        return (logs - self.mean) / self.scale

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
        logs = np.log1p(self.depth * in_precision(self._shares(outputs, NUMPY)[1], np.float64))
        return (logs - self._stored[0]) / self._stored[1] * self._is_count

    def mean_of(
        self, scaled: FloatArray, average: Callable[[FloatArray], FloatArray]
    ) -> FloatArray:
        """A mean of logarithms would be too low."""
        return self.scaled(average(self.values(scaled)))

    def split(
        self, scaled: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """Some of each count is encoded, and the rest is scored.

        The two parts have independent noise, so a variable that copies the first's is no help with
        the second (Batson et al. 2019; for the negative binomial, Neufeld et al. 2023). What a
        model saves on the rest grows in step with its depth, so it is scaled up to the whole row's.
        """
        counts = self.values(scaled).round()
        chances: FloatArray | float = HELD_BACK
        if alpha := self.dispersion:
            chances = rng.beta(HELD_BACK / alpha, (1 - HELD_BACK) / alpha, counts.shape)
        held = rng.binomial(counts.astype(np.int64), chances).astype(np.float32)
        totals = HELD_BACK * counts.sum(axis=1, keepdims=True)
        score = replace(self, dispersion=alpha / HELD_BACK).scorer(held, totals)
        encoded = self.scaled(counts - held)
        return encoded, lambda outputs: score(outputs).sum(axis=1, dtype=np.float64) / HELD_BACK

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
        logits = in_precision(outputs, np.float32)
        logits = logits - backend.columns(logits, slice(-1)).max(axis=axis, keepdims=True)
        logits = xp.clip(logits, -LARGEST_LOGIT, 0)
        sizes = xp.exp(logits) * backend.by_column(self._is_count)
        totals = sizes.sum(axis=axis, keepdims=True)
        return logits - xp.log(totals), sizes * (1 / totals)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    kind = "negative_binomial"
    error_name = "negative binomial deviance"
