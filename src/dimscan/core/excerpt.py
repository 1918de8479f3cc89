"""The few rows that a run keeps, so that it can be explained without its data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from dimscan.core.data import SplitData
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.numerics.rows import Rows, weighted

WORST_ROWS = 20  # that are kept for each rank
FOLDS = 5
GIVEN = "given"  # among the errors by feature, before the name of a model that has no variable
_STRETCH = 100  # rows of a series that make one unit, since slow drifts span its blocks
_MOST_VALUES = 1 << 21  # for each of the three purposes: 8 MiB
_MOST_ROWS, _FEWEST_ROWS = 4000, 200
NO_MAP: IntArray = np.zeros((0, 0), np.int64)


class Column(NamedTuple):
    """None is missing."""

    name: str
    texts: list[str | None]
    numbers: list[float | None] | None  # if all its cells are


@dataclass(frozen=True)
class Labels:
    places: list[str]
    columns: list[Column] = field(default_factory=list)
    more_columns: int = 0  # for which there was no room
    units: list[str] = field(default_factory=list)  # of the input's features, where it says

    @classmethod
    def numbered(cls, places: IntArray) -> "Labels":
        return cls([f"row {row + 1:,}" for row in places.tolist()])


class Frame(NamedTuple):
    """The coordinates of a map's edges, and what they are."""

    left: float
    right: float
    bottom: float
    top: float
    x_label: str
    y_label: str
    caption: str
    step: int  # cells along a pixel's side


# Given some rows and the most pixels: those rows in the input's order, their labels, and the map.
LookUp = Callable[[IntArray, int], tuple[IntArray, Labels, IntArray, Frame | None]]


@dataclass(frozen=True)
class Excerpt:
    """`labelled`, `typical`, `tested` and `pixels` hold positions among `values`."""

    values: FloatArray  # (rows, varying columns), scaled, in float32
    weights: FloatArray  # (rows,), in proportion
    parts: IntArray  # (rows,): 0 trained, 1 validated and 2 tested
    labelled: IntArray  # the rows that `labels` describes: the typical and the worst, in order
    typical: IntArray  # a random sample of all rows
    tested: IntArray  # and one of the test rows
    pixels: IntArray  # (height, width) of a map, top line first, -1 where it has no row
    searched: IntArray  # the ranks of `best` whose worst rows were sought among all
    feature_errors: dict[str, FloatArray]  # by curve, (ranks from 0, features): all test rows' mean
    labels: Labels
    frame: Frame | None  # of the map
    holes: BoolArray | None = None  # (rows, the features' columns): where `values` were filled
    # (rows,): alike for related rows. Any range of numbers is a fold. Earlier releases stored none.
    units: IntArray | None = None

    @classmethod
    def of(
        cls,
        data: SplitData,
        seed: int,
        feature_errors: dict[str, FloatArray],
        worst: Mapping[int, IntArray] | None = None,
        look_up: LookUp = lambda rows, _: (rows, Labels([]), NO_MAP, None),
    ) -> "Excerpt":
        """Typical rows, the `worst` at some ranks, and one for each pixel of a map.

        Rows are numbered through the three parts, end to end.
        """
        parts, rng, worst = data.parts, np.random.default_rng(seed), worst or {}
        starts = np.cumsum([0, *(len(rows.values) for rows in parts)])
        room = max(_FEWEST_ROWS, _MOST_VALUES // parts.train.values.shape[1])

        def drawn(start: int, stop: int) -> IntArray:
            count = min(stop - start, room, _MOST_ROWS)
            return start + rng.choice(stop - start, count, replace=False)

        typical, tested = drawn(0, starts[3]), drawn(*starts[2:])
        wanted = np.unique(np.concatenate([typical, *worst.values()]))
        labelled, labels, pixels, frame = look_up(wanted, room)
        kept = np.unique(np.concatenate([labelled, tested, pixels[pixels >= 0]]))
        part = np.searchsorted(starts, kept, side="right") - 1
        own = [kept[part == number] - starts[number] for number in range(3)]
        weights = [data.shares[n] * parts[n].weights[at] for n, at in enumerate(own)]
        return cls(
            values=np.vstack([rows.values[at] for rows, at in zip(parts, own, strict=True)]),
            weights=np.concatenate(weights),
            parts=part.astype(np.int8),
            **_among(kept, labelled=labelled, typical=typical, tested=tested, pixels=pixels),
            searched=np.array(list(worst), np.int64),
            feature_errors=feature_errors,
            labels=labels,
            frame=frame,
            holes=np.vstack([*map(getitem, data.holes, own)]) if data.holes else None,
            units=_units(data, own, rng),
        )

    def rows(self, at: IntArray, columns: IntArray | slice = slice(None)) -> Rows:
        return weighted(self.values[at][:, columns], self.weights[at])

    @cached_property
    def observed(self) -> FloatArray:
        """`values`, with NaN in the holes."""
        if self.holes is None:
            return self.values
        targets = self.values.shape[1] - self.holes.shape[1]
        return np.where(np.pad(self.holes, ((0, 0), (0, targets))), np.nan, self.values)

    def thinned(self, rows: int, pixels: int) -> "Excerpt":
        """With the first `rows` of each sample, about so many `pixels` at most, and no labels."""
        step = max(1, math.ceil(math.sqrt(np.sum(self.pixels >= 0) / pixels)))
        down, across = np.argwhere(self.pixels >= 0)[0] % step if step > 1 else (0, 0)
        chosen = {
            "typical": self.typical[:rows],
            "tested": self.tested[:rows],
            "pixels": self.pixels[down::step, across::step],  # never empty
        }
        kept = np.unique(np.concatenate([at[at >= 0] for at in chosen.values()]))
        return replace(
            self,
            **_among(kept, **chosen),
            values=self.values[kept],
            weights=self.weights[kept],
            parts=self.parts[kept],
            holes=None if self.holes is None else self.holes[kept],
            units=None if self.units is None else self.units[kept],
            labelled=kept[:0],
            labels=replace(self.labels, places=[], columns=[]),
            frame=self.frame and self.frame._replace(step=step * self.frame.step),
        )


def _units(data: SplitData, rows: list[IntArray], rng: np.random.Generator) -> IntArray:
    """Of these rows of each part. Stretches of time are numbered in order, and others at random."""
    own = [at if units is None else units[at] for units, at in zip(data.units, rows, strict=True)]
    distinct, numbers = np.unique(np.concatenate(own), return_inverse=True)
    if data.unit != "blocks of time":
        return rng.permutation(len(distinct))[numbers]
    return numbers * min(len(distinct), max(FOLDS, len(numbers) // _STRETCH)) // len(distinct)


def _among(kept: IntArray, **rows: IntArray) -> dict[str, Any]:
    """Their positions among the `kept`, and -1 where they have that."""
    return {
        n: np.where(at < 0, -1, np.searchsorted(kept, at)).astype(np.int32)
        for n, at in rows.items()
    }
