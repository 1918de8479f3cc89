"""What the decoder does to each feature when one variable moves."""

import numpy as np

from dimscan.columns.shares import count_loss
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import Rows

QUANTILES = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
LOW_AND_HIGH = np.searchsorted(QUANTILES, [0.05, 0.95])

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_VALUES = 8000, 200, 1 << 20
_ROWS_A_STEP = 100
_FEW_VARIABLES = 64  # past these, the pairs fall so that the time stays about the same


def driven_variance(codec: Codec, codes: Rows, effort: float = 1) -> FloatArray:
    """(rank, varying columns): each variable's Shapley effect on the variance of the decoded rows.

    A linear variable's is its variance times its squared loading. A curved one's are estimated by
    turning one row's codes into another's, a variable at a time in a random order and back (Song
    et al. 2016). So variables that act only together share their effect evenly.
    """
    head, axes, further = codec.head, codec.tail.axes, codec.tail_scores(codes.values)
    variances = codes.weights @ (further - codes.weights @ further) ** 2
    linear = variances[:, None] * axes**2
    if not head.rank:
        return np.asarray(linear)

    rng, columns = np.random.default_rng(0), axes.shape[1]
    pairs = int(np.clip(_MOST_VALUES // columns, _FEWEST_PAIRS, _MOST_PAIRS))
    pairs = max(_FEWEST_PAIRS // 2, int(effort * pairs * min(1, _FEW_VARIABLES / head.rank) ** 2))
    start, end = codes.values[rng.choice(len(further), (2, pairs), p=codes.weights), : head.rank]
    orders = rng.random((pairs, head.rank)).argsort(axis=1)
    model, output_axes = head.model.compact_decoder()
    decode = model.decode
    if codec.targets or not head.distortion.outputs_are_means:
        decode, output_axes = head.decode_scaled, None
    origin, effects = decode(start), np.zeros((head.rank, columns))
    to_columns = None if output_axes is None else output_axes.astype(np.float32)
    # Mixing two rows' codes can take a predictor far from the data, and its outputs with it.
    ends = (origin.min(axis=0), origin.max(axis=0)) if codec.targets else None

    def gap_to(own: FloatArray) -> FloatArray:
        """Squared, from the start. A difference needs only float32, which halves the work."""
        change = ((np.clip(decode(own), *ends) if ends else decode(own)) - origin).astype(
            np.float32
        )
        return np.square(change if to_columns is None else change @ to_columns)

    whole = gap_to(end)
    for order in (orders, orders[:, ::-1]):
        moving, gap = start.copy(), np.zeros_like(whole)
        for step, variable in enumerate(order.T, 1):
            moved = variable[:, None] == np.arange(head.rank)
            moving[moved] = end[moved]
            before, gap = gap, whole if step == head.rank else gap_to(moving)
            effects += moved.T.astype(np.float32) @ (gap - before)
    return np.vstack([effects / (4 * pairs), linear])


def response(
    codec: Codec, codes: Rows, variable: int, effort: float = 1
) -> tuple[FloatArray, FloatArray]:
    """The variable at its `QUANTILES`, and the scaled row that each gives, about the mean row.

    These are accumulated local effects (Apley and Zhu 2016). Each step between two quantiles is
    taken by the rows that lie there, so the decoder is never asked about codes far from the data.
    For classes, it is the mean of the probabilities of those rows.
    """
    own = codes.values[:, variable]
    order = np.argsort(own)
    reached = np.cumsum(codes.weights[order])
    values = np.interp(QUANTILES, reached - codes.weights[order] / 2, own[order])
    head = codec.head
    if (further := variable - head.rank) >= 0:
        scores = codec.tail_scores(codes.values[:, : variable + 1])[:, further]
        centred = own - (mean := codes.weights @ own)
        slope = (codes.weights * centred) @ scores / (codes.weights @ centred**2 + 1e-300)
        return values, np.outer((values - mean) * slope, codec.tail.axes[further])

    rows = round(effort * _ROWS_A_STEP)
    within = np.linspace(QUANTILES[:-1], QUANTILES[1:], rows, axis=1)
    local = codes.values[order[np.searchsorted(reached, within.ravel())], : head.rank]
    if not head.distortion.outputs_are_means:  # accumulated steps could leave 0 to 1
        decoded, loss = head.decode_scaled(local), count_loss(head.distortion)
        steps = (loss.values(decoded) if loss else decoded).reshape(*within.shape, -1).mean(axis=1)
        steps = loss.scaled(steps) if loss else steps  # a mean of logarithms would be too low
        return values, (np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])) / 2
    (model, output_axes), ends = head.model.compact_decoder(), []
    for edges in (values[:-1], values[1:]):
        local[:, variable] = np.repeat(edges, rows)
        ends.append(model.decode(local).reshape(*within.shape, -1).mean(1, dtype=np.float64))
    curve = np.cumsum([np.zeros(ends[0].shape[1]), *(ends[1] - ends[0])], axis=0)
    curve -= np.trapezoid(curve, QUANTILES, axis=0) / np.ptp(QUANTILES)
    return values, curve if output_axes is None else curve @ output_axes
