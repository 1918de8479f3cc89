"""The weights that training for truncation starts from."""

from collections.abc import Sequence
from itertools import pairwise

import jax.numpy as jnp
import numpy as np

from dimscan.methods.network.engine.network import Network
from dimscan.methods.network.engine.truncation import LEAST_ERROR
from dimscan.methods.network.jobs import RELATIVE_BETA, Shape
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.numerics.pca import Components

WIDEST_START = 1e-2  # the largest posterior variance that a network starts with


def initialise(
    pca: Components,
    input_scale: FloatArray,
    shape: Shape,
    weights: FloatArray,
    linear: bool,
    rng: np.random.Generator,
) -> Network:
    """A network whose linear paths give these variables, or else a random one without them.

    `weights` is (leading components, variables), of variables that are uncorrelated.
    """
    inputs, latents, rank = len(input_scale), shape.latents, weights.shape[1]

    encoder = random_half(inputs, shape, 2 * latents, linear, rng)
    decoder = random_half(latents, shape, inputs, linear, rng)
    least = LEAST_ERROR * pca.variances.sum()
    variances, axes = pca.variances[: len(weights)] + least, pca.axes[: len(weights)]
    weights = weights / np.sqrt(variances @ weights**2 + least**2)
    patterns = weights.T * variances @ axes
    # Start each posterior where PCA's would settle, or its noise would hide the small errors.
    settled = RELATIVE_BETA * (pca.variances[rank:].sum() + least) / (squares(patterns) + least)
    encoder[-1][:, latents:] = 0
    encoder[-1][-1, latents : latents + rank] = np.log(np.minimum(settled, WIDEST_START))
    skip = [np.zeros((inputs, 2 * latents)), np.zeros((latents, inputs))]
    if linear:
        skip[0][:, :rank], skip[1][:rank] = input_scale[:, None] * axes.T @ weights, patterns
    return on_device(encoder, decoder, skip)


def random_half(
    first: int, shape: Shape, last: int, silent: bool, rng: np.random.Generator
) -> list[FloatArray]:
    """The layers of an encoder or a decoder. A `silent` one starts with outputs of 0."""
    gains = [*[1.0, *[1.4] * shape.depth][: shape.depth], 0.0 if silent else 0.5]
    sizes = pairwise([first, *[shape.width] * shape.depth, last])
    return [
        np.vstack([rng.normal(0, gain / np.sqrt(rows), (rows, columns)), np.zeros(columns)])
        for gain, (rows, columns) in zip(gains, sizes, strict=True)
    ]


def on_device(*parts: Sequence[FloatArray]) -> Network:
    encoder, decoder, skip = (tuple(jnp.asarray(np.float32(m)) for m in part) for part in parts)
    return Network(encoder, decoder, skip)
