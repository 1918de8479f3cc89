"""How a supervised model's variables depend on the features."""

from collections.abc import Sequence

import numpy as np

from dimscan.data.scaling import Scaler
from dimscan.data.transforms import TURN
from dimscan.models.codec import Codec
from dimscan.util.arrays import FloatArray

_STEP = 0.02  # of each input's own scale: small for a curve, and large for float32's rounding


def is_linear(codec: Codec) -> bool:
    """Whether its variables are weighted sums of the features."""
    return codec.model is None or len(codec.model.autoencoder.encoder) == 1


def slopes(codec: Codec, row: FloatArray, step: float = _STEP) -> FloatArray:
    """(scaled columns, rank): each variable's derivatives at this scaled row."""
    assert codec.model is not None
    assert codec.axes is not None
    steps, at = step * codec.model.autoencoder.input_scale, codec.projected(row[None])
    above, below = (codec.model.encode(at + sign * np.diag(steps), codec.rank) for sign in (1, -1))
    return np.asarray(codec.axes.T @ ((above - below) / (2 * steps[:, None])))


def weights(codec: Codec) -> tuple[FloatArray, FloatArray]:
    """For a linear encoder: variables = `column_names` @ the first + the second, in input units."""
    scaler = codec.scaler
    mean, scale = scaler.mean[scaler.varying], scaler.scale[scaler.varying]
    per_unit = slopes(codec, np.zeros(len(mean)), step=1.0) / scale[:, None]
    constants = codec.encode_scaled(np.zeros((1, len(mean))))[0] - mean @ per_unit
    radii = np.ones(len(scaler.mean))  # an angle was put on a circle as long as its period
    for sine, (column, period, _) in enumerate(scaler.transforms.angles, len(scaler.low)):
        radii[[column, sine]] = period / TURN
    return per_unit * radii[scaler.varying, None], constants


def column_names(scaler: Scaler, features: Sequence[str]) -> list[str]:
    """Of the scaled columns: each feature that varies, or what it was transformed to."""
    names = list(features)
    for column, offset in scaler.transforms.logs:
        names[column] = f"ln({features[column]}{f' + {offset:g}' if offset else ''})"
    for column, *_ in scaler.transforms.angles:
        names[column] = f"cos({features[column]})"
        names.append(f"sin({features[column]})")
    return [name for name, varies in zip(names, scaler.varying, strict=True) if varies]
