"""One line of a run's answer: a test error for each number of variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.intervals import dimension_interval
from dimscan.settings import AUTO, Tolerance

# Every run has these two curves. The first is also the name of its model.
PCA, BEST = "pca", "best"
LINEAR = "linear"  # the curve of a prediction's baseline
VAE = "vae"  # the curve of a scan's networks, of all depths together
NESTED = "ordered"  # the curve of a fit's one nested model
COLUMNS, LINEAR_ENCODER = "columns", "linear_encoder"  # the curves of those kinds of variable
OF_ENCODER = {"pca": PCA, "columns": COLUMNS, "linear": LINEAR_ENCODER}  # by --encoder


@dataclass(frozen=True, eq=False)
class Curve:
    """Arrays are indexed by K from 0, and are NaN at a rank that has no model."""

    name: str
    label: str | None  # in tables and legends; None if the curve is stored and not shown
    errors: FloatArray  # on the test rows, over their D₀
    models: Sequence[str | None]  # the name of the one behind each K
    excess: FloatArray | None = None  # with a target: the errors' excess over the irreducible
    band: FloatArray | None = None  # (2, ranks): the low and the high edge of `judged`
    # With a target: "r2", or "accuracy" and "balanced_accuracy". With categories: "accuracy".
    scores: Mapping[str, FloatArray] = field(default_factory=dict)
    fewest: int = 0  # no count is below this: the number of columns that --keep forces in
    auto: int | None = None  # its count for --tolerance auto
    auto_interval: Sequence[int | None] | None = None

    @property
    def judged(self) -> FloatArray:
        """What a tolerance applies to."""
        return self.errors if self.excess is None else self.excess

    @property
    def highest_rank(self) -> int:
        return len(self.errors) - 1

    @property
    def score(self) -> FloatArray:
        """With a target: the accuracy, or else R²."""
        return self.scores["accuracy" if "accuracy" in self.scores else "r2"]

    def count(self, tolerance: Tolerance) -> int | None:
        """The fewest variables within `tolerance`, or None if it is out of reach."""
        if tolerance == AUTO:
            return self.auto and min(max(self.auto, self.fewest), self.highest_rank)
        whole = np.nan_to_num(self.judged[0], nan=1)
        return effective_dimension(np.append(whole, self._allowed(self.judged)[1:]), tolerance)

    def interval(self, tolerance: Tolerance) -> Sequence[int | None] | None:
        """That count on each edge of the band, or None if there is no band."""
        if tolerance == AUTO:
            return self.auto_interval
        return (
            None if self.band is None else dimension_interval(self._allowed(self.band), tolerance)
        )

    def _allowed(self, errors: FloatArray) -> FloatArray:
        return np.where(np.arange(errors.shape[-1]) < self.fewest, np.nan, errors)


def depth_curve(depth: int, errors: FloatArray, models: Sequence[str | None], **more: Any) -> Curve:
    return Curve(f"depth {depth}", f"VAE, depth {depth}", errors, models, **more)
