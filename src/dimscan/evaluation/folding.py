"""Does a model follow the data's shape, or only fill space?

One coordinate can snake through a plane, and so describe two variables as one. The sign of it is
not a long curve, which a swiss roll has too, but rows that lie *between* its passes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from dimscan.data.rows import Rows
from dimscan.models.distortion import squares
from dimscan.util.arrays import BoolArray, FloatArray

PERTURBATION = 0.01  # of each variable's spread
# docs/fit.md gives the measurements behind these limits. A model that is torn less than the
# limit but more than CREASED is used, and said to be creased.
CREASED, MOST_TORN, MOST_KEPT_GAIN = 0.05, 0.2, 0.5
_ROUNDING = 1e-10  # of the mean square: smaller errors are float32's


class Coder(Protocol):
    def encode(self, rows: FloatArray, rank: int) -> FloatArray: ...

    def decode(self, codes: FloatArray) -> FloatArray: ...


class Folding(NamedTuple):
    """Two signs of a space-filling code. Both are 0 for PCA."""

    torn: float  # the share of rows that reach another pass when their residual is doubled
    kept_gain: float  # the share of the model's log gain over PCA that survives a shuffle


def fills_space(torn: ArrayLike, kept_gain: ArrayLike) -> BoolArray:
    return np.asarray(np.greater(torn, MOST_TORN) | np.greater(kept_gain, MOST_KEPT_GAIN))


def shuffled(rows: Rows, count: int, rng: np.random.Generator) -> FloatArray:
    """Rows with each column's distribution, and no relation between the columns."""
    picks = rng.choice(len(rows.values), (count, rows.values.shape[1]), p=rows.weights)
    return np.take_along_axis(rows.values, picks, axis=0)


def folding(model: Coder, rank: int, scores: Rows, surrogates: Sequence[FloatArray]) -> Folding:
    """Test a model of principal-component scores on held-out rows, and on `shuffled` ones.

    Shuffling the components leaves Gaussian data as they were, and shuffling the features does
    the same for independent ones of any distribution. So no gain on such data can pass.
    """
    rows, weights = scores
    rounding = _ROUNDING * scores.mean_square()
    codes = model.encode(rows, rank)
    errors = squares(rows - model.decode(codes)) + rounding
    gain = np.log((weights @ squares(rows[:, rank:]) + rounding) / (weights @ errors))
    kept = max(
        np.log(squares(other[:, rank:]).mean() + rounding)
        - np.log(squares(other - model.decode(model.encode(other, rank))).mean() + rounding)
        for other in surrogates
    )
    return Folding(torn_share(model, codes, scores), float(max(kept, 0) / gain) if gain > 0 else 0)


def torn_share(model: Coder, codes: FloatArray, wanted: Rows) -> float:
    """On one smooth sheet, the code midway between two near points decodes to midway between."""
    rebuilt = model.decode(codes)
    errors = squares(wanted.values - rebuilt) + _ROUNDING * wanted.mean_square()
    moved = model.encode(2 * wanted.values - rebuilt, codes.shape[1])
    detour = model.decode((codes + moved) / 2) - (rebuilt + model.decode(moved)) / 2
    return float(wanted.weights @ (squares(detour) > errors))


def perturbation_rise(model: Coder, rank: int, rows: Rows, rng: np.random.Generator) -> float:
    """What the mean squared error gains from Gaussian noise of 1% of each variable's spread."""
    codes = model.encode(rows.values, rank)
    spread = np.sqrt(rows.weights @ (codes - rows.weights @ codes) ** 2)
    noise = PERTURBATION * spread * rng.normal(size=codes.shape)
    # Each draw is used with both signs, which cancels its chance alignment with the residual.
    above, below, exact = (
        rows.weights @ squares(rows.values - model.decode(codes + sign * noise))
        for sign in (1, -1, 0)
    )
    return float((above + below) / 2 - exact)
