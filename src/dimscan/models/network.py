"""A trained network as a model: its latents, in the order, scale and sign that a user gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.models.autoencoder import Autoencoder
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class NetworkModel(Model):
    """Its variables are (latents[:, kept] − centre) @ mix.

    Fewer than all of them mean something only if `mix` is diagonal; the other latents are then
    pruned to 0.
    """

    autoencoder: Autoencoder
    kept: IntArray  # (rank,)
    centre: FloatArray  # (rank,)
    mix: FloatArray  # (rank, rank)

    @classmethod
    def plain(cls, autoencoder: Autoencoder, kept: IntArray) -> Self:
        """These latents, in this order, as they are."""
        return cls(autoencoder, kept, np.zeros(len(kept)), np.eye(len(kept)))

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray]) -> Self:
        kept = arrays["kept"].astype(np.int64)
        return cls(Autoencoder.of(arrays), kept, arrays["centre"], arrays["mix"])

    @property
    def rank(self) -> int:
        return len(self.kept)

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        latents = self.autoencoder.encode(inputs)
        return ((latents[:, self.kept] - self.centre) @ self.mix)[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        unmix, centre = self._to_latents(codes.shape[1])
        return self.autoencoder.decode(codes @ unmix + centre)

    def decode_with_pullback(
        self, codes: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        unmix, centre = self._to_latents(codes.shape[1])
        outputs, pullback = self.autoencoder.decode_with_pullback(codes @ unmix + centre)
        return outputs, lambda gradient: pullback(gradient) @ unmix.T

    def _to_latents(self, rank: int) -> tuple[FloatArray, FloatArray]:
        """latents = variables @ first + second."""
        places = np.eye(self.autoencoder.latents)[self.kept[:rank]]
        return np.linalg.inv(self.mix[:rank, :rank]) @ places, self.centre[:rank] @ places

    def to_arrays(self) -> dict[str, FloatArray]:
        own: dict[str, FloatArray] = {
            "kept": np.asarray(self.kept),
            "centre": self.centre,
            "mix": self.mix,
            "residual_axes": np.zeros((0, self.autoencoder.outputs)),
            "residual_scale": np.zeros(0),
        }
        return self.autoencoder.named() | own

    @property
    def has_linear_encoder(self) -> bool:
        return len(self.autoencoder.encoder) == 1

    def identity(self) -> list[FloatArray]:
        return [self.autoencoder.decoder[-1], self.mix]

    def in_float64(self) -> Self:
        return replace(self, autoencoder=self.autoencoder.in_float64())

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self._differences(row, rank, step * self.autoencoder.input_scale)

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        network = self.autoencoder
        heads, _ = _in_onnx(network.encoder, network.skip[:1], inputs / network.input_scale)
        return (heads.columns(self.kept) - self.centre) @ self.mix[:, :rank]

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        return self.decode_with_pullback_in_onnx(codes, rank)[0]

    def decode_with_pullback_in_onnx(
        self, codes: "Tensor", rank: int
    ) -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
        network, (unmix, centre) = self.autoencoder, self._to_latents(rank)
        outputs, pullback = _in_onnx(network.decoder, network.skip[1:], codes @ unmix + centre)
        return outputs, lambda gradient: pullback(gradient) @ unmix.T


def _in_onnx(
    layers: Sequence[FloatArray], skip: Sequence[FloatArray], inputs: "Tensor"
) -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
    """One half, and its pullback."""
    values, hidden = inputs, []
    for index, layer in enumerate(layers):
        if index:
            values *= (gate := values.apply("Sigmoid"))
            hidden.append((layer, values, gate))
        values = values @ layer[:-1] + layer[-1]

    def pullback(gradient: "Tensor") -> "Tensor":
        inner = gradient
        for layer, value, gate in reversed(hidden):
            inner = inner @ layer[:-1].T * (gate + value - value * gate)
        through: Tensor = inner @ layers[0][:-1].T + gradient @ skip[0].T
        return through

    return values + inputs @ skip[0] if skip else values, pullback
