"""Features whose values are levels, such as a species or a soil type."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from dimscan.columns.distortion import NUMPY, Array, Backend, ShareLoss, as_tuple
from dimscan.columns.kind import Kind
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, in_precision
from dimscan.numerics.glm_pca import LARGEST_LOGIT
from dimscan.numerics.rows import Rows

Label = str | int | float | bool


class Levels(NamedTuple):
    """Labels in the type that the input gave them."""

    labels: Sequence[Label]
    declared: Sequence[Label] = ()  # in order, if the column's type lists them
    ordered: bool = False

    def as_truths(self) -> "Levels":
        """With True and False in place of those words, if it has no others."""
        truths = [{"true": True, "false": False}.get(str(x).strip().lower()) for x in self.labels]
        return self if None in truths or self.declared else Levels(tuple(map(bool, truths)))

    def numbers(self) -> FloatArray | None:
        """The labels, if each is a number of its own."""
        with suppress(ValueError):
            found = np.array([float(label) for label in self.labels])
            if np.isfinite(found).all() and len(set(found.tolist())) == len(found) > 0:
                return found
        return None


class Category(NamedTuple):
    column: int
    levels: Levels
    unpooled: int  # so many come first. The rest share one column, and the commonest comes first
    commonest_pooled: float  # that one's share of their rows

    @property
    def width(self) -> int:
        return max(1, min(self.unpooled + 1, len(self.levels.labels)))

    def names(self) -> list[str]:
        """Of its columns."""
        labels = list(map(str, self.levels.labels)) or [""]
        return labels if len(labels) == self.width else [*labels[: self.unpooled], "(rare levels)"]

    def shares(self) -> FloatArray:
        """What the probability of each column is multiplied by, for that of its first level."""
        return np.where(np.arange(self.width) < self.unpooled, 1, self.commonest_pooled)


class Categories(Kind):
    """x, a position among the levels, becomes a column for each, which is 1 in its own rows.

    The first level takes the feature's place, and the others are added.
    """

    key, baseline = "categories", "FAMD"
    has_range = is_number = False
    items: tuple[Category, ...]

    @property
    def added(self) -> list[int]:
        return [each.column for each in self.items for _ in range(each.width - 1)]

    @cached_property
    def level_columns(self) -> list[tuple[Category, list[int]]]:
        """Each category, with the places of its levels among this kind's columns."""
        ends = np.cumsum([len(self.items), *(each.width - 1 for each in self.items)])
        return [(each, [at, *range(*ends[at : at + 2])]) for at, each in enumerate(self.items)]

    def expand(self, values: FloatArray) -> FloatArray:
        owners, levels = np.zeros((2, len(self.items) + len(self.added)), np.intp)
        for at, (each, places) in enumerate(self.level_columns):
            owners[places], levels[places] = at, range(each.width)
        last = np.array([each.width - 1 for each in self.items])
        own = np.clip(np.rint(values), 0, last)[:, owners]
        return np.where(np.isnan(own), np.nan, own == levels)

    def collapse(self, columns: FloatArray) -> FloatArray:
        """Each gets its likeliest level."""
        likeliest = [
            (columns[:, places] * each.shares()).argmax(axis=1)
            for each, places in self.level_columns
        ]
        return np.where(np.isnan(columns[:, : len(self.items)]), np.nan, np.column_stack(likeliest))

    def names(self, features: Sequence[str]) -> list[str]:
        names = np.empty(len(self.items) + len(self.added), object)
        for name, (each, places) in zip(features, self.level_columns, strict=True):
            names[places] = [f"{name}={level}" for level in each.names()]
        return list(names)

    def spreads(self, mean: FloatArray, variance: FloatArray, varies: BoolArray) -> FloatArray:
        own = [
            variance[at].sum() * (np.count_nonzero(mean[at]) > 1) for _, at in self.level_columns
        ]
        return np.array(own) * varies

    def scales(self, scales: FloatArray, mean: FloatArray) -> FloatArray:
        """The root of a level's share, as in the factor analysis of mixed data (Pagès 2004)."""
        return np.sqrt(np.where(mean > 0, mean, 1))

    def loss(
        self, mean: FloatArray, scale: FloatArray, weights: FloatArray, train: Rows
    ) -> "LevelLoss":
        """A level that no training row has is given half a row."""
        places = [at for _, at in self.level_columns]
        priors = [np.where(mean[at] > 0, mean[at], 0.5 / len(train.values)) for at in places]
        priors = [each / each.sum() for each in priors]
        entropies = [-(mean[at] @ np.log(prior)) for at, prior in zip(places, priors, strict=True)]
        return LevelLoss(
            as_tuple(mean[self.scored_order]),
            as_tuple(scale[self.scored_order]),
            as_tuple(np.concatenate(priors)),
            tuple(map(len, priors)),
            as_tuple(weights / entropies),
        )

    @property
    def scored_order(self) -> IntArray:
        return np.concatenate([at for _, at in self.level_columns])

    def constants(self, ends: FloatArray, mean: FloatArray) -> FloatArray:
        return ends[0]

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            names[column]: {
                "levels": list(levels.labels),
                "unpooled": unpooled,
                "commonest_pooled": commonest,
                "declared": list(levels.declared),
                "ordered": levels.ordered,
            }
            for column, levels, unpooled, commonest in self.items
        }

    @classmethod
    def described(cls, content: Mapping[str, Any], places: Mapping[str, int]) -> Self:
        def of(name: str, stored: Mapping[str, Any]) -> Category:
            levels = Levels(tuple(stored["levels"]), tuple(stored["declared"]), stored["ordered"])
            return Category(places[name], levels, stored["unpooled"], stored["commonest_pooled"])

        return cls(tuple(of(*each) for each in content.items()))


