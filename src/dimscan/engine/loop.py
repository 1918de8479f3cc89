"""The compiled inner loop: draw a batch, differentiate, update, and repeat on the device."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.data.rows import Rows
from dimscan.engine.network import Network
from dimscan.engine.objective import objective
from dimscan.engine.soap import scale_by_soap
from dimscan.recipes import BATCH, Recipe

_WARM_UP = 100  # updates; by then SOAP has renewed its bases twice
_CLIP_FACTOR, _CLIP_DECAY = 2.0, 0.95


class Pool(NamedTuple):
    """Training rows on the device, ready to be drawn in proportion to their weight."""

    values: Array  # (rows, features)
    # (rows - 1,) cumulative weight out of 2³². In float32 it would not resolve single rows.
    edges: Array

    @classmethod
    def of(cls, rows: Rows) -> "Pool":
        edges = np.minimum(np.cumsum(rows.weights)[:-1] * 2.0**32, 2.0**32 - 1)
        return cls(jnp.asarray(rows.values), jnp.asarray(edges.astype(np.uint32)))


class Knobs(NamedTuple):
    """What differs between the fits of a scan. These are traced, so all share one compilation."""

    beta: Array
    learning_rate: Array
    budget: Array
    key: Array

    @classmethod
    def of(cls, beta: float, recipe: Recipe, seed: int) -> "Knobs":
        return cls(
            jnp.float32(beta),
            jnp.float32(recipe.learning_rate),
            jnp.int32(recipe.budget),
            jax.random.key(np.uint32(seed)),
        )


class State(NamedTuple):
    network: Network
    optimiser: Any


def draw_batch(pool: Pool, key: Array, step: Array | int, latents: int) -> tuple[Array, Array]:
    """Rows and noise that depend on the step's number alone, not on where the loop paused."""
    row_key, noise_key = jax.random.split(jax.random.fold_in(key, step))
    chosen = jnp.searchsorted(pool.edges, jax.random.bits(row_key, (BATCH,)), side="right")
    return pool.values[chosen], jax.random.normal(noise_key, (BATCH, latents))


@partial(jax.jit, static_argnames="optimiser")
def begin(optimiser: str, network: Network, knobs: Knobs) -> State:
    return State(network, optimiser_for(optimiser, knobs).init(network))


@partial(jax.jit, static_argnames="optimiser")
def advance(optimiser: str, state: State, pool: Pool, knobs: Knobs, start: int, stop: int) -> State:
    """Make updates number `start` up to `stop`."""
    transformation = optimiser_for(optimiser, knobs)

    def update(step: Array, state: State) -> State:
        rows, noise = draw_batch(pool, knobs.key, step, state.network.latents)
        gradients = jax.grad(objective)(state.network, rows, noise, knobs.beta)
        changes, moments = transformation.update(gradients, state.optimiser)
        return State(optax.apply_updates(state.network, changes), moments)

    advanced: State = jax.lax.fori_loop(start, stop, update, state)
    return advanced


def optimiser_for(optimiser: str, knobs: Knobs) -> optax.GradientTransformation:
    if optimiser == "adam":
        return optax.adam(knobs.learning_rate)

    def schedule(done: Array) -> Array:
        rising, falling = (done + 1) / _WARM_UP, (knobs.budget - done) / knobs.budget
        return knobs.learning_rate * jnp.minimum(rising, falling)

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
