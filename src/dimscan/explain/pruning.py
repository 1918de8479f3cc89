"""What one model loses as its variables are left out."""

from typing import NamedTuple

import numpy as np

from dimscan.arrays import BoolArray, FloatArray
from dimscan.data.rows import Rows
from dimscan.models.codec import Codec
from dimscan.models.variables import squares
from dimscan.spectrum.couplings import couplings

MOST_COUPLED = 16


class Pruned(NamedTuple):
    """Both are over the rows' D₀."""

    utilities: FloatArray  # (rank,): D(K − 1) − D(K), without the later variables
    couplings: FloatArray  # (K, K) of the leading variables, NaN but below the diagonal


def pruned(codec: Codec, rows: Rows, codes: FloatArray, typical: Rows) -> Pruned:
    """Of `rows`, which have these `codes`. `typical` holds the codes of a sample of all rows.

    A variable that is left out is set to 0, and the decoded rows are shifted back to their mean.
    A curved feature is not at its mean there, and the other variables would be charged for that.
    """
    model, own, count = codec.model, codec.head.rank, min(codec.rank, MOST_COUPLED)
    values = rows.values.astype(np.float64)
    whole = rows.weights @ squares(values)
    further = rows.weights @ (codes[:, own:] * codec.tail[1]) ** 2
    if model is None:
        return Pruned(further / whole, np.where(np.tri(count, k=-1), 0.0, np.nan))
    # What the projection drops is in every error alike, and so in no difference.
    inputs = values if codec.axes is None else values @ codec.axes.T

    decode, usual = model.decode, typical.values[:, :own]
    mean = typical.weights @ decode(usual)

    def error(kept: BoolArray) -> float:
        if not kept.any():  # the prediction is the training mean, as on every curve
            return float(rows.weights @ squares(inputs))
        shift = mean - typical.weights @ decode(usual * kept[:own])
        return float(rows.weights @ squares(inputs - decode(codes[:, : len(kept)] * kept) - shift))

    def errors_of(masks: BoolArray) -> FloatArray:
        padded = np.pad(masks, [(0, 0), (0, max(0, own - masks.shape[1]))])
        return np.array([error(kept) for kept in padded])

    leading = -np.diff(errors_of(np.tri(own + 1, own, k=-1, dtype=bool)))
    return Pruned(np.append(leading, further) / whole, couplings(errors_of, count) / whole)
