"""What one model loses as its variables are left out."""

from typing import NamedTuple

import numpy as np

from dimscan.data.rows import Rows
from dimscan.models.codec import Codec
from dimscan.models.distortion import squares
from dimscan.stats.couplings import couplings
from dimscan.util.arrays import BoolArray, FloatArray

MOST_COUPLED = 16


class Pruned(NamedTuple):
    """Both are over the rows' D₀."""

    utilities: FloatArray  # (rank,): D(K − 1) − D(K), without the later variables
    couplings: FloatArray  # (K, K) of the leading variables, NaN but below the diagonal


def pruned(codec: Codec, rows: Rows, codes: FloatArray, typical: Rows) -> Pruned:
    """Of `rows`, which are wanted of these `codes`. `typical` holds the codes of a sample of all.

    A variable that is left out is set to 0, and the decoded rows are shifted back to their mean.
    A curved feature is not at its mean there, and the other variables would be charged for that.
    A predictor is then wrong with confidence, so the whole one's outputs are regressed on its own.
    """
    model, own, count = codec.model, codec.head.rank, min(codec.rank, MOST_COUPLED)
    values = rows.values.astype(np.float64)
    blind = codec.distortion.expected(codec.distortion.blind(values))
    whole = rows.weights @ squares(values - blind)
    further = rows.weights @ (codes[:, own:] * codec.tail[1]) ** 2
    if model is None:
        return Pruned(further / whole, np.where(np.tri(count, k=-1), 0.0, np.nan))

    # What the projection drops is in every error alike, and so in no difference.
    wanted = values if codec.output_axes is None else values @ codec.output_axes.T
    usual = typical.values[:, :own]

    def decode(codes: FloatArray) -> FloatArray:
        return codec.distortion.expected(model.decode(codes))

    complete = decode(usual)
    mean = typical.weights @ complete

    def error(kept: BoolArray) -> float:
        if not kept.any():  # the prediction is the training mean, as on every curve
            return float(whole if codec.targets else rows.weights @ squares(wanted))
        partial = decode(usual * kept[:own])
        centre = typical.weights @ partial
        outputs = decode(codes[:, : len(kept)] * kept) - centre
        if codec.targets:
            root = np.sqrt(typical.weights)[:, None]
            outputs = outputs @ np.linalg.lstsq(root * (partial - centre), root * complete, 1e-3)[0]
        return float(rows.weights @ squares(wanted - outputs - mean))

    def errors_of(masks: BoolArray) -> FloatArray:
        padded = np.pad(masks, [(0, 0), (0, max(0, own - masks.shape[1]))])
        return np.array([error(kept) for kept in padded])

    leading = -np.diff(errors_of(np.tri(own + 1, own, k=-1, dtype=bool)))
    return Pruned(np.append(leading, further) / whole, couplings(errors_of, count) / whole)
