"""Linear variables: weighted sums of the inputs, under a curved decoder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.models.base import LinearTail, Model
from dimscan.models.kernel_decoder import KernelDecoder
from dimscan.models.residual_regression import ResidualRegression
from dimscan.numerics.arrays import FloatArray

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class LinearVariables(Model):
    """The decoder reads the leading variables. Any others correct what it gives, linearly."""

    weights: FloatArray  # (the leading inputs, variables)
    decoder: KernelDecoder
    further: ResidualRegression

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        return cls(arrays["weights"], KernelDecoder.of(arrays), ResidualRegression.of(arrays))

    @classmethod
    def curved_of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        """Without the correction for any further variables."""
        return cls(arrays["weights"], KernelDecoder.of(arrays), ResidualRegression.none())

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"weights": self.weights} | self.decoder.named() | self.further.named()

    @property
    def has_linear_encoder(self) -> bool:
        return True

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs[:, : len(self.weights)] @ self.weights[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        outputs = self.decoder(codes[:, : self._own])
        if not (axes := self.tail(codes.shape[1]).axes).size:
            return outputs
        return outputs + self._scores(codes, outputs) @ axes

    def tail(self, rank: int) -> LinearTail:
        return self.further.tail(self._own, self.weights[:, self._own : rank])

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        return self._scores(codes, self.decoder(codes[:, : self._own]))

    def in_float64(self) -> Self:
        return replace(self, decoder=self.decoder.in_float64())

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return np.pad(self.weights[:, :rank], ((0, len(row) - len(self.weights)), (0, 0)))

    def decode_with_pullback(
        self, codes: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        return self.decoder.with_pullback(codes)

    def decode_with_pullback_in_onnx(
        self, codes: "Tensor", rank: int
    ) -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
        return self.decoder.with_pullback_in_onnx(codes)

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return inputs.columns(range(len(self.weights))) @ self.weights[:, :rank]

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        own = self._own
        outputs = self.decoder.in_onnx(codes.columns(range(own)))
        if rank == own:
            return outputs
        missed = codes.columns(range(own, rank)) - outputs @ self.weights[:, own:rank]
        return outputs + missed @ self.further.corrections(rank - own)

    @property
    def _own(self) -> int:
        return len(self.decoder.metric)

    def _scores(self, codes: FloatArray, outputs: FloatArray) -> FloatArray:
        expected = outputs @ self.weights[:, self._own : codes.shape[1]]
        return self.further.scores(codes[:, self._own :] - expected)
