"""The few rows that a run keeps, so that it can be explained without its data."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dimscan.intake.labels import Column, Frame, Labels
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.store.packing import RUN, pack, unpack

WORST_ROWS = 20  # that are kept for each rank

_ARRAYS = ("values", "weights", "parts", "labelled", "typical", "tested", "pixels", "searched")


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
        among: dict[str, Any] = {
            name: np.where(at < 0, -1, np.searchsorted(kept, at)) for name, at in chosen.items()
        }
        return replace(
            self,
            **among,
            values=self.values[kept],
            weights=self.weights[kept],
            parts=self.parts[kept],
            holes=None if self.holes is None else self.holes[kept],
            labelled=kept[:0],
            labels=replace(self.labels, places=[], columns=[]),
            frame=self.frame and self.frame._replace(step=step * self.frame.step),
        )

    def to_bytes(self, run: str | None) -> bytes:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {f"feature_errors/{name}": each for name, each in self.feature_errors.items()}
        arrays |= {} if self.holes is None else {"holes": self.holes}
        return pack(arrays, {"labels": asdict(self.labels), "frame": self.frame}, run)


def read_excerpt(path: Path, run: str | None) -> Excerpt | None:
    """The excerpt stored at `path`, or None if that is missing, damaged or not of `run`."""
    if (content := unpack(path)) is None or content[1].get(RUN) != run:
        return None
    arrays, facts = content
    try:
        own = {name: arrays.pop(name) for name in _ARRAYS}
        holes = arrays.pop("holes", None)
        columns = [Column(*each) for each in facts["labels"]["columns"]]
        return Excerpt(
            **own,
            feature_errors={name.partition("/")[2]: each for name, each in arrays.items()},
            labels=Labels(**facts["labels"] | {"columns": columns}),
            frame=facts["frame"] and Frame(*facts["frame"]),
            holes=holes,
        )
    except (KeyError, TypeError):
        return None
