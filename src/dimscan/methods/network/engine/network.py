"""The fully connected β-VAE: its weights, and its two halves.

Throughout the engine a batch is (features, rows): each row of the data is a column. No product then
needs a transposed batch on its left, which takes XLA half as long again on a CPU.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax import Array

from dimscan.columns.distortion import SQUARED_ERROR, Backend, Distortion
from dimscan.models.networks import LOG_VARIANCE_KNEE
from dimscan.numerics.arrays import FloatArray, IntArray

_LOG_VARIANCE_BIAS = -4.0


def _run_sums(values: Array, numbers: IntArray) -> Array:
    return jax.ops.segment_sum(values, numbers, int(numbers[-1]) + 1, indices_are_sorted=True)


JAX = Backend(jnp, jax.scipy.special, jnp.float32, 0, _run_sums)
jax.tree_util.register_static(Distortion)  # so each one is compiled into the loop


class Network(NamedTuple):
    """Each layer is one (inputs + 1, outputs) matrix, whose last row is the bias.

    One matrix, not a weight and a bias, lets SOAP precondition the two together. The encoder
    reads a row's first values and the decoder is judged on its last, so no target can be read.
    """

    encoder: tuple[Array, ...]  # ends in the means, then the log-variances
    decoder: tuple[Array, ...]
    # Nothing, or the (inputs, outputs) matrices of a linear path around each half.
    skip: tuple[Array, ...] = ()
    distortion: Distortion = SQUARED_ERROR

    @classmethod
    def of(cls, *parts: Sequence[FloatArray]) -> "Network":
        """From NumPy's matrices: the encoder's, the decoder's and those of any linear paths."""
        on_device: Any = (tuple(jnp.asarray(np.float32(m)) for m in part) for part in parts)
        return cls(*on_device)

    @property
    def inputs(self) -> int:
        return self.encoder[0].shape[0] - 1

    @property
    def latents(self) -> int:
        return self.encoder[-1].shape[1] // 2

    @property
    def given(self) -> slice:
        """The columns of a row that the decoder reads after the latents."""
        return slice(self.inputs, self.inputs + self.decoder[0].shape[0] - 1 - self.latents)

    def reading(self, given: int, rng: np.random.Generator) -> "Network":
        """A fresh one with linear paths, whose decoder reads so many given columns too."""
        first, path = np.asarray(self.decoder[0]), np.asarray(self.skip[1])
        added = rng.normal(0, (self.latents + given) ** -0.5, (given, first.shape[1]))
        decoder = np.vstack([first[:-1], added, first[-1]]), *self.decoder[1:]
        skip = self.skip[0], np.pad(path, ((0, given), (0, 0)))
        return Network.of(*([*map(np.asarray, each)] for each in (self.encoder, decoder, skip)))

    def named(self) -> dict[str, FloatArray]:
        """The matrices by the names that they are stored under: encoder.0, encoder.1, …"""
        return {
            f"{part}.{index}": np.asarray(matrix)
            for part in ("encoder", "decoder", "skip")
            for index, matrix in enumerate(getattr(self, part))
        }

    def scored_by(self, distortion: Distortion) -> "Network":
        """A fresh one, with a decoder whose bias is this distortion's guess with no variable."""
        weights = np.asarray(self.decoder[-1])[:-1]
        last = np.vstack([weights, distortion.null_outputs(weights.shape[1])]).astype(np.float32)
        return self._replace(decoder=(*self.decoder[:-1], jnp.asarray(last)), distortion=distortion)


def initialise(
    features: int,
    depth: int,
    width: int,
    latents: int,
    rng: np.random.Generator,
    targets: int | None = None,
    linear_encoder: bool = False,
) -> Network:
    """Kaiming-normal weights, of variance 2 / inputs. Depth 0 is the linear VAE."""
    front, gains = [width] * (0 if linear_encoder else depth), [2**0.5] * (depth + 1)
    encoder = random_layers([features, *front, 2 * latents], gains[: len(front) + 1], rng)
    decoder = random_layers([latents, *[width] * depth, targets or features], gains, rng)
    encoder[-1][-1, latents:] = _LOG_VARIANCE_BIAS
    return Network.of(encoder, decoder)


