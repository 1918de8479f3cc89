"""A rough, flat map of curved data, for a network to start from."""

import warnings

import numpy as np

from dimscan.numerics.arrays import FloatArray

_NEIGHBOURS = 8  # more would cut across the gaps of a tight roll


def unrolled(rows: FloatArray, dimensions: int) -> FloatArray:
    """Isomap's coordinates (Tenenbaum et al. 2000), each of variance 1, (rows, dimensions).

    Training from PCA or at random often leaves a twist in a sheet, which no small step undoes.
    Distances along the sheet have no twist.
    """
    from sklearn.manifold import Isomap

    distinct, places = np.unique(rows.astype(np.float64), axis=0, return_inverse=True)
    neighbours = min(_NEIGHBOURS, len(distinct) - 1)
    # The dense solver, because the other starts at random.
    isomap = Isomap(n_neighbors=neighbours, n_components=dimensions, eigen_solver="dense")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of separate clusters, which it joins up
        try:
            coordinates = isomap.fit_transform(distinct)[places]
        except ValueError:  # the distances fit no flat map of this many dimensions
            coordinates = rows[:, :dimensions]
    coordinates = np.pad(coordinates, ((0, 0), (0, dimensions - coordinates.shape[1])))
    spread = coordinates.std(axis=0)
    return np.asarray(coordinates / np.where(spread > 0, spread, 1))
