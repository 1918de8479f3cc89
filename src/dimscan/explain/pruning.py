"""What one model loses as its variables are left out."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dimscan.columns.losses import SQUARED_ERROR
from dimscan.models.calibrated import hidden_guesses
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import BoolArray, FloatArray, squares
from dimscan.numerics.rows import Rows
from dimscan.scanning.couplings import couplings

MOST_COUPLED = 16

_FEW_VARIABLES, _FEWEST_ROWS = 64, 400


class Pruned(NamedTuple):
    """Both are over the rows' D₀."""

    utilities: FloatArray  # (rank,): D(K − 1) − D(K), without the later variables
    couplings: FloatArray  # (K, K) of the leading variables, NaN but below the diagonal


def pruned(codec: Codec, rows: Rows, codes: FloatArray, typical: Rows, coupled: int) -> Pruned:
    """Of `rows`, which are wanted of these `codes`. `typical` holds the codes of a sample of all.

    A variable that is left out is set to 0, and the decoded rows are shifted back to their mean.
    A curved feature is not at its mean there, and the other variables would be charged for that.
    A predictor is then wrong with confidence, so the whole one's outputs are regressed on its own.
    """
    own, count = codec.tail.start, min(codec.rank, coupled)
    values, distortion = rows.values.astype(np.float64), codec.distortion
    has_levels = bool(codec.output_scaler.transforms.categories)

    def mean_error(wanted: FloatArray, means: FloatArray) -> float:
        if distortion.has_shares:
            outputs = distortion.outputs_for(means) if has_levels else means
            return float(rows.weights @ distortion.by_row(wanted, outputs))
        # Shifted probabilities can leave 0 to 1, where a deviance has no value.
        scored = distortion if distortion.outputs_are_means else SQUARED_ERROR
        return float(rows.weights @ scored.by_row(wanted, means))

    null = distortion.null_outputs(values.shape[1])
    whole = mean_error(
        values, null if codec.output_scaler.transforms.depth else distortion.mean(null)
    )
    if not distortion.is_plain_squared:  # a linear variable's utility then has no closed form
        own = codec.rank
    further = np.zeros(0)
    if own < codec.rank:
        further = rows.weights @ codec.tail_scores(codes) ** 2 * squares(codec.tail.axes)
    if not own:
        return Pruned(further / whole, np.where(np.tri(count, k=-1), 0.0, np.nan))

    # What lies off a compact decoder's axes is in every error alike, and so in no difference.
    model, axes = codec.model.compact_decoder()
    wanted = values if axes is None else values @ axes.T
    if own > _FEW_VARIABLES:  # each takes a pass over the rows
        typical = typical.sample(_FEWEST_ROWS, np.random.default_rng(0))
    usual = typical.values[:, :own]
    without = _zeroed if codec.kept_features is None else partial(_guessed, typical)

    def decode(codes: FloatArray) -> FloatArray:
        """Something that can be shifted: logits of counts, and otherwise expected values."""
        if codec.output_scaler.transforms.depth:
            return model.decode(codes)
        return hidden_guesses(model, distortion, codes)

    def average(outputs: FloatArray) -> FloatArray:
        if not codec.output_scaler.transforms.depth:
            return np.asarray(typical.weights @ outputs)
        shares = typical.weights @ softmax(outputs[:, :-1], axis=1)
        return np.append(np.log(shares + 1e-30), 0)

    complete = decode(usual)
    mean = average(complete)

    @cache  # utilities and couplings ask for many of the same sets
    def error(mask: tuple[bool, ...]) -> float:
        kept = np.array(mask)
        if not kept.any():  # the prediction is the training mean, as on every curve
            return whole if axes is None else float(rows.weights @ squares(wanted))
        lacking = decode(without(usual, kept[:own]))
        centre = average(lacking)
        outputs = decode(without(codes[:, : len(kept)], kept)) - centre
        if codec.targets:
            root = np.sqrt(typical.weights)[:, None]
            outputs = outputs @ np.linalg.lstsq(root * (lacking - centre), root * complete, 1e-3)[0]
        return mean_error(wanted, outputs + mean)

    def errors_of(masks: BoolArray) -> FloatArray:
        padded = np.pad(masks, [(0, 0), (0, max(0, own - masks.shape[1]))])
        return np.array([error(tuple(kept)) for kept in padded.tolist()])

    leading = -np.diff(errors_of(np.tri(own + 1, own, k=-1, dtype=bool)))
    return Pruned(np.append(leading, further) / whole, couplings(errors_of, count) / whole)


def _zeroed(codes: FloatArray, kept: BoolArray) -> FloatArray:
    return codes * kept


def _guessed(typical: Rows, codes: FloatArray, kept: BoolArray) -> FloatArray:
    """Columns are in their own units and correlated, so one that is left out is regressed."""
    usual, roots = typical.values[:, : len(kept)], np.sqrt(typical.weights)[:, None]
    mean = typical.weights @ usual
    spread = np.linalg.norm(centred := roots * (usual - mean), axis=0) + 1e-300
    slopes = np.linalg.lstsq((centred / spread)[:, kept], centred)[0]
    guesses = mean + ((codes - mean) / spread)[:, kept] @ slopes
    return np.where(kept, codes, np.clip(guesses, usual.min(axis=0), usual.max(axis=0)))
