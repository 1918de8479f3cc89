"""The linear parts: weighted sums, principal components, and regression at a reduced rank."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimscan.models.base import Arrays, Encoder, LinearTail, Model, Pair
from dimscan.numerics.arrays import FloatArray


@dataclass(frozen=True)
class WeightedSums(Encoder):
    weights: FloatArray  # (the leading inputs, variables)

    is_linear = True

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"weights": self.weights}

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs[:, : len(self.weights)] @ self.weights[:, :rank]

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return np.pad(self.weights[:, :rank], ((0, len(row) - len(self.weights)), (0, 0)))

    def readers(self, start: int, rank: int, outputs: int) -> FloatArray:
        return self.weights[:, start:rank]


@dataclass(frozen=True)
class PrincipalAxes(Pair):
    axes: FloatArray  # (modes, features), orthonormal

    is_linear = True

    @property
    def components(self) -> int:
        return len(self.axes)

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"axes": self.axes}

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        """The same at every rank, so that the first columns of its codes can be decoded."""
        return list(self.axes[:1])

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs @ self.axes[:rank].T

    def decode(self, codes: FloatArray) -> FloatArray:
        return codes @ self.axes[: codes.shape[1]]

    def tail(self, rank: int) -> LinearTail:
        return LinearTail(0, self.axes[:rank])

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self.axes[:rank].T

    def up_to(self, rank: int) -> Self:
        return replace(self, axes=self.axes[:rank])


def pca_model(axes: FloatArray) -> Model:
    return Model.of(PrincipalAxes(axes))


@dataclass(frozen=True)
class ReducedRank(Pair):
    """Ridge or logistic regression at one rank: outputs = (scores / spread) @ weights @ patterns.

    It reads the scores of the features' principal components. The arrays are float32, as they are
    stored, and rank 0 keeps one variable that does nothing.
    """

    rank: int
    spread: FloatArray  # (scores,)
    weights: FloatArray  # (scores, variables)
    patterns: FloatArray  # (variables, outputs)
    intercept: FloatArray

    is_linear = True

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        decoder = arrays["decoder.0"]
        weights = arrays["encoder.0"][:-1, : len(decoder) - 1]
        return cls(len(arrays["kept"]), arrays["input_scale"], weights, decoder[:-1], decoder[-1])

    def to_arrays(self) -> dict[str, FloatArray]:
        """The run format lays these out as it does a network's with no hidden layer."""
        return {
            "input_scale": self.spread,
            "encoder.0": np.pad(self.weights, ((0, 1), (0, self.weights.shape[1]))),
            "decoder.0": np.vstack([self.patterns, self.intercept]),
            "kept": np.asarray(np.arange(self.rank)),
            "centre": np.zeros(self.rank),
            "mix": np.eye(self.rank),
            "residual_axes": np.zeros((0, len(self.intercept))),
            "residual_scale": np.zeros(0),
        }

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        return [arrays["decoder.0"], arrays["mix"]]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs @ (self.weights.astype(np.float64) / self.spread[:, None])[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        return codes.astype(np.float64) @ self.patterns[: codes.shape[1]] + self.intercept
