"""Which of the input's features the variables are made of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimscan.columns.scaled_columns import column_names
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray, shares_of
from dimscan.numerics.rows import Rows

_ROWS = 200  # at which the derivatives are taken
_STEP = 0.02  # of each input's own scale: small for a curve, and large for float32's rounding


class Drivers(NamedTuple):
    """Arrays are (columns, rank). A column is a feature, or what it was transformed to."""

    columns: list[str]
    influence: (
        FloatArray  # shares of each variable's mean squared derivative, per standard deviation
    )
    correlations: FloatArray
    weights: FloatArray | None  # in the input's units, if the variables are weighted sums
    constants: FloatArray | None  # (rank,), that are added to those sums
    scaled_weights: FloatArray | None  # the same weights, on the scaled features


def drivers(
    codec: Codec, features: Sequence[str], rows: Rows, codes: Rows, effort: float = 1
) -> Drivers:
    """From a sample of scaled rows, and their codes. A category's levels come together."""
    found, scaler = _by_column(codec, features, rows, codes, effort), codec.scaler
    if not scaler.transforms.categories:
        return found
    order = np.argsort(scaler.owners, kind="stable")
    tables = {name: each[order] for name, each in found._asdict().items() if np.ndim(each) == 2}
    return found._replace(columns=[found.columns[at] for at in order], **tables)


def _by_column(
    codec: Codec, features: Sequence[str], rows: Rows, codes: Rows, effort: float
) -> Drivers:
    columns, linear = column_names(codec.scaler, features), codec.model.has_linear_encoder
    values, own = (
        np.sqrt(rows.weights)[:, None] * (each - rows.weights @ each)
        for each in (rows.values[:, : len(columns)], codes.values)
    )
    spreads = np.linalg.norm(values, axis=0)[:, None]
    correlations = shares_of(values.T @ own, spreads * np.linalg.norm(own, axis=0))
    if (kept := codec.kept_features) is not None:  # each variable is one feature
        steepness = np.zeros((len(columns), codec.rank))
        steepness[codec.scaler.columns_of(kept)[: codec.rank], np.arange(codec.rank)] = 1
        return Drivers(columns, steepness, correlations, None, None, None)
    at = rows.sample(1 if linear else round(effort * _ROWS), np.random.default_rng(0))
    steepness = np.zeros((len(columns), codec.rank))
    for row, weight in zip(*at, strict=True):
        slopes = codec.model.slopes(row[: len(columns)].astype(np.float64), codec.rank, _STEP)
        steepness += weight * (spreads * slopes) ** 2
    influence = shares_of(steepness, steepness.sum(axis=0))
    if not linear:
        return Drivers(columns, influence, correlations, None, None, None)
    return Drivers(columns, influence, correlations, *codec.weights(), slopes)
