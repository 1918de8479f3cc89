"""The paper's training step as JAX's tutorials would have it: optax's Adam inside `lax.scan`."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.methods.network.schedules import BATCH, schedule_for
from dimscan.numerics.rows import Rows
from dimscan.settings import ScanSettings

_DEPTH, _WIDTH, _LATENTS = ScanSettings.depths[0], ScanSettings.width, ScanSettings.latents
_ADAM = optax.adam(schedule_for("paper", _DEPTH, 1.0).learning_rate)


class PlainVae:
    """It draws rows evenly, which spares it the cost of their weights."""

    def __init__(self, train: Rows, beta: float) -> None:
        rng, features = np.random.default_rng(0), train.values.shape[1]
        halves = [_layers(features, 2 * _LATENTS, rng), _layers(_LATENTS, features, rng)]
        halves[0][-1][1][_LATENTS:] = -4
        self._state, self._key = (halves, _ADAM.init(halves)), jax.random.key(0)
        self._values, self._beta = jnp.asarray(train.values), beta

    def advance(self, steps: int) -> None:
        self._key, key = jax.random.split(self._key)
        keys = jax.random.split(key, steps)
        self._state = jax.block_until_ready(_advance(self._state, keys, self._values, self._beta))


def _layers(inputs: int, outputs: int, rng: np.random.Generator) -> list[Any]:
    return [
        (np.float32(rng.normal(0, (2 / size[0]) ** 0.5, size)), np.zeros(size[1], np.float32))
        for size in pairwise([inputs, *[_WIDTH] * _DEPTH, outputs])
    ]


def _forward(layers: Any, values: Array) -> Array:
    for index, (weights, bias) in enumerate(layers):
        values = (jax.nn.silu(values) if index else values) @ weights + bias
    return values


def _objective(halves: Any, rows: Array, noise: Array, beta: Array) -> Array:
    mean, log_variance = jnp.split(_forward(halves[0], rows), 2, axis=1)
    rebuilt = _forward(halves[1], mean + jnp.exp(0.5 * log_variance) * noise)
    rate = 0.5 * jnp.sum(mean**2 + jnp.expm1(log_variance) - log_variance, axis=1)
    return jnp.mean(0.5 * jnp.sum((rows - rebuilt) ** 2, axis=1) + beta * rate)


@jax.jit
def _advance(state: Any, keys: Array, values: Array, beta: Array) -> Any:
    def update(state: Any, key: Array) -> tuple[Any, None]:
        (halves, moments), (row_key, noise_key) = state, jax.random.split(key)
        rows = values[jax.random.randint(row_key, (BATCH,), 0, len(values))]
        noise = jax.random.normal(noise_key, (BATCH, _LATENTS))
        changes, moments = _ADAM.update(jax.grad(_objective)(halves, rows, noise, beta), moments)
        return (optax.apply_updates(halves, changes), moments), None

    return jax.lax.scan(update, state, keys)[0]
