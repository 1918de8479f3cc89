"""Nested variables: one series of weighted sums, with a curved decoder for each of its lengths."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.models.base import LinearTail, Model
from dimscan.models.kernel_decoder import KernelDecoder
from dimscan.models.linear_variables import LinearVariables
from dimscan.models.residual_regression import ResidualRegression
from dimscan.numerics.arrays import FloatArray

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class NestedVariables(Model):
    """It reads the scores of principal components.

    The variables that have a decoder span as many leading components. Each later one is the next
    score itself, and replaces the last decoder's guess at that.
    """

    weights: FloatArray  # (scores, variables)
    decoders: tuple[KernelDecoder, ...]  # for ranks from 1

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        count = sum(name.startswith("metric.") for name in arrays)
        decoders = (KernelDecoder.of(arrays, f".{place}") for place in range(count))
        return cls(arrays["weights"], tuple(decoders))

    def to_arrays(self) -> dict[str, FloatArray]:
        arrays = {"weights": self.weights}
        for place, decoder in enumerate(self.decoders):
            arrays |= decoder.named(f".{place}")
        return arrays

    def _at(self, rank: int) -> LinearVariables:
        own, weights = min(rank, len(self.decoders)), self.weights[:, :rank]
        further = ResidualRegression(
            np.diag(1 / np.diag(weights)[own:]), np.eye(len(weights))[own:rank]
        )
        return LinearVariables(weights, self.decoders[own - 1], further)

    @property
    def has_linear_encoder(self) -> bool:
        return True

    def identity(self) -> list[FloatArray]:
        return [self.weights]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs @ self.weights[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        if not codes.shape[1]:
            return np.zeros((len(codes), len(self.weights)))
        return self._at(codes.shape[1]).decode(codes)

    def tail(self, rank: int) -> LinearTail:
        return self._at(rank).tail(rank) if rank else super().tail(rank)

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        return self._at(codes.shape[1]).tail_scores(codes)

    def in_float64(self) -> Self:
        return replace(self, decoders=tuple(each.in_float64() for each in self.decoders))

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self.weights[:, :rank]

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return inputs @ self.weights[:, :rank]

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        return self._at(rank).decode_in_onnx(codes, rank)
