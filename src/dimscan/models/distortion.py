"""How far a decoder's outputs are from what was wanted."""

from typing import NamedTuple

import numpy as np

from dimscan.util.arrays import FloatArray


class Distortion(NamedTuple):
    """Squared error; or, given the classes' `prior`, the deviance of logits.

    The deviance is twice the cross-entropy, so half of either is a negative log-likelihood, and
    one objective serves both.
    """

    prior: FloatArray | None = None

    def misses(self, wanted: FloatArray, outputs: FloatArray) -> FloatArray:
        """(rows, outputs). A row's deviance lies in the column of its own class."""
        if self.prior is None:
            return np.asarray((wanted - outputs) ** 2)
        return -2 * wanted * log_probabilities(outputs)

    def errors(self, wanted: FloatArray, outputs: FloatArray) -> FloatArray:
        """(rows,)."""
        if self.prior is None:
            return squares(wanted - outputs)
        return np.asarray(self.misses(wanted, outputs).sum(axis=1))

    def blind(self, wanted: FloatArray) -> FloatArray:
        """The outputs with no variable: the training mean, or the classes' frequencies."""
        return np.broadcast_to(0.0 if self.prior is None else np.log(self.prior), wanted.shape)

    def expected(self, outputs: FloatArray) -> FloatArray:
        """What they predict: themselves, or each class's probability."""
        return outputs if self.prior is None else np.exp(log_probabilities(outputs))


SQUARED_ERROR = Distortion()


def log_probabilities(logits: FloatArray) -> FloatArray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def squares(differences: FloatArray) -> FloatArray:
    """Each row's squared length."""
    return np.asarray(np.einsum("ij,ij->i", differences, differences))
