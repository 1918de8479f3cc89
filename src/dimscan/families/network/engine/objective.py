"""L = ½·distortion + β·KL for each row, where β = T·V."""

import jax.numpy as jnp
from jax import Array

from dimscan.families.network.engine.network import JAX, Network, decode, encode


def rate(mean: Array, log_variance: Array) -> Array:
    """KL(N(μ, σ²) ‖ N(0, 1)) in nats, for each coordinate."""
    return 0.5 * (mean**2 + jnp.expm1(log_variance) - log_variance)


def row_error(network: Network, batch: Array, codes: Array) -> Array:
    """The distortion of each row, such as ‖x − x̂(z)‖², (rows,)."""
    outputs = decode(network, codes)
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