@dataclass(frozen=True)
class LevelLoss(ShareLoss):
    """Cross-entropy over that of the frequencies, so a category counts as one scaled number."""

    kind = "categories"
    error_name, total_name = "cross-entropy", "entropy"
    ranks_tried, most_curved, calibrated_ranks = (255, 255), 255, 8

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
        return (np.exp(self._log_shares(outputs, NUMPY)) - self._stored[0]) / self._stored[1]

    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The curvature is doubled, since two levels that both move close their gap twice over."""
        shares = np.exp(self._log_shares(outputs, NUMPY))
        return values - shares, 2 * shares * (1 - shares)

    def likeliest(self, outputs: FloatArray) -> BoolArray:
        """True for one level of each category. A tie goes to the first."""
        untied = outputs - 1e-9 * np.arange(outputs.shape[1])
        return untied == np.maximum.reduceat(untied, self.starts, axis=1)[:, self._owners]

    def nearest_valid(self, scaled: FloatArray) -> FloatArray:
        """Each category gets the level that these mixed values have most of."""
        return (self.likeliest(self.unscaled(scaled)) - self._stored[0]) / self._stored[1]

    @property
    def classed(self) -> IntArray:
        return self.starts

    def hits(self, observed: FloatArray, outputs: FloatArray) -> FloatArray:
        """(rows, categories): 1 where the likeliest level is the row's own."""
        right = self.likeliest(outputs) * self.values(observed)
        return np.add.reduceat(right, self.starts, axis=1).round()

    @cached_property
    def starts(self) -> IntArray:
        return np.cumsum([0, *self.sizes[:-1]])

    @cached_property
    def _owners(self) -> IntArray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def _log_shares(self, outputs: Array, backend: Backend) -> Array:
        xp = backend.xp
        logits = xp.clip(in_precision(outputs, np.float32), -LARGEST_LOGIT, LARGEST_LOGIT)
        totals = xp.log(backend.run_sums(xp.exp(logits), self._owners))
        return xp.minimum(logits - backend.columns(totals, self._owners), 0)
