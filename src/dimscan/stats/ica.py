"""Independent component analysis, in the few lines that a shuffle needs.

Importing scikit-learn's would take each worker longer than all of its folding tests.
"""

import numpy as np

from dimscan.util.arrays import FloatArray

_ITERATIONS = 60


def unmixing(white: FloatArray, weights: FloatArray) -> FloatArray:
    """The rotation of whitened rows that makes their columns least Gaussian (Hyvärinen 1999)."""
    turn = np.eye(white.shape[1])
    for _ in range(_ITERATIONS):
        bent = np.tanh(white @ turn)
        left, _, right = np.linalg.svd(white.T * weights @ bent - turn * (weights @ (1 - bent**2)))
        turn = left @ right
    return turn
