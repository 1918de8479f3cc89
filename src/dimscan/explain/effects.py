"""What the decoder does to each feature when one variable moves, or when some are left out.

Codes are followed by any given columns, which stay as they are while a variable moves.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.models.angles import DEGREES
from dimscan.models.base import Model
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, squares
from dimscan.numerics.curves import couplings
from dimscan.numerics.deferred import softmax
from dimscan.numerics.neighbours import among_nearest
from dimscan.numerics.rows import Rows

QUANTILES = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
LOW_AND_HIGH = np.searchsorted(QUANTILES, [0.05, 0.95])
TURNS = np.linspace(0, 1, len(QUANTILES))  # which an angle takes in their place
MOST_COUPLED = 16  # variables

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_VALUES = 8000, 200, 1 << 20
_ROWS_A_STEP, _FEWEST_ROWS = 100, 400
_FEW_MOVES, _FEW_VARIABLES = 24, 64  # more get fewer pairs or rows, and take about as long


def driven_variance(codec: Codec, codes: Rows) -> FloatArray:
    """(rank, varying columns): each variable's Shapley effect on the variance of the decoded rows.

    A linear variable's is its variance times its squared loading.
    """
    head, axes, further = codec.head, codec.tail.axes, codec.tail_scores(codes.values)
    variances = codes.weights @ (further - codes.weights @ further) ** 2
    linear = variances[:, None] * axes**2
    if not head.rank:
        return np.asarray(linear)
    leading = codes._replace(values=codec.model.given.leading(codes.values, head.rank))
    movers = np.pad(np.arange(head.rank), (0, codec.model.given.columns), constant_values=-1)
    return np.vstack([shapley_effects(head, leading, movers), linear])


def shapley_effects(codec: Codec, codes: Rows, movers: IntArray) -> FloatArray:
    """(moves, varying columns). `movers` has the move in which each code changes, or -1 for none.

    They are estimated by turning one row's codes into another's, a move at a time in a random order
    and back (Song et al. 2016). So moves that act only together share their effect evenly.
    """
    rng, moves = np.random.default_rng(0), movers.max() + 1
    columns = int(codec.output_scaler.varying.sum())
    pairs = int(np.clip(_MOST_VALUES // columns, _FEWEST_PAIRS, _MOST_PAIRS))
    pairs = max(_FEWEST_PAIRS // 2, int(pairs * min(1, _FEW_MOVES / moves)))
    start, end = codes.values[rng.choice(len(codes.weights), (2, pairs), p=codes.weights)]
    end = np.where(movers < 0, start, end)
    orders = rng.random((pairs, moves)).argsort(axis=1)
    model, output_axes = codec.model.compact_decoder()
    decode = model.decode
    if codec.targets or not codec.distortion.outputs_are_means or not codec.rank:
        decode, output_axes = codec.decode_scaled, None
    origin, effects = decode(start), np.zeros((moves, columns))
    to_columns = None if output_axes is None else output_axes.astype(np.float32)
    # Mixing two rows' codes can take a predictor far from the data, and its outputs with it.
    ends = (origin.min(axis=0), origin.max(axis=0)) if codec.targets else None

    def gap_to(own: FloatArray) -> FloatArray:
        """Squared, from the start. A difference needs only float32, which halves the work."""
        outputs = np.clip(decode(own), *ends) if ends else decode(own)
        change = (outputs - origin).astype(np.float32)
        return np.square(change if to_columns is None else change @ to_columns)

    whole = gap_to(end)
    for order in (orders, orders[:, ::-1]):
        moving, gap = start.copy(), np.zeros_like(whole)
        for step, move in enumerate(order.T, 1):
            moved = move[:, None] == movers
            moving[moved] = end[moved]
            before, gap = gap, whole if step == moves else gap_to(moving)
            effects += (np.arange(moves)[:, None] == move).astype(np.float32) @ (gap - before)
    return effects / (4 * pairs)


def response(
    codec: Codec, codes: Rows, variable: int, effort: float = 1
) -> tuple[FloatArray, FloatArray]:
    """The variable at its `QUANTILES`, and the scaled row that each gives, about the mean row.

    These are accumulated local effects (Apley and Zhu 2016). Each step between two quantiles is
    taken by the rows that lie there, so the decoder is never asked about codes far from the data.
    For classes, it is the mean of the probabilities of those rows.
    """
    if variable < codec.model.encoder.angles:
        return _round_the_circle(codec.head, codes, variable, round(effort * _ROWS_A_STEP))
    own = codes.values[:, variable]
    order = np.argsort(own)
    reached = np.cumsum(codes.weights[order])
    values = np.interp(QUANTILES, reached - codes.weights[order] / 2, own[order])
    head, given = codec.head, codec.model.given
    if (further := variable - head.rank) >= 0:
        scores = codec.tail_scores(given.leading(codes.values, variable + 1))[:, further]
        centred = own - (mean := codes.weights @ own)
        slope = (codes.weights * centred) @ scores / (codes.weights @ centred**2 + 1e-300)
        return values, np.outer((values - mean) * slope, codec.tail.axes[further])

    rows = round(effort * _ROWS_A_STEP)
    within = np.linspace(QUANTILES[:-1], QUANTILES[1:], rows, axis=1)
    local = given.leading(codes.values[order[np.searchsorted(reached, within.ravel())]], head.rank)
    if not head.distortion.outputs_are_means:  # accumulated steps could leave 0 to 1
        same = np.random.default_rng(0).choice(len(own), rows, p=codes.weights)  # at every step
        local[:, head.rank :] = np.tile(codes.values[same, codec.rank :], (len(within), 1))
        steps = head.distortion.loss.mean_of(
            head.decode_scaled(local), lambda x: x.reshape(*within.shape, -1).mean(axis=1)
        )
        return values, (np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])) / 2
    (model, output_axes), ends = head.model.compact_decoder(), []
    for edges in (values[:-1], values[1:]):
        local[:, variable] = np.repeat(edges, rows)
        ends.append(model.decode(local).reshape(*within.shape, -1).mean(1, dtype=np.float64))
    curve = np.cumsum([np.zeros(ends[0].shape[1]), *(ends[1] - ends[0])], axis=0)
    curve -= np.trapezoid(curve, QUANTILES, axis=0) / np.ptp(QUANTILES)
    return values, curve if output_axes is None else curve @ output_axes


def _round_the_circle(
    head: Codec, codes: Rows, variable: int, rows: int
) -> tuple[FloatArray, FloatArray]:
    """The mean row at even steps. The other variables go with any value of an angle."""
    some, weights = codes.sample(rows, np.random.default_rng(0))
    values, some = DEGREES * TURNS, head.model.given.leading(some, head.rank)
    turned = (np.where(np.arange(some.shape[1]) == variable, each, some) for each in values)
    return values, np.array([weights @ head.decode_scaled(each) for each in turned])


class Pruned(NamedTuple):
    """Both are over the rows' D₀."""

    utilities: FloatArray  # (rank,): D(K − 1) − D(K), without the later variables
    couplings: FloatArray  # (K, K) of the leading variables, NaN but below the diagonal


