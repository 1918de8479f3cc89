"""L = ½‖x − x̂‖² + β·KL for each row, where β = T·V. With targets, the error is theirs."""

import jax
import jax.numpy as jnp
from jax import Array

from dimscan.families.network.engine.network import Network, decode, encode


def rate(mean: Array, log_variance: Array) -> Array:
    """KL(N(μ, σ²) ‖ N(0, 1)) in nats, for each coordinate."""
    return 0.5 * (mean**2 + jnp.expm1(log_variance) - log_variance)


def row_error(network: Network, batch: Array, codes: Array) -> Array:
    """‖x − x̂(z)‖², or for classes the deviance −2 ln p(y | z), (rows,)."""
    outputs = decode(network, codes)
    wanted = batch[-len(outputs) :]
    if network.categorical:
        return -2 * jnp.sum(wanted * jax.nn.log_softmax(outputs, axis=0), axis=0)
    return jnp.sum((wanted - outputs) ** 2, axis=0)


def sampled_objective(
    network: Network, batch: Array, mean: Array, log_variance: Array, noise: Array, beta: Array
) -> Array:
    """L at one posterior sample, z = μ + σ·noise, (rows,)."""
    error = row_error(network, batch, mean + jnp.exp(0.5 * log_variance) * noise)
    return 0.5 * error + beta * rate(mean, log_variance).sum(axis=0)


def objective(network: Network, batch: Array, noise: Array, beta: Array) -> Array:
    """The mean of L over a batch."""
    return sampled_objective(network, batch, *encode(network, batch), noise, beta).mean()
