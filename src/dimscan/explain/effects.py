"""What the decoder does to each feature when one variable moves."""

import numpy as np

from dimscan.data.rows import Rows
from dimscan.distortion.shares import count_loss
from dimscan.models.codec import Codec
from dimscan.util.arrays import FloatArray

QUANTILES = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
LOW_AND_HIGH = np.searchsorted(QUANTILES, [0.05, 0.95])

_MOST_PAIRS, _FEWEST_PAIRS, _MOST_VALUES = 8000, 200, 1 << 20
_ROWS_A_STEP = 100


def driven_variance(codec: Codec, codes: Rows) -> FloatArray:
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
    start, end = codes.values[rng.choice(len(further), (2, pairs), p=codes.weights), : head.rank]
    orders = rng.random((pairs, head.rank)).argsort(axis=1)
    origin, effects = head.decode_scaled(start), np.zeros((head.rank, columns))
    # Mixing two rows' codes can take a predictor far from the data, and its outputs with it.
    ends = (origin.min(axis=0), origin.max(axis=0)) if codec.targets else (-np.inf, np.inf)
    for order in (orders, orders[:, ::-1]):
        moving, gap = start.copy(), np.zeros_like(origin, np.float64)
        for variable in order.T:
            moved = variable[:, None] == np.arange(head.rank)
            moving[moved] = end[moved]
            decoded = np.clip(head.decode_scaled(moving), *ends)
            before, gap = gap, (decoded - origin).astype(np.float64) ** 2
            effects += moved.T @ (gap - before)
    return np.vstack([effects / (4 * pairs), linear])


def response(codec: Codec, codes: Rows, variable: int) -> tuple[FloatArray, FloatArray]:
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

    within = np.linspace(QUANTILES[:-1], QUANTILES[1:], _ROWS_A_STEP, axis=1)
    local = codes.values[order[np.searchsorted(reached, within.ravel())], : head.rank]
    if not head.distortion.outputs_are_means:  # accumulated steps could leave 0 to 1
        decoded, loss = head.decode_scaled(local), count_loss(head.distortion)
        steps = (loss.values(decoded) if loss else decoded).reshape(*within.shape, -1).mean(axis=1)
        steps = loss.scaled(steps) if loss else steps  # a mean of logarithms would be too low
        return values, (np.vstack([steps[:1], steps]) + np.vstack([steps, steps[-1:]])) / 2
    (model, output_axes), ends = head.model.compact_decoder(), []
    for edges in (values[:-1], values[1:]):
        local[:, variable] = np.repeat(edges, _ROWS_A_STEP)
        ends.append(model.decode(local).reshape(*within.shape, -1).mean(1, dtype=np.float64))
    curve = np.cumsum([np.zeros(ends[0].shape[1]), *(ends[1] - ends[0])], axis=0)
    curve -= np.trapezoid(curve, QUANTILES, axis=0) / np.ptp(QUANTILES)
    return values, curve if output_axes is None else curve @ output_axes
