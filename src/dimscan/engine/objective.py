"""L = ½‖x − x̂‖² + β·KL for each row, where β = T·V. With targets, the error is theirs."""

import jax
import jax.numpy as jnp
from jax import Array

from dimscan.engine.network import Network, decode, encode


def rate(mean: Array, log_variance: Array) -> Array:
    """KL(N(μ, σ²) ‖ N(0, 1)) in nats, for each coordinate."""
    return 0.5 * (mean**2 + jnp.expm1(log_variance) - log_variance)


def row_error(network: Network, rows: Array, codes: Array) -> Array:
    """‖x − x̂(z)‖², or for classes the deviance −2 ln p(y | z), (rows,)."""
    outputs = decode(network, codes)
    wanted = rows[:, -outputs.shape[1] :]
    if network.categorical:
        return -2 * jnp.sum(wanted * jax.nn.log_softmax(outputs), axis=-1)
    return jnp.sum((wanted - outputs) ** 2, axis=-1)


def row_objective(network: Network, rows: Array, noise: Array, beta: Array) -> Array:
    """L at one posterior sample, z = μ + σ·noise, (rows,)."""
    mean, log_variance = encode(network, rows)
    error = row_error(network, rows, mean + jnp.exp(0.5 * log_variance) * noise)
    return 0.5 * error + beta * rate(mean, log_variance).sum(axis=-1)


def objective(network: Network, rows: Array, noise: Array, beta: Array) -> Array:
    """The mean of L over a batch."""
    return row_objective(network, rows, noise, beta).mean()
