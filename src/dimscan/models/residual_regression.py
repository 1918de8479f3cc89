"""Further variables at little cost: what a decoder misses of them predicts what else it misses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dimscan.models.base import LinearTail
from dimscan.numerics.arrays import FloatArray

_ROUNDING = 1e-13  # of a scaled column's variance: a smaller residual is float32's


@dataclass(frozen=True)
class ResidualRegression:
    """It is nested, because its scores are made uncorrelated one after another.

    This is PCA of the residual if the variables are that residual's axes. But they stay linear in
    the inputs, where the residual's own scores are not.
    """

    whitening: FloatArray  # (variables, variables), upper triangular
    axes: FloatArray  # (variables, outputs): what each score adds

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 0)), np.zeros((0, 0)))

    @classmethod
    def fitted(cls, missed: FloatArray, residuals: FloatArray, weights: FloatArray) -> Self:
        """From what is missed of each variable, (rows, variables), and of each output."""
        weighted = missed.T * weights
        covariance = weighted @ missed
        jitter = _ROUNDING * np.maximum(np.diag(covariance), 1)
        whitening = np.triu(np.linalg.inv(np.linalg.cholesky(covariance + np.diag(jitter)).T))
        return cls(whitening, whitening.T @ (weighted @ residuals))

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        return cls(arrays["residual_whitening"], arrays["residual_axes"])

    def named(self) -> dict[str, FloatArray]:
        return {"residual_whitening": self.whitening, "residual_axes": self.axes}

    def scores(self, missed: FloatArray) -> FloatArray:
        """For as many variables as `missed` has columns."""
        return missed @ self.whitening[: missed.shape[1], : missed.shape[1]]

    def corrections(self, count: int) -> FloatArray:
        """(count, outputs): what is added for each unit that a variable is missed by."""
        return self.whitening[:count, :count] @ self.axes[:count]

    def tail(self, start: int, weights: FloatArray) -> LinearTail:
        """`weights`, (outputs, variables), give the variables after the first `start`."""
        return LinearTail(start, self.axes[: weights.shape[1]], self.scores(weights).T)
