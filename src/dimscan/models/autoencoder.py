"""A trained network's two halves, without JAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimscan.numerics.arrays import FloatArray

# Past this log-variance, σ² grows linearly. No optimum lies there, since the prior has σ² = 1, but
# at a fresh start a row 90 standard deviations out would overflow exp() and end the fit.
LOG_VARIANCE_KNEE = 4.0
_BLOCK = 1024  # rows whose activations stay in a core's cache


@dataclass(frozen=True)
class Autoencoder:
    """The matrices of the engine's `Network`, and the same arithmetic in float32.

    It reads a row's first `inputs` columns, and is judged on its last `outputs`. Without targets,
    both are the whole row. A matrix has the bias as its last row, and SiLU lies between layers. The
    encoder gives the means and then the log-variances. Each half's input times its `skip` is added
    to its output.
    """

    encoder: tuple[FloatArray, ...]
    decoder: tuple[FloatArray, ...]
    skip: tuple[FloatArray, ...]
    input_scale: FloatArray  # the encoder reads rows divided by this

    @classmethod
    def of(cls, weights: Mapping[str, FloatArray]) -> Self:
        def numbered(part: str) -> tuple[FloatArray, ...]:
            count = sum(name.startswith(f"{part}.") for name in weights)
            return tuple(weights[f"{part}.{index}"] for index in range(count))

        scale = weights.get("input_scale", np.ones(len(weights["encoder.0"]) - 1, np.float32))
        return cls(numbered("encoder"), numbered("decoder"), numbered("skip"), scale)

    def named(self) -> dict[str, FloatArray]:
        parts = {"encoder": self.encoder, "decoder": self.decoder, "skip": self.skip}
        return {"input_scale": self.input_scale} | {
            f"{part}.{index}": matrix
            for part, matrices in parts.items()
            for index, matrix in enumerate(matrices)
        }

    @property
    def latents(self) -> int:
        return len(self.decoder[0]) - 1

    @property
    def inputs(self) -> int:
        return len(self.input_scale)

    @property
    def outputs(self) -> int:
        return int(self.decoder[-1].shape[1])

    def in_float64(self) -> Self:
        """Slower, but a row's result then does not depend on the rows beside it."""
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

    def decode_with_pullback(
        self, latents: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """For one block of rows, of a network with linear paths."""
        values, gates = self._hidden(latents)
        last = self.decoder[-1]

        def pullback(gradient: FloatArray) -> FloatArray:
            inner = gradient @ last[:-1].T
            for layer, value, gate in zip(
                self.decoder[-2::-1], values[::-1], gates[::-1], strict=False
            ):
                slope = value * gate
                np.subtract(value, slope, out=slope)
                slope += gate  # SiLU's: σ + x·σ·(1 − σ)
                inner *= slope
                inner = inner @ layer[:-1].T
            return np.asarray(inner + gradient @ self.skip[1].T)

        return values[-1] @ last[:-1] + last[-1] + values[0] @ self.skip[1], pullback

    def _hidden(self, latents: FloatArray) -> tuple[list[FloatArray], list[FloatArray]]:
        """What each of the decoder's layers reads, and the sigmoids within those."""
        values, gates = [latents.astype(self.decoder[0].dtype)], []
        for layer in self.decoder[:-1]:
            values.append(values[-1] @ layer[:-1])
            values[-1] += layer[-1]
            gates.append(_sigmoid(values[-1]))
            values[-1] *= gates[-1]
        return values, gates

    def _heads(self, rows: FloatArray) -> FloatArray:
        return _forward(self.encoder, self.skip[:1], rows[:, : self.inputs] / self.input_scale)


def _forward(
    layers: tuple[FloatArray, ...], skip: tuple[FloatArray, ...], inputs: FloatArray
) -> FloatArray:
    outputs = np.empty((len(inputs), layers[-1].shape[1]), layers[0].dtype)
    for start in range(0, len(inputs), _BLOCK):
        block = inputs[start : start + _BLOCK].astype(outputs.dtype)
        values: FloatArray = block
        for index, layer in enumerate(layers):
            values = (_silu(values) if index else values) @ layer[:-1]
            values += layer[-1]
        outputs[start : start + _BLOCK] = values + block @ skip[0] if skip else values
    return outputs


def _silu(values: FloatArray) -> FloatArray:
    """x·σ(x), in place."""
    values *= _sigmoid(values)
    return values


def _sigmoid(values: FloatArray) -> FloatArray:
    """NumPy's exponential is faster than its tanh, and than SciPy's `expit`."""
    gate = np.negative(values)
    with np.errstate(over="ignore"):
        np.exp(gate, out=gate)
    gate += 1
    return np.reciprocal(gate, out=gate)
