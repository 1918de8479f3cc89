"""Where the rows with more or less of each feature lie among the variables.

A feature's path is the regression of the variables on it. A straight one is the arrow of PCA's
biplot (Gabriel 1971): on each axis, the feature's correlation times that variable's spread.
"""

from typing import NamedTuple

import numpy as np

from dimscan.explain.explained_model import ExplainedModel
from dimscan.numerics.arrays import FloatArray, IntArray, shares_of, unit_columns

_REACH, _FARTHEST = 2.0, 3.0  # standard deviations: of a path, and of a row that bends it
_POINTS = 9
_CANDIDATES = 3  # for each end of each variable
_MOST_DRAWN, _SHORTEST = 8, 0.3  # in one plane; of the longest there
_LABEL = np.array([1.4, 0.4])  # the room that a name takes, in standard deviations


class Biplot(NamedTuple):
    names: list[str]
    paths: FloatArray  # (variables, names, points), which end where the feature is high
    drawn: IntArray  # (across, up, most): the longest in each plane whose names fit, and then -1


def biplot(explained: ExplainedModel) -> Biplot:
    """For its leading variables. Only a curved model's paths bend."""
    rows, scaler = explained.excerpt.typical, explained.codec.scaler
    names, count = scaler.names(explained.summary.input_features), explained.leading
    values = explained.left(explained.excerpt.values[rows, : len(names)], rows)
    if scaler.transforms.is_relative:
        names = explained.summary.features
    values, codes = unit_columns(values[:, : len(names)]), explained.codes[rows, :count]
    angles = min(count, explained.codec.model.encoder.angles)
    radians = np.radians(codes[:, :angles])
    places = np.hstack([np.cos(radians), codes[:, angles:], np.sin(radians)])
    order = np.argsort(values.T @ unit_columns(places).astype(values.dtype), axis=0)
    chosen = np.unique([order[:_CANDIDATES], order[-_CANDIDATES:]])

    paths = _paths(values[:, chosen] * np.sqrt(len(rows)), places, not explained.linear_model)
    turned = np.arctan2(paths[count:], paths[:angles]) % (2 * np.pi)
    paths[:angles] = np.degrees(np.unwrap(turned[..., ::-1])[..., ::-1])
    tips = paths[:count, :, -1] - codes.mean(axis=0)[:, None]
    tips = shares_of(tips, codes.std(axis=0)[:, None])
    return Biplot([names[at] for at in chosen], paths[:count], _drawn(tips))


def _paths(features: FloatArray, places: FloatArray, bends: bool) -> FloatArray:
    """From standardised features. A parabola runs from low to high, and an arrow from the mean."""
    mean, root = places.mean(axis=0), np.sqrt(len(places))
    if not bends:
        slopes = (places - mean).T @ features / len(places)
        return np.asarray(mean[:, None, None] + slopes[..., None] * [0, _REACH])
    linear = root * unit_columns(features.clip(-_FARTHEST, _FARTHEST).astype(np.float64))
    low, high = np.clip([linear.min(axis=0), linear.max(axis=0)], -_REACH, _REACH)
    along, skew = np.linspace(low, high, _POINTS), np.mean(linear**3, axis=0)
    # These are uncorrelated with the linear terms, and 0 for a feature of two values.
    square, bend = (each**2 - skew * each - 1 for each in (linear, along))
    slopes, bendings = (
        (places - mean).T @ each / (np.sum(each**2, axis=0) + 1e-6) for each in (linear, square)
    )
    return np.asarray(
        mean[:, None, None] + slopes[..., None] * along.T + bendings[..., None] * bend.T
    )


def _drawn(tips: FloatArray) -> IntArray:
    """`tips` is (variables, names), in standard deviations."""
    planes = np.stack(np.broadcast_arrays(tips[:, None], tips), axis=-1)
    lengths = np.linalg.norm(planes, axis=-1)
    longest, found = lengths.max(axis=-1, keepdims=True), []
    for _ in range(_MOST_DRAWN):
        best = lengths.argmax(axis=-1, keepdims=True)
        is_long = np.take_along_axis(lengths, best, -1) > _SHORTEST * longest
        found.append(np.where(is_long, best, -1))
        gaps = np.abs(planes - np.take_along_axis(planes, best[..., None], 2))
        lengths = lengths * (gaps > _LABEL).any(axis=-1)
    return np.concatenate(found, axis=-1)
