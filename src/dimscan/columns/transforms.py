"""What is done to features before they are scaled, and undone after."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dimscan.errors import InputError
from dimscan.io.levels import Levels
from dimscan.numerics.arrays import FloatArray

TURN = 2 * math.pi
SEAM = 1e-6  # of a period: rounding must not carry an angle of 0 round to 359.9999
_LEAST_PRESENT = 0.01  # of the counts, that the cells of a row with holes are taken to have


class Log(NamedTuple):
    """x becomes ln(x + offset)."""

    column: int
    offset: float


class Angle(NamedTuple):
    """x becomes a point on a circle whose length is the period, so small steps keep their size."""

    column: int
    period: float
    start: float  # decoded values lie in [start, start + period)


class Category(NamedTuple):
    """x, a position among the levels, becomes a column for each, which is 1 in its own rows."""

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


class Depth(NamedTuple):
    """Counts become ln(1 + usual × their share of the row), and ln(total) follows the last."""

    usual: float  # the median total
    # Of all counts, by feature, from which a row with holes gets its total. If this is empty the
    # features are only some of a row's, and come as shares already.
    shares: tuple[float, ...] = ()

    def totals(self, counts: FloatArray) -> FloatArray:
        """(rows, 1), and at least 1."""
        totals = counts.sum(axis=1, keepdims=True)
        (gappy,) = np.nonzero(np.isnan(totals[:, 0]))
        present = np.maximum(np.isfinite(counts[gappy]) @ np.array(self.shares), _LEAST_PRESENT)
        totals[gappy, 0] = np.nansum(counts[gappy], axis=1) / present
        return np.asarray(np.maximum(totals, 1))


@dataclass(frozen=True)
class Transforms:
    """Each feature keeps its place, which holds an angle's cosine or a category's first level.

    The sines follow the features, and then each category's other levels.
    """

    logs: tuple[Log, ...] = ()
    angles: tuple[Angle, ...] = ()
    categories: tuple[Category, ...] = ()
    depth: Depth | None = None  # if all features are counts
    weights: tuple[float, ...] = ()  # of each feature's error, unless all are 1
    fill_values: tuple[float, ...] = ()  # that were taken for missing, though none was declared

    @property
    def reads_counts(self) -> bool:
        return bool(self.depth and self.depth.shares)

    @property
    def is_numeric(self) -> bool:
        """Whether every feature is a number that squared error suits."""
        return not (self.categories or self.depth)

    @property
    def category_columns(self) -> list[int]:
        return [each.column for each in self.categories]

    @property
    def added(self) -> list[int]:
        """The feature behind each column that follows the features, but for a total."""
        levels = (each.column for each in self.categories for _ in range(each.width - 1))
        return [*(angle.column for angle in self.angles), *levels]

    def level_columns(self, features: int) -> Iterator[tuple[Category, list[int]]]:
        """Each category, with the places of its columns."""
        start = features + len(self.angles)
        for each in self.categories:
            yield each, [each.column, *range(start, start := start + each.width - 1)]

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, columns)."""
        if depth := self.depth:
            if not depth.shares:
                return np.log1p(depth.usual * np.maximum(values, 0))
            totals = depth.totals(values)
            return np.hstack([np.log1p(values * (depth.usual / totals)), np.log(totals)])
        if not (self.logs or self.angles or self.categories):
            return values
        result = np.hstack([values, np.empty((len(values), len(self.added)))])
        columns, offsets = self._logged()
        result[:, columns] = np.log(values[:, columns] + offsets)
        for sine, (column, period, _) in enumerate(self.angles, values.shape[1]):
            phase, radius = np.mod(values[:, column], period) * (TURN / period), period / TURN
            result[:, column], result[:, sine] = radius * np.cos(phase), radius * np.sin(phase)
        for each, places in self.level_columns(values.shape[1]):
            own = np.clip(np.rint(values[:, [each.column]]), 0, each.width - 1)
            result[:, places] = np.where(np.isnan(own), np.nan, own == np.arange(each.width))
        return result

    def undo(self, transformed: FloatArray) -> FloatArray:
        """A category gets its likeliest level, and a count its share of the row."""
        features = transformed.shape[1] - len(self.added) - self.reads_counts
        values = transformed[:, :features].copy()
        if self.depth:
            return np.maximum(np.expm1(values), 0) / self.depth.usual
        columns, offsets = self._logged()
        with np.errstate(over="ignore"):
            values[:, columns] = np.maximum(np.exp(values[:, columns]) - offsets, 0)
        for sine, (column, period, start) in enumerate(self.angles, features):
            turns = np.arctan2(transformed[:, sine], values[:, column]) / TURN - start / period
            values[:, column] = start + period * np.maximum(np.mod(turns + SEAM, 1) - SEAM, 0)
        for each, places in self.level_columns(features):
            likeliest = (transformed[:, places] * each.shares()).argmax(axis=1)
            values[:, each.column] = np.where(np.isnan(values[:, each.column]), np.nan, likeliest)
        return values

    def of(self, features: Sequence[int]) -> "Transforms":
        """For these features alone, in this order."""

        def own(kind: Sequence[Any]) -> tuple[Any, ...]:
            by_feature, places = {each.column: each for each in kind}, enumerate(features)
            return tuple(by_feature[f]._replace(column=at) for at, f in places if f in by_feature)

        if (depth := self.depth) and list(features) != list(range(len(depth.shares))):
            depth = Depth(depth.usual)
        weights = tuple(self.weights[each] for each in features) if self.weights else ()
        kinds = own(self.logs), own(self.angles), own(self.categories)
        return Transforms(*kinds, depth, weights, self.fill_values)

    def check(self, low: FloatArray, names: Sequence[str]) -> None:
        """Refuse new rows whose least values, `low`, have no logarithm."""
        for column, offset in self.logs:
            if low[column] + offset <= 0:
                raise InputError(
                    f'"{names[column]}" holds {low[column]:g}, and the model takes its logarithm. '
                    f"Correct it, or pass --nodata {low[column]:g} if it means missing."
                )

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        """The first release's two keys are always there, and the others only where they apply."""
        categories = {
            names[column]: {
                "levels": list(levels.labels),
                "unpooled": unpooled,
                "commonest_pooled": commonest,
                "declared": list(levels.declared),
                "ordered": levels.ordered,
            }
            for column, levels, unpooled, commonest in self.categories
        }
        later = {
            "categories": categories,
            "counts": self.depth and {"depth": self.depth.usual, "shares": list(self.depth.shares)},
            "weights": {n: w for n, w in zip(names, self.weights, strict=False) if w != 1},
            "fill_values": list(self.fill_values),
        }
        return {
            "log": {names[column]: {"offset": offset} for column, offset in self.logs},
            "periodic": {
                names[column]: {"period": period, "start": start}
                for column, period, start in self.angles
            },
            **{key: content for key, content in later.items() if content},
        }

    @classmethod
    def described(cls, content: Mapping[str, Any], names: Sequence[str]) -> "Transforms":
        place = {name: column for column, name in enumerate(names)}
        counts, weights = content.get("counts"), content.get("weights")
        return cls(
            tuple(Log(place[name], **each) for name, each in content.get("log", {}).items()),
            tuple(Angle(place[name], **each) for name, each in content.get("periodic", {}).items()),
            tuple(
                Category(
                    place[name],
                    Levels(tuple(each["levels"]), tuple(each["declared"]), each["ordered"]),
                    each["unpooled"],
                    each["commonest_pooled"],
                )
                for name, each in content.get("categories", {}).items()
            ),
            counts and Depth(counts["depth"], tuple(counts["shares"])),
            tuple(weights.get(name, 1.0) for name in names) if weights else (),
            tuple(content.get("fill_values", ())),
        )

    def _logged(self) -> tuple[list[int], FloatArray]:
        return [log.column for log in self.logs], np.array([log.offset for log in self.logs])
