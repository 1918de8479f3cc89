"""The two optimisers: plain Adam, and SOAP with its clipping and its schedule."""

from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from dimscan.families.network.engine.soap import scale_by_soap

_WARM_UP = 100  # updates; by then SOAP has renewed its bases twice
_CLIP_FACTOR, _CLIP_DECAY = 2.0, 0.95


def optimiser_for(
    optimiser: str, learning_rate: Array, budget: Array
) -> optax.GradientTransformation:
    if optimiser == "adam":
        return optax.adam(learning_rate)

    def schedule(done: Array) -> Array:
        rising, falling = (done + 1) / _WARM_UP, (budget - done) / budget
        return learning_rate * jnp.minimum(rising, falling)

    return optax.chain(clip_spikes(), scale_by_soap(), optax.scale_by_learning_rate(schedule))


def clip_spikes() -> optax.GradientTransformation:
    """Clip at twice the running norm. A fixed limit cannot serve six decades of T."""

    def init(params: Any) -> Array:
        return jnp.zeros(())

    def update(updates: Any, running: Array, params: Any = None) -> tuple[Any, Array]:
        norm = optax.tree.norm(updates)
        running = jnp.where(running > 0, running, norm)
        clipped = jnp.minimum(norm, _CLIP_FACTOR * running)
        factor = jnp.where(norm > clipped, clipped / norm, 1.0)
        running = _CLIP_DECAY * running + (1 - _CLIP_DECAY) * clipped
        return optax.tree.scale(factor, updates), running

    return optax.GradientTransformation(init, update)
