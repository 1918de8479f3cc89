"""Which of the input's features the variables are made of, and which would serve as well."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimscan.core.data import Basis
from dimscan.core.excerpt import Excerpt
from dimscan.methods.kernel.base import given_scales
from dimscan.methods.kernel.columns import ColumnSearch, with_jitter
from dimscan.methods.kernel.ridge import SEARCHED_OUTPUTS, Budget, Sample
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, IntArray, shares_of
from dimscan.numerics.rows import Rows

ABOUT_AS_WELL = 1.1  # times the error
MOST_REPLACED = 12  # of the kept columns

_NEGLIGIBLE = 1e-6  # of the variance
_ROWS = 200  # at which the derivatives are taken
_STEP = 0.02  # of each input's own scale: small for a curve, and large for float32's rounding


class Drivers(NamedTuple):
    """Arrays are (columns, rank). A column is a feature, or what it was transformed to."""

    columns: list[str]
    influence: FloatArray  # shares of a variable's mean squared derivative, per standard deviation
    correlations: FloatArray
    weights: FloatArray | None = None  # in the input's units, if the variables are weighted sums
    constants: FloatArray | None = None  # (rank,), that are added to those sums
    scaled_weights: FloatArray | None = None  # the same weights, on the scaled features

    def leading(self, variable: int, count: int) -> list[tuple[str, float, float, float | None]]:
        """The columns that move it most, each with its influence, correlation and any weight."""
        weights = [None] * len(self.columns) if self.weights is None else self.weights[:, variable]
        own = self.influence[:, variable], self.correlations[:, variable], weights
        return sorted(zip(self.columns, *own, strict=True), key=lambda line: -line[1])[:count]


def drivers(
    codec: Codec, features: Sequence[str], rows: Rows, left: FloatArray, codes: Rows, effort: float
) -> Drivers:
    """From scaled inputs, what any given columns leave of them, and their codes.

    A category's levels come together.
    """
    scaler, linear = codec.scaler, codec.model.has_linear_encoder
    columns = scaler.names(features)
    values, own = (
        np.sqrt(rows.weights)[:, None] * (each - rows.weights @ each)
        for each in (left, codes.values[:, : codec.rank])
    )
    spreads = np.linalg.norm(values, axis=0)[:, None]
    correlations = shares_of(values.T @ own, spreads * np.linalg.norm(own, axis=0))
    steepness = np.zeros((len(columns), codec.rank))
    places = scaler.owners if scaler.transforms.categories else np.arange(len(columns))
    order = np.argsort(places, kind="stable")
    named, correlations = [columns[at] for at in order], correlations[order]
    if (kept := codec.kept_features) is not None:  # each variable is one feature
        steepness[scaler.columns_of(kept)[: codec.rank], np.arange(codec.rank)] = 1
        return Drivers(named, steepness[order], correlations)
    at = rows.sample(1 if linear else round(effort * _ROWS), np.random.default_rng(0))
    for row, weight in zip(*at, strict=True):
        slopes = codec.model.slopes(row.astype(np.float64), codec.rank, _STEP)
        steepness += weight * (spreads * slopes) ** 2
    influence = shares_of(steepness, steepness.sum(axis=0))[order]
    if not linear:
        return Drivers(named, influence, correlations)
    weights, constants = codec.weights()
    return Drivers(named, influence, correlations, weights[order], constants, slopes[order])


class Substitute(NamedTuple):
    feature: int
    error_ratio: float  # the validation error with it, over that with the column that it replaces


def substitutes(
    kept: IntArray, basis: Basis, excerpt: Excerpt, most: int = MOST_REPLACED
) -> list[list[Substitute]]:
    """For the first `most` kept features, the best first. Each holds while the others are kept.

    A small decoder is fitted to each set, on the excerpt's training and validation rows.
    """
    inputs, rng = int(basis.scaler.varying.sum()), np.random.default_rng(0)
    sizes, effects = Budget.of(int(np.sum(excerpt.parts == 0))).columns, basis.effects

    def sample(part: int, count: int) -> Sample:
        rows = excerpt.typical[excerpt.parts[excerpt.typical] == part]
        read, targets = np.split(excerpt.values[rows], [inputs + effects.columns], axis=1)
        features, given = effects.left(read), effects.split(read)[1]
        if basis.targets and effects.on_outputs and not basis.distortion.is_categorical:
            targets = targets - effects.on_outputs.decode(given)
        outputs = targets if basis.targets else features @ basis.pca_axes[:SEARCHED_OUTPUTS].T
        known = given if given.size else None
        whole = Sample(features, outputs.astype(np.float32), excerpt.weights[rows], known)
        return whole.at(np.arange(len(rows))).drawn(count, rng)

    train, checked = with_jitter(sample(0, sizes.rows), basis.scaler), sample(1, sizes.checked_rows)
    search = ColumnSearch(
        train, checked, basis.scaler, sizes.centres, bool(basis.targets), given_scales(effects)
    )
    # What lies off the leading components is in every set's error, and no set changes it much.
    leading, others = np.split(basis.pca_weights, [SEARCHED_OUTPUTS])
    rest = 0.0 if basis.targets else float(others.sum() / leading.sum())
    floor, chosen = (rest + _NEGLIGIBLE) * search.variance, tuple(kept.tolist())

    def at(place: int) -> list[Substitute]:
        own = search.fit(chosen).error + floor
        found = [
            Substitute(other[place], (search.fit(other).error + floor) / own)
            for other in search.swaps(chosen, place)
        ]
        return sorted((s for s in found if s.error_ratio <= ABOUT_AS_WELL), key=lambda s: s[1])

    return [at(place) for place in range(min(len(chosen), most))]
