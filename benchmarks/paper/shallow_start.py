"""A deep network that starts as a shallow one, which tells a floor of its own from one of training.

Only worker processes import this, and with it JAX.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.paper.sweeps import DEPTHS
from dimscan.methods.network.engine.network import Network
from dimscan.scanning.trainer import ScanTrainer


class ShallowStart(ScanTrainer):
    """Everything else is the protocol's, and every weight is trained."""

    def _fresh(self, depth: int, rng: np.random.Generator) -> Network:
        return deepened(super()._fresh(DEPTHS[0], rng), depth - DEPTHS[0], rng)


def deepened(network: Network, extra: int, rng: np.random.Generator) -> Network:
    """The same function, with `extra` more hidden layers at the front of each half."""
    encoder, decoder = (_behind(half, extra, rng) for half in (network.encoder, network.decoder))
    return Network(encoder, decoder)


def _behind(layers: tuple[Array, ...], extra: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """SiLU(x) − SiLU(−x) = x, so two units pass a value on. Nothing reads the others at first."""
    first = np.asarray(layers[0])
    inputs, width = first.shape[0] - 1, first.shape[1]
    pairs = np.hstack([np.eye(inputs), -np.eye(inputs)])
    rejoin = np.pad(pairs.T, ((0, width - 2 * inputs), (0, 0)))
    front, reading = [], np.eye(inputs)
    for _ in range(extra):
        spare = rng.normal(0, np.sqrt(2 / inputs), (inputs, width - 2 * inputs))
        front.append(np.vstack([reading @ np.hstack([pairs, spare]), np.zeros(width)]))
        reading = rejoin
    front.append(np.vstack([reading @ first[:-1], first[-1]]))
    return (*(jnp.asarray(layer, jnp.float32) for layer in front), *layers[1:])