def pruned(
    codec: Codec,
    alone: Model | None,
    rows: Rows,
    codes: FloatArray,
    typical: Rows,
    coupled: int,
    most: int,
) -> Pruned:
    """Of `rows`, which are wanted of these `codes`. `typical` holds the codes of a sample of all.

    A variable that is left out is set to 0, or an own column to its mean, and the decoded rows are
    shifted back to their mean. A curved feature is not at its mean there, and the other variables
    would be charged for that. A predictor is then wrong with confidence, so the whole one's outputs
    are regressed on its own.
    Each curved variable takes a pass over the rows, so after the first `most` they get NaN.
    `alone` decodes any given columns without a variable, and the first is measured against that.
    """
    own, count = codec.tail.start, min(codec.rank, coupled)
    scaler, columns = codec.output_scaler, codec.kept_features
    has_levels = columns is not None and not codec.targets and scaler.is_category[columns].any()
    if scaler.transforms.is_relative or has_levels:
        errors = _errors_by_neighbours(codec, alone, rows, codes, typical)
        return _pruned(errors, codec.rank, count, most)
    values, distortion = rows.values.astype(np.float64), codec.distortion
    transforms, given = scaler.transforms, codec.model.given

    def mean_error(wanted: FloatArray, means: FloatArray) -> float:
        if distortion.has_shares:
            outputs = distortion.outputs_for(means) if transforms.categories else means
            return float(rows.weights @ distortion.by_row(wanted, outputs))
        # Shifted probabilities can leave 0 to 1, where a deviance has no value.
        scored = distortion if distortion.outputs_are_means else SQUARED_ERROR
        return float(rows.weights @ scored.by_row(wanted, means))

    whole = mean_error(values, distortion.mean(distortion.null_outputs(values.shape[1])))
    if not distortion.is_plain_squared:  # a linear variable's utility then has no closed form
        own = codec.rank
    further = np.zeros(0)
    if own < codec.rank:
        further = rows.weights @ codec.tail_scores(codes) ** 2 * squares(codec.tail.axes)
    if not own:
        return Pruned(further / whole, np.where(np.tri(count, k=-1), 0.0, np.nan))

    # What lies off a compact decoder's axes is in every error alike, and so in no difference.
    model, axes = codec.model.compact_decoder()
    wanted = values
    if axes is not None:
        effect = given.on_outputs.decode(given.split(codes)[1]) if given.on_outputs else 0
        wanted = (values - effect) @ axes.T
    if own > _FEW_VARIABLES:  # each takes a pass over the rows
        typical = typical.sample(_FEWEST_ROWS, np.random.default_rng(0))
    usual = given.leading(typical.values, own)
    absent = typical.weights @ typical.values * (columns is not None)

    def decode(codes: FloatArray, model: Model = model) -> FloatArray:
        return model.hidden_guesses(codes, distortion)

    def decode_with(kept: BoolArray, codes: FloatArray) -> FloatArray:
        """For targets, with the prediction of the given columns beside it."""
        variables, known = given.split(codes)
        variables = np.where(kept, variables[:, : len(kept)], absent[: len(kept)])
        outputs = decode(given.joined(variables, known))
        return np.hstack([outputs, decode(known, alone)]) if alone and codec.targets else outputs

    complete = decode(usual)
    mean = typical.weights @ complete

    def error(kept: BoolArray) -> float:
        if not kept.any():  # the prediction is that at the start of every curve
            if axes is not None:
                return float(rows.weights @ squares(wanted))
            return mean_error(wanted, decode(given.split(codes)[1], alone)) if alone else whole
        lacking = decode_with(kept[:own], usual)
        centre = typical.weights @ lacking
        outputs = decode_with(kept, codes) - centre
        if codec.targets:
            root = np.sqrt(typical.weights)[:, None]
            outputs = outputs @ np.linalg.lstsq(root * (lacking - centre), root * complete, 1e-3)[0]
        return mean_error(wanted, outputs + mean)

    found = _pruned(lambda kept: error(kept) / whole, own, count, most)
    return found._replace(utilities=np.append(found.utilities, further / whole))


