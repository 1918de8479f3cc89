"""Linear predictors as models. Both read the scores of the features' principal components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.regression import Line

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class RegressionModel(Model):
    """Ridge or logistic regression at one rank: outputs = (scores / spread) @ weights @ patterns.

    The arrays are float32, as they are stored, and rank 0 keeps one variable that does nothing.
    """

    rank: int
    spread: FloatArray  # (scores,)
    weights: FloatArray  # (scores, variables)
    patterns: FloatArray  # (variables, outputs)
    intercept: FloatArray

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs @ self._per_score[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        return codes.astype(np.float64) @ self.patterns[: codes.shape[1]] + self.intercept

    @property
    def _per_score(self) -> FloatArray:
        return self.weights.astype(np.float64) / self.spread[:, None]

    @property
    def has_linear_encoder(self) -> bool:
        return True

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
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

    def identity(self) -> list[FloatArray]:
        arrays = self.to_arrays()
        return [arrays["decoder.0"], arrays["mix"]]

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return inputs @ self._per_score[:, :rank]

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        return codes @ self.patterns[:rank] + self.intercept


@dataclass(frozen=True)
class ComponentRegression(Model):
    """Its variables are the leading scores themselves, with a regression for each count."""

    lines: Sequence[Line]

    @property
    def ranks(self) -> list[int]:
        return [len(line.slopes) for line in self.lines]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        return self.lines[self.ranks.index(codes.shape[1])](codes)

    def to_arrays(self) -> dict[str, FloatArray]:
        """It is measured for comparison, and never delivered."""
        return {}
