"""Nearest rows: centres that are means of several, and Isomap."""

import warnings

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, squares, with_ones
from dimscan.numerics.intervals import sums_by

ROWS_A_CENTRE = 3
_STEPS = 2  # of k-means, which spread the centres more evenly than the rows
# Means lie well within the rows, so a decoder's other centres are scattered to reach the edges.
_OF_MEANS, _SCATTER = 0.8, 5.0  # of the centres; times a cell's radius
_BLOCK = 256  # rows, whose distances then stay in the cache

_NEIGHBOURS = 8  # more would cut across the gaps of a tight roll


def centres_near(seeds: FloatArray, rows: FloatArray, rng: np.random.Generator) -> FloatArray:
    """As many as there are seeds: local means, and some random points around those."""
    count = len(seeds)
    means, radii = _cells(_evenly(seeds, int(_OF_MEANS * count)), rows, None)
    around = np.resize(rng.permutation(len(means)), count - len(means))
    offsets = _SCATTER * radii[around, None] * rng.normal(size=means[around].shape)
    return np.vstack([means, means[around] + offsets]).astype(means.dtype)


def local_means(seeds: FloatArray, rows: FloatArray, axes: FloatArray | None) -> FloatArray:
    """Of the rows nearest to each seed that gets enough of them, with distances along `axes`."""
    return _cells(seeds, rows, axes)[0]


def _cells(
    seeds: FloatArray, rows: FloatArray, axes: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Each one's mean, and the root mean square of its rows' offsets in a column."""
    rows = distinct(rows)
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


def distinct(rows: FloatArray) -> FloatArray:
    marks = rows @ np.sin(np.arange(1.0, rows.shape[1] + 1))  # alike only for copies
    return rows[np.unique(marks, return_index=True)[1]]


def nearest(points: FloatArray, centres: FloatArray) -> IntArray:
    """Each point's nearest centre."""
    # With a last column of ones, one product gives x·y − |y|²/2, which the nearest maximises.
    ends = np.vstack([centres.T, -squares(centres) / 2]).astype(np.float32)
    new = with_ones(points, np.float32)
    blocks = np.array_split(new, 1 + len(new) // _BLOCK)
    return np.concatenate([(block @ ends).argmax(axis=1) for block in blocks])


def among_nearest(points: FloatArray, rows: FloatArray, count: int) -> BoolArray:
    """(points, rows): the `count` nearest to each point, and any other that is as near."""
    distances, last = points @ (-2 * rows.T), min(count, len(rows)) - 1
    distances += squares(rows)
    return np.asarray(distances <= np.partition(distances, last, axis=1)[:, last, None])


def near_pairs(points: FloatArray, rows: FloatArray, count: int) -> IntArray:
    """(2, pairs): each point with those rows. If ties add many, only some are kept."""
    pairs = np.flatnonzero(among_nearest(points, rows, count))
    return np.stack(np.divmod(pairs[:: 1 + len(pairs) // (2 * count * len(points))], len(rows)))


def room_taken(scores: FloatArray, rng: np.random.Generator) -> float:
    """The squared gaps between nearest rows, as a share of those once each column is shuffled."""

    def gaps(rows: FloatArray) -> float:
        distances = rows @ (-2 * rows.T) + squares(rows)
        np.fill_diagonal(distances, np.inf)
        return float(np.sum(distances.min(axis=1) + squares(rows)))

    own = distinct(scores)
    return gaps(own) / (gaps(rng.permuted(own, axis=0)) + 1e-30)


def _evenly(points: FloatArray, count: int) -> FloatArray:
    count = int(np.clip(count, 1, len(points)))
    return points[np.arange(count) * len(points) // count]


def _means(rows: FloatArray, cells: IntArray) -> FloatArray:
    sizes = np.bincount(cells)[:, None]
    return (sums_by(cells, rows, len(sizes)) / sizes).astype(rows.dtype)


def unrolled(rows: FloatArray, dimensions: int) -> FloatArray:
    """Isomap's coordinates (Tenenbaum et al. 2000), each of variance 1, (rows, dimensions).

    Training from PCA or at random often leaves a twist in a sheet, which no small step undoes.
    Distances along the sheet have no twist.
    """
    from sklearn.manifold import Isomap

    unique, places = np.unique(rows.astype(np.float64), axis=0, return_inverse=True)
    count = min(_NEIGHBOURS, len(unique) - 1)
    # The dense solver, because the other starts at random.
    isomap = Isomap(n_neighbors=count, n_components=dimensions, eigen_solver="dense")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of separate clusters, which it joins up
        try:
            coordinates = isomap.fit_transform(unique)[places]
        except ValueError:  # the distances fit no flat map of this many dimensions
            coordinates = rows[:, :dimensions]
    coordinates = np.pad(coordinates, ((0, 0), (0, dimensions - coordinates.shape[1])))
    spread = coordinates.std(axis=0)
    return np.asarray(coordinates / np.where(spread > 0, spread, 1))