def _pruned(error: Callable[[BoolArray], float], rank: int, coupled: int, most: int) -> Pruned:
    """From the relative error with each set of variables."""
    remembered = cache(lambda mask: error(np.array(mask)))  # both ask for many of the same sets

    def errors_of(masks: BoolArray) -> FloatArray:
        padded = np.pad(masks, [(0, 0), (0, max(0, rank - masks.shape[1]))])
        return np.array([remembered(tuple(kept)) for kept in padded.tolist()])

    utilities = np.full(rank, np.nan)
    utilities[:most] = -np.diff(errors_of(np.tri(min(rank, most) + 1, rank, k=-1, dtype=bool)))
    return Pruned(utilities, couplings(errors_of, coupled))


def _errors_by_neighbours(
    codec: Codec, alone: Model | None, rows: Rows, codes: FloatArray, typical: Rows
) -> Callable[[BoolArray], float]:
    """A row gets the mean of the rebuilt rows that are nearest to it in the kept variables.

    A category has no mean to be set to, and at 0 one rare count's logit can take the whole row.
    A mean of neighbours gains less than the model does, so these utilities add up to less.
    """
    from scipy.sparse import csr_array  # here, since it is slow to import

    distortion, given, values = codec.distortion, codec.model.given, rows.values.astype(np.float64)
    is_counted = codec.output_scaler.transforms.is_relative
    means = codec.model.decode(typical.values).astype(np.float32)
    means = softmax(means[:, :-1], axis=1) if is_counted else distortion.mean(means)
    points, known = given.split(np.vstack([codes, typical.values]))
    owners: IntArray = np.arange(codec.rank)
    if not is_counted and (columns := codec.kept_features) is not None:
        scaler = codec.scaler.of_features(columns)
        points, owners = scaler.apply(points), scaler.owners
    known = known * points[:, 0].std()

    def error(outputs: FloatArray) -> float:
        return float(rows.weights @ distortion.by_row(values, outputs))

    def by_neighbours(kept: BoolArray) -> float:
        own, others = np.split(np.hstack([points[:, kept[owners]], known]), [len(codes)])
        near = csr_array(among_nearest(own, others, round(np.sqrt(len(others)) / 2)))
        found = (near @ means + means.mean(axis=0)) / (near.sum(axis=1)[:, None] + 1)
        if is_counted:
            return error(np.pad(np.log(found + 1e-30), [(0, 0), (0, 1)]))
        return error(distortion.outputs_for(found))

    whole = error(distortion.null_outputs(values.shape[1]))
    start = error(alone.decode(given.split(codes)[1])) if alone else whole
    return lambda kept: (by_neighbours(kept) if kept.any() else start) / whole