def random_layers(
    sizes: Sequence[int], gains: Sequence[float], rng: np.random.Generator
) -> list[FloatArray]:
    """Between these sizes, with normal weights of variance gain² / inputs, and no bias."""
    return [
        np.vstack([rng.normal(0, gain / np.sqrt(rows), (rows, columns)), np.zeros(columns)])
        for gain, (rows, columns) in zip(gains, pairwise(sizes), strict=True)
    ]


def array_module(*arrays: Any) -> Any:
    return np if all(isinstance(each, np.ndarray) for each in arrays) else jnp


def matmul(left: Array, right: Array) -> Array:
    """Full float32: the TF32 that GPUs default to would put a floor above the 1e-5 tail."""
    if array_module(left, right) is np:
        return left @ right
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def encode(network: Network, batch: Array) -> tuple[Array, Array]:
    """The posterior's mean and log-variance, each (latents, rows)."""
    heads = _forward(network.encoder, network.skip[:1], batch[: network.inputs])
    mean, head = jnp.split(heads, 2)
    below = jnp.minimum(head, LOG_VARIANCE_KNEE)
    return mean, below + jnp.log(1 + (head - below))


def decode(network: Network, codes: Array) -> Array:
    """The mean of the decoder's Gaussian, or its logits, (outputs, rows)."""
    return _forward(network.decoder, network.skip[1:], codes)


def _forward(layers: tuple[Array, ...], skip: tuple[Array, ...], inputs: Array) -> Array:
    values = inputs
    for index, layer in enumerate(layers):
        values = _affine(layer, jax.nn.silu(values) if index else values)
    return values + matmul(transposed(*skip), inputs) if skip else values


def transposed(matrix: Array) -> Array:
    """In memory, where XLA would otherwise leave it to a slower product."""
    copy: Array = jax.lax.optimization_barrier(matrix.T)
    return copy


@jax.custom_vjp
def _affine(layer: Array, columns: Array) -> Array:
    """A row of ones meets the bias, so one product gives the whole layer's gradient."""
    return _affine_forward(layer, columns)[0]


def _affine_forward(layer: Array, columns: Array) -> tuple[Array, tuple[Array, Array]]:
    with_ones = jnp.vstack([columns, jnp.ones(columns.shape[1])])
    return matmul(transposed(layer), with_ones), (layer, with_ones)


def _affine_backward(saved: tuple[Array, Array], slopes: Array) -> tuple[Array, Array]:
    layer, with_ones = saved
    return matmul(with_ones, slopes.T), matmul(layer, slopes)[:-1]


_affine.defvjp(_affine_forward, _affine_backward)


def rate(mean: Array, log_variance: Array) -> Array:
    """KL(N(μ, σ²) ‖ N(0, 1)) in nats, for each coordinate."""
    return 0.5 * (mean**2 + jnp.expm1(log_variance) - log_variance)


def row_error(network: Network, batch: Array, codes: Array) -> Array:
    """The distortion of each row, such as ‖x − x̂(z)‖², (rows,)."""
    outputs = decode(network, jnp.vstack([codes, batch[network.given]]))
    return jnp.sum(network.distortion.by_column(batch[-len(outputs) :], outputs, JAX), axis=0)


def sampled_objective(
    network: Network, batch: Array, mean: Array, log_variance: Array, noise: Array, beta: Array
) -> Array:
    """L at one posterior sample, z = μ + σ·noise, (rows,)."""
    error = row_error(network, batch, mean + jnp.exp(0.5 * log_variance) * noise)
    return 0.5 * error + beta * rate(mean, log_variance).sum(axis=0)


def objective(network: Network, batch: Array, noise: Array, beta: Array) -> Array:
    """The mean of L over a batch."""
    return sampled_objective(network, batch, *encode(network, batch), noise, beta).mean()
