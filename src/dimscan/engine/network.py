"""The fully connected β-VAE: its weights, and its two halves."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_LOG_VARIANCE_BIAS = -4.0
# Past this log-variance, σ² grows linearly. No optimum lies there, since the prior has σ² = 1, but
# at a fresh start a row 90 standard deviations out would overflow exp() and end the fit.
_LOG_VARIANCE_KNEE = 4.0


class Network(NamedTuple):
    """Each layer is one (inputs + 1, outputs) matrix, whose last row is the bias.

    One matrix, not a weight and a bias, lets SOAP precondition the two together.
    """

    encoder: tuple[Array, ...]  # ends in the means, then the log-variances
    decoder: tuple[Array, ...]

    @property
    def latents(self) -> int:
        return self.decoder[0].shape[0] - 1


def initialise(
    features: int, depth: int, width: int, latents: int, rng: np.random.Generator
) -> Network:
    """Kaiming-normal weights, of variance 2 / inputs. Depth 0 is the linear VAE."""

    def layers(inputs: int, outputs: int) -> list[np.ndarray]:
        return [
            np.vstack([rng.normal(0, np.sqrt(2 / rows), (rows, columns)), np.zeros(columns)])
            for rows, columns in pairwise([inputs, *[width] * depth, outputs])
        ]

    encoder, decoder = layers(features, 2 * latents), layers(latents, features)
    encoder[-1][-1, latents:] = _LOG_VARIANCE_BIAS
    return Network(
        tuple(jnp.asarray(layer.astype(np.float32)) for layer in encoder),
        tuple(jnp.asarray(layer.astype(np.float32)) for layer in decoder),
    )


def matmul(left: Array, right: Array) -> Array:
    """Full float32: the TF32 that GPUs default to would put a floor above the 1e-5 tail."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def encode(network: Network, rows: Array) -> tuple[Array, Array]:
    """The posterior's mean and log-variance, each (rows, latents)."""
    mean, head = jnp.split(_forward(network.encoder, rows), 2, axis=-1)
    below = jnp.minimum(head, _LOG_VARIANCE_KNEE)
    return mean, below + jnp.log(1 + (head - below))


def decode(network: Network, codes: Array) -> Array:
    """The mean of the decoder's Gaussian, (rows, features)."""
    return _forward(network.decoder, codes)


def _forward(layers: tuple[Array, ...], values: Array) -> Array:
    for index, layer in enumerate(layers):
        values = matmul(jax.nn.silu(values) if index else values, layer[:-1]) + layer[-1]
    return values
