"""Codes far outside those of the training rows, where a decoder can only guess."""

import numpy as np

from dimscan.data.scaling import shareable_range
from dimscan.models.codec import Codec
from dimscan.util.arrays import BoolArray, FloatArray, squares

_VALUES, _ROWS = 1 << 18, (100, 2000)  # that are encoded


def code_ends(codec: Codec, scaled: FloatArray) -> FloatArray | None:
    """(2, rank): the range of these rows' codes. Own columns have the scaler's."""
    if codec.kept_features is not None or not codec.rank:
        return None
    count = int(np.clip(_VALUES // scaled.shape[1], *_ROWS)) // 2
    # A sample alone would miss the tails.
    farthest, step = np.argsort(-squares(scaled))[:count], 1 + len(scaled) // count
    return shareable_range(codec.encode_scaled(np.vstack([scaled[farthest], scaled[::step]])))


def count_strays(
    codec: Codec, ends: FloatArray | None, codes: FloatArray, decoded: FloatArray
) -> int:
    """The rows whose codes lie beyond those `ends` by their whole width, or else their values."""
    if ends is not None:
        return int(_are_far(codes, ends).any(axis=1).sum())
    scaler = codec.output_scaler
    return int((_are_far(decoded, scaler.ends) & scaler.modelled).any(axis=1).sum())


def stray_codes(rows: int) -> str:
    return (
        f"{rows:,} row(s) have codes far outside those of the training rows, so their values are "
        "extrapolated. Check that the codes are this model's, and have not been rescaled."
    )


def _are_far(values: FloatArray, ends: FloatArray) -> BoolArray:
    low, high = ends
    return np.asarray((values < 2 * low - high) | (values > 2 * high - low))
