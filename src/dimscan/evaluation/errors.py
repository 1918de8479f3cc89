"""One model's error at many ranks, split by group of rows and by feature, in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dimscan.data.rows import Rows
from dimscan.models.codec import Codec
from dimscan.models.distortion import squares
from dimscan.stats.pca import row_errors
from dimscan.util.arrays import FloatArray, IntArray, row_slices


class Breakdown(NamedTuple):
    """Weighted sums of squared errors, indexed by K from 0, and NaN where they were not asked."""

    by_group: FloatArray  # (ranks, groups)
    by_column: FloatArray  # (ranks up to the deepest, varying columns)


def breakdown(
    codec: Codec, ranks: Sequence[int], rows: Rows, groups: IntArray, deepest: int
) -> Breakdown:
    """For those `ranks` that prune the network, and all from its own up to the codec's."""
    head, (axes, _) = codec.head, codec.tail
    own, columns = head.rank, rows.values.shape[1]
    pruned = [*(rank for rank in ranks if rank < own), own]
    detailed = axes[: max(0, deepest - own)]
    by_group = np.zeros((len(pruned) + len(axes), groups.max() + 1))
    by_column = np.zeros((len(pruned), columns))
    gram, cross = np.zeros((len(detailed),) * 2), np.zeros_like(detailed)

    for block in row_slices(rows.values):
        values, weights = rows.values[block].astype(np.float64), rows.weights[block]
        codes, errors = head.encode_scaled(values), []
        for place, rank in enumerate(pruned):
            residuals = values - head.decode_scaled(codes[:, :rank])
            by_column[place] += weights @ residuals**2
            errors.append(squares(residuals))
        where = (groups[block], np.arange(len(values)))
        members = csr_array((weights, where), (by_group.shape[1], len(values)))
        by_group += (members @ np.column_stack([*errors, row_errors(axes, residuals)[:, 1:]])).T
        scores = residuals @ detailed.T
        gram += scores.T * weights @ scores
        cross += scores.T * weights @ residuals

    # Expanding (r − Σ s·a)² spares a pass over every row and column for each further variable.
    steps = detailed * ((np.tril(gram) + np.tril(gram, -1)) @ detailed - 2 * cross)
    by_column = np.vstack([by_column, np.maximum(by_column[-1] + np.cumsum(steps, axis=0), 0)])
    measured = [*pruned, *range(own + 1, codec.rank + 1)]
    return Breakdown(_placed(by_group, measured), _placed(by_column, measured)[: deepest + 1])


def errors_of_rows(codec: Codec, values: FloatArray) -> FloatArray:
    """Each scaled row's distortion."""
    blocks = (values[block] for block in row_slices(values))
    return np.concatenate([codec.misses(x, codec.encode_scaled(x)).sum(axis=1) for x in blocks])


def _placed(lines: FloatArray, ranks: Sequence[int]) -> FloatArray:
    table = np.full((ranks[len(lines) - 1] + 1, lines.shape[1]), np.nan)
    table[ranks[: len(lines)]] = lines
    return table
