"""Points that lie among the rows and are none of them, so that a model can be shared.

Each is the mean of at least three different rows, and no row is in two means. No sum of the
centres then gives a row back. This is microaggregation (Domingo-Ferrer and Mateo-Sanz 2002).
"""

import numpy as np
from scipy.sparse import csr_array

from dimscan.numerics.arrays import FloatArray, IntArray, squares

ROWS_A_CENTRE = 3
_STEPS = 2  # of k-means, which spread the centres more evenly than the rows
# Means lie well within the rows, so a decoder's other centres are scattered to reach the edges.
_OF_MEANS, _SCATTER = 0.8, 5.0  # of the centres; times a cell's radius
_BLOCK = 256  # rows, whose distances then stay in the cache


def centres_near(seeds: FloatArray, rows: FloatArray, rng: np.random.Generator) -> FloatArray:
    """As many as there are seeds: local means, and some random points around those."""
    count = len(seeds)
    means, radii = _cells(_evenly(seeds, int(_OF_MEANS * count)), rows, None)
    around = np.resize(rng.permutation(len(means)), count - len(means))
    offsets = _SCATTER * radii[around, None] * rng.normal(size=means[around].shape)
    return np.vstack([means, means[around] + offsets]).astype(means.dtype)


def local_means(seeds: FloatArray, rows: FloatArray, axes: FloatArray) -> FloatArray:
    """Of the rows nearest to each seed that gets enough of them, with distances along `axes`."""
    return _cells(seeds, rows, axes)[0]


def _cells(
    seeds: FloatArray, rows: FloatArray, axes: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Each one's mean, and the root mean square of its rows' offsets in a column."""
    marks = rows @ np.sin(np.arange(1.0, rows.shape[1] + 1))  # alike only for copies
    rows = rows[np.unique(marks, return_index=True)[1]]
    points, means = (each if axes is None else each @ axes.T for each in (rows, seeds))
    means = _evenly(means, len(rows) // ROWS_A_CENTRE)
    for _ in range(_STEPS):
        cells = np.unique(nearest(points, means), return_inverse=True)[1]
        means = _means(points, cells)
    sizes = np.bincount(cells)
    is_kept = sizes >= min(ROWS_A_CENTRE, sizes.max())
    (kept,), moved = np.nonzero(is_kept), ~is_kept[cells]
    cells[moved] = kept[nearest(points[moved], means[kept])]
    cells = np.searchsorted(kept, cells)
    means = _means(rows, cells)
    spreads = _means(squares(rows - means[cells])[:, None], cells)[:, 0]
    return means, np.sqrt(spreads / rows.shape[1])


def nearest(points: FloatArray, centres: FloatArray) -> IntArray:
    """Each point's nearest centre."""
    # With a last column of ones, one product gives x·y − |y|²/2, which the nearest maximises.
    ends = np.vstack([centres.T, -squares(centres) / 2]).astype(np.float32)
    new = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
    blocks = np.array_split(new, 1 + len(new) // _BLOCK)
    return np.concatenate([(block @ ends).argmax(axis=1) for block in blocks])


def _evenly(points: FloatArray, count: int) -> FloatArray:
    count = int(np.clip(count, 1, len(points)))
    return points[np.arange(count) * len(points) // count]


def _means(rows: FloatArray, cells: IntArray) -> FloatArray:
    shares = (1 / np.bincount(cells)[cells]).astype(rows.dtype)
    return np.asarray(csr_array((shares, (cells, np.arange(len(rows))))) @ rows)
