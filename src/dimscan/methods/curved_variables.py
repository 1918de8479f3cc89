"""From a curved encoder's codes to the variables that a user gets, in a reconstruction."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from dimscan.methods.kernel.variables import turn_to_components
from dimscan.models.base import LEAST_SPREAD, Model
from dimscan.models.networks import NetworkVariables
from dimscan.models.projected import Projected
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.numerics.pca import Components, principal_components
from dimscan.numerics.rows import Rows

MOST_STEPS = 4  # of a projection; more gain under 1%
_AS_GOOD = 1.015  # each step takes as long as the encoder and the decoder together

_Mixed = TypeVar("_Mixed", NetworkVariables, Projected)


def projected(
    model: Model, rank: int, rows: Rows, checked: Rows, pca: Components, on: FloatArray | None
) -> Projected:
    """In the fewest steps that are as good as any on the `checked` rows."""
    full, (values, weights) = Projected.onto(model, rank, checked.values, MOST_STEPS), checked

    def error(steps: int) -> float:
        codes = replace(full, steps=steps).encode(values, rank)
        return float(weights @ squares(values - full.decode(codes)))

    limit = _AS_GOOD * error(MOST_STEPS)
    steps = next((each for each in range(1, MOST_STEPS) if error(each) <= limit), MOST_STEPS)
    return like_components(replace(full, steps=steps), rows, pca, on)


def like_components(model: _Mixed, rows: Rows, pca: Components, on: FloatArray | None) -> _Mixed:
    """In the basis of the linear variables, which repeats. The model must not be mixed yet.

    `on` is (inputs, features), if the rows are scores and not the features themselves.
    """
    centre, whiten, weighted = whitening(model.encode(rows.values, len(model.mix)), rows.weights)
    patterns = weighted.T @ rows.values @ pca.axes.T
    features = pca.axes if on is None else pca.axes @ on
    turn = turn_to_components(patterns, np.diag(pca.variances), features)
    return replace(model, centre=centre, mix=whiten @ turn)


def whitening(codes: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The codes' mean, what then whitens them, and the whitened codes times their rows' weights."""
    centre = weights @ codes
    variances, axes = principal_components(codes - centre, weights)
    whiten = axes.T / np.maximum(np.sqrt(variances), LEAST_SPREAD)
    return centre, whiten, weights[:, None] * (codes - centre) @ whiten
