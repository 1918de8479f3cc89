"""Weighted means over rows for a trained network: its objective, posterior and pruned errors."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dimscan.arrays import BoolArray, FloatArray
from dimscan.data.rows import Rows
from dimscan.engine.network import Network, decode, encode
from dimscan.engine.objective import rate, row_error, row_objective
from dimscan.spectrum.posterior import Moments

# Rows go through in blocks of one shape, so each function compiles once for every split. A
# block's activations stay in a core's cache, and the blocks are added up in float64.
_BLOCK = 512


def mean_objective(network: Network, rows: Rows, beta: float) -> float:
    """The mean of L. The noise is the same at every call, so that small gains show."""
    parts = [
        _objective(network, values, weights, np.float32(beta), index)
        for index, (values, weights) in enumerate(_blocks(rows))
    ]
    return float(_total(parts))


def moments(network: Network, rows: Rows) -> Moments:
    """Each latent's posterior statistics, in the network's own order."""
    return Moments(*_total([_moments(network, *block) for block in _blocks(rows)]))


def pruned_errors(network: Network, rows: Rows, kept: BoolArray) -> FloatArray:
    """The mean ‖x − x̂‖² at posterior means, for each row of `kept` (sets, latents).

    Coordinates outside a set are pruned to 0, the prior's mean.
    """
    size = network.latents + 1  # as many as a ranked pruning has, so that it needs no padding
    padded = np.pad(kept, ((0, -len(kept) % size), (0, 0))).astype(np.float32)
    errors = [
        _total([_pruned(network, *block, masks) for block in _blocks(rows)])
        for masks in padded.reshape(-1, size, network.latents)
    ]
    return np.ravel(errors)[: len(kept)]


def residuals(network: Network, rows: Rows) -> FloatArray:
    """x − x̂ at posterior means, (rows, features)."""
    parts = [_residuals(network, values) for values, _ in _blocks(rows)]
    return np.concatenate(parts)[: len(rows.values)]


def _blocks(rows: Rows) -> Iterator[tuple[FloatArray, FloatArray]]:
    for start in range(0, len(rows.values), _BLOCK):
        values = rows.values[start : start + _BLOCK]
        weights = rows.weights[start : start + _BLOCK].astype(np.float32)
        if short := _BLOCK - len(values):
            values, weights = np.pad(values, ((0, short), (0, 0))), np.pad(weights, (0, short))
        yield values, weights


def _total(parts: list[Array]) -> FloatArray:
    return np.asarray(np.sum(jax.device_get(parts), axis=0, dtype=np.float64))


@jax.jit
def _objective(network: Network, values: Array, weights: Array, beta: Array, index: int) -> Array:
    noise = jax.random.normal(jax.random.key(index), (len(values), network.latents))
    return jnp.sum(weights * row_objective(network, values, noise, beta))


@jax.jit
def _moments(network: Network, values: Array, weights: Array) -> Array:
    mean, log_variance = encode(network, values)
    each = jnp.stack([mean**2, jnp.exp(log_variance), log_variance, rate(mean, log_variance)])
    return jnp.sum(weights[:, None] * each, axis=1)


@jax.jit
def _pruned(network: Network, values: Array, weights: Array, masks: Array) -> Array:
    mean, _ = encode(network, values)
    errors: Array = jax.lax.map(lambda mask: row_error(network, values, mean * mask), masks)
    return jnp.sum(weights * errors, axis=1)


@jax.jit
def _residuals(network: Network, values: Array) -> Array:
    return values - decode(network, encode(network, values)[0])
