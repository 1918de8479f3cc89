"""A trained network without JAX: its two halves, and its latents as a user's variables."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from dimscan.models.base import Arrays, Pair, RowMap, central_differences
from dimscan.numerics.arrays import FloatArray, IntArray, is_complex, slices

# Past this log-variance, σ² grows linearly. No optimum lies there, since the prior has σ² = 1, but
# at a fresh start a row 90 standard deviations out would overflow exp() and end the fit.
LOG_VARIANCE_KNEE = 4.0
_BLOCK = 1024  # rows whose activations stay in a core's cache


@dataclass(frozen=True)
class Autoencoder:
    """The matrices of the engine's `Network`, and the same arithmetic in float32.

    It reads a row's first columns, and is judged on its last. Without targets, both are the whole
    row. A matrix has the bias as its last row, and SiLU lies between layers. The encoder gives the
    means and then the log-variances. Each half's input times its `skip` is added to its output.
    """

    encoder: tuple[FloatArray, ...]
    decoder: tuple[FloatArray, ...]
    skip: tuple[FloatArray, ...]
    input_scale: FloatArray  # the encoder reads rows divided by this

    @classmethod
    def of(cls, weights: Arrays) -> Self:
        def numbered(part: str) -> tuple[FloatArray, ...]:
            count = sum(name.startswith(f"{part}.") for name in weights)
            return tuple(weights[f"{part}.{index}"] for index in range(count))

        scale = weights.get("input_scale", np.ones(len(weights["encoder.0"]) - 1, np.float32))
        return cls(numbered("encoder"), numbered("decoder"), numbered("skip"), scale)

    @property
    def latents(self) -> int:
        return int(self.encoder[-1].shape[1]) // 2

    @property
    def given(self) -> int:
        """The columns that the decoder reads after the latents."""
        return len(self.decoder[0]) - 1 - self.latents

    @property
    def outputs(self) -> int:
        return int(self.decoder[-1].shape[1])

    def in_float64(self) -> Self:
        parts = (self.encoder, self.decoder, self.skip)
        encoder, decoder, skip = (tuple(m.astype(np.float64) for m in part) for part in parts)
        return replace(self, encoder=encoder, decoder=decoder, skip=skip)

    def encode(self, rows: FloatArray) -> FloatArray:
        """Posterior means, (rows, latents)."""
        return self._heads(rows)[:, : self.latents]

    def rates(self, rows: FloatArray) -> FloatArray:
        """KL(N(μ, σ²) ‖ N(0, 1)) in nats, (rows, latents)."""
        mean, head = np.split(self._heads(rows).astype(np.float64), 2, axis=1)
        below = np.minimum(head, LOG_VARIANCE_KNEE)
        log_variance = below + np.log1p(head - below)
        return np.asarray(0.5 * (mean**2 + np.expm1(log_variance) - log_variance))

    def decode(self, latents: FloatArray) -> FloatArray:
        return _forward(self.decoder, self.skip[1:], latents)

    def decode_with_pullback(self, latents: FloatArray) -> tuple[FloatArray, RowMap]:
        """For one block of rows, of a network with linear paths."""
        *hidden, last = self.decoder
        first = values = latents.astype(last.dtype)
        activations = []  # each hidden layer's SiLU, and the sigmoid within that
        for layer in hidden:
            values = values @ layer[:-1]
            values += layer[-1]
            values *= (gate := _sigmoid(values))
            activations.append((values, gate))

        def pullback(gradient: FloatArray) -> FloatArray:
            inner: FloatArray = gradient @ last[:-1].T
            for layer, (value, gate) in zip(hidden[::-1], activations[::-1], strict=True):
                slope = value * gate
                np.subtract(value, slope, out=slope)
                slope += gate  # SiLU's: σ + x·σ·(1 − σ)
                inner *= slope
                inner = inner @ layer[:-1].T
            return inner + gradient @ self.skip[1].T

        return values @ last[:-1] + last[-1] + first @ self.skip[1], pullback

    def _heads(self, rows: FloatArray) -> FloatArray:
        inputs = rows[:, : len(self.input_scale)] / self.input_scale
        return _forward(self.encoder, self.skip[:1], inputs)


@dataclass(frozen=True)
class NetworkVariables(Pair):
    """In the order, scale and sign that a user gets: (latents[:, kept] − centre) @ mix.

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
    def of(cls, arrays: Arrays) -> Self:
        kept = arrays["kept"].astype(np.int64)
        return cls(Autoencoder.of(arrays), kept, arrays["centre"], arrays["mix"])

    @property
    def rank(self) -> int:
        return len(self.kept)

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        latents = self.autoencoder.encode(inputs)
        return ((latents[:, self.kept] - self.centre) @ self.mix)[:, :rank]

    @property
    def given(self) -> int:
        return self.autoencoder.given

    def decode(self, codes: FloatArray) -> FloatArray:
        unmix, centre = self._to_latents(codes.shape[1] - self.given)
        return self.autoencoder.decode(codes @ unmix + centre)

    def decode_with_pullback(self, codes: FloatArray) -> tuple[FloatArray, RowMap]:
        unmix, centre = self._to_latents(rank := codes.shape[1] - self.given)
        outputs, pullback = self.autoencoder.decode_with_pullback(codes @ unmix + centre)
        return outputs, lambda gradient: pullback(gradient) @ unmix[:rank].T

    def _to_latents(self, rank: int) -> tuple[FloatArray, FloatArray]:
        """latents = variables @ first + second, each with any given columns after it."""
        every = np.eye(self.autoencoder.latents + self.given)
        places, given = every[self.kept[:rank]], every[self.autoencoder.latents :]
        unmix = np.linalg.inv(self.mix[:rank, :rank]) @ places
        return np.vstack([unmix, given]), self.centre[:rank] @ places

    def to_arrays(self) -> dict[str, FloatArray]:
        matrices = {
            f"{part}.{index}": matrix
            for part in ("encoder", "decoder", "skip")
            for index, matrix in enumerate(getattr(self.autoencoder, part))
        }
        return matrices | {
            "input_scale": self.autoencoder.input_scale,
            "kept": np.asarray(self.kept),
            "centre": self.centre,
            "mix": self.mix,
            "residual_axes": np.zeros((0, self.autoencoder.outputs)),
            "residual_scale": np.zeros(0),
        }

    @property
    def is_linear(self) -> bool:
        return len(self.autoencoder.encoder) == 1

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        return [self.autoencoder.decoder[-1], self.mix]

    def in_float64(self) -> Self:
        return replace(self, autoencoder=self.autoencoder.in_float64())

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        steps = step * self.autoencoder.input_scale
        return central_differences(partial(self.encode, rank=rank), row, steps)


def _forward(
    layers: tuple[FloatArray, ...], skip: tuple[FloatArray, ...], inputs: FloatArray
) -> FloatArray:
    precision = inputs.dtype if is_complex(inputs) else layers[0].dtype
    outputs = np.empty_like(inputs, precision, "C", shape=(len(inputs), layers[-1].shape[1]))
    for rows in slices(len(inputs), _BLOCK):
        values = block = inputs[rows].astype(outputs.dtype)
        for index, layer in enumerate(layers):
            if index:
                values *= _sigmoid(values)  # SiLU
            values = values @ layer[:-1]
            values += layer[-1]
        outputs[rows] = values + block @ skip[0] if skip else values
    return outputs


def _sigmoid(values: FloatArray) -> FloatArray:
    """NumPy's exponential is faster than its tanh, and than SciPy's `expit`."""
    gate = np.negative(values)
    with np.errstate(over="ignore"):
        np.exp(gate, out=gate)
    gate += 1
    return np.reciprocal(gate, out=gate)
