"""The compiled inner loop: draw a batch, differentiate, update, and repeat on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.methods.network.engine.network import Network, objective, transposed
from dimscan.methods.network.engine.optimisers import optimiser_for, renewed
from dimscan.methods.network.schedules import BATCH, Schedule
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.rows import Rows

_WIDEST_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # where the processor has them
_RENEW_EVERY = 40


class DeviceRows(NamedTuple):
    """Training rows on the device, with Walker's alias table: a draw is two look-ups."""

    values: Array  # (rows, features)
    slots: Array  # (rows, 2): a slot's chance, out of 2³², of giving its own row; and its other row

    @classmethod
    def of(cls, rows: Rows) -> "DeviceRows":
        chances, aliases = alias_table(rows.weights)
        slots = np.column_stack([np.minimum(chances * 2.0**32, 2.0**32 - 1), aliases])
        return cls(jnp.asarray(rows.values), jnp.asarray(slots.astype(np.uint32)))


def alias_table(weights: FloatArray) -> tuple[FloatArray, IntArray]:
    """The heavy rows fill up the light rows' slots in turn, and each spent one is filled next."""
    sizes = weights * (len(weights) / weights.sum())
    chances, aliases = np.ones(len(sizes)), np.arange(len(sizes))
    (light,), (heavy,) = np.nonzero(sizes < 1), np.nonzero(sizes >= 1)
    if len(heavy):  # rounding can leave equal weights all a little light
        needed = np.append(0, np.cumsum(1 - sizes[light]))
        spare = np.cumsum(sizes[heavy] - 1)[:-1]
        chances[light] = sizes[light]
        aliases[light] = heavy[np.searchsorted(spare, needed[:-1], side="right")]
        given = needed[np.minimum(np.searchsorted(needed, spare), len(light))]
        chances[heavy[:-1]] = np.clip(1 - (given - spare), 0, 1)
        aliases[heavy[:-1]] = heavy[1:]
    return chances, aliases


def key_of(seed: int) -> Array:
    """Philox, which on a CPU takes a third of the time of JAX's usual generator."""
    return jax.random.key(np.uint32(seed), impl="philox2x32")


class Draw(NamedTuple):
    """One update's rows and noise."""

    chosen: Array  # (BATCH,), places among the rows
    noise: Array  # (latents, BATCH)

    @classmethod
    def of(cls, bits: Array, device_rows: DeviceRows) -> "Draw":
        slot = bits[0] % np.uint32(len(device_rows.slots))
        chance, alias = device_rows.slots[slot].T
        return cls(jnp.where(bits[1] < chance, slot, alias), _normal(bits[2:]))


def bits_at(step: Array | int, key: Array, latents: int) -> Array:
    """For a `Draw`. They depend on the step's number alone, not on where the loop paused."""
    return _bits(key, step, (2 + latents, BATCH))


def draw_noise(key: Array, number: Array | int, shape: tuple[int, ...]) -> Array:
    return _normal(_bits(key, number, shape))


def _bits(key: Array, number: Array | int, shape: tuple[int, ...]) -> Array:
    return jax.random.bits(jax.random.fold_in(key, number), shape)


def _normal(bits: Array) -> Array:
    """√2·erf⁻¹(u), for u at the middle of one of 2²³ equal parts of (−1, 1)."""
    uniform = ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-22 - 1
    return 2**0.5 * jax.lax.erf_inv(uniform)


class Hyperparameters(NamedTuple):
    """What differs between the fits of a scan. These are traced, so all share one compilation."""

    beta: Array
    learning_rate: Array
    budget: Array
    key: Array
    more: Any = None  # for an objective that needs more than β

    @classmethod
    def of(cls, beta: float, schedule: Schedule, seed: int, more: Any = None) -> "Hyperparameters":
        rate, budget = jnp.float32(schedule.learning_rate), jnp.int32(schedule.budget)
        return cls(jnp.float32(beta), rate, budget, key_of(seed), more)


class State(NamedTuple):
    network: Network
    optimiser: Any
    carried: Any = None  # what the objective keeps from one update to the next


_Running = tuple[State, Draw, Array]


class Rule(NamedTuple):
    """What is compiled. From rows and noise, `slopes` gives gradients and what to carry."""

    optimiser: str
    slopes: Callable[[State, Array, Array, Hyperparameters, Array], tuple[Network, Any]]


def vae_slopes(
    state: State, rows: Array, noise: Array, hyperparameters: Hyperparameters, step: Array
) -> tuple[Network, None]:
    return jax.grad(objective)(state.network, rows, noise, hyperparameters.beta), None


@partial(jax.jit, static_argnames="optimiser")
def begin(
    optimiser: str, network: Network, hyperparameters: Hyperparameters, carried: Any = None
) -> State:
    transformation = optimiser_for(optimiser, hyperparameters.learning_rate, hyperparameters.budget)
    return State(network, transformation.init(network), carried)


def advance(
    rule: Rule,
    state: State,
    device_rows: DeviceRows,
    hyperparameters: Hyperparameters,
    start: int,
    stop: int,
) -> Any:
    """The state after updates `start` up to `stop`, with SOAP's bases renewed when that is due.

    `state` and `hyperparameters` are one fit's, or those of several, stacked in lanes.
    """
    in_lanes = np.ndim(hyperparameters.beta) > 0
    update, renew = (_lanes_updated, _lanes_renewed) if in_lanes else (_one_updated, _one_renewed)
    if rule.optimiser == "soap":
        for due in range((start // _RENEW_EVERY + 1) * _RENEW_EVERY, stop + 1, _RENEW_EVERY):
            state, start = update(rule, state, device_rows, hyperparameters, start, due), due
            state = state._replace(optimiser=renew(state.optimiser))
    return update(rule, state, device_rows, hyperparameters, start, stop)


def _updated(
    rule: Rule,
    state: State,
    device_rows: DeviceRows,
    hyperparameters: Hyperparameters,
    start: int,
    stop: int,
) -> State:
    """The same for one fit, with the bases as they are."""
    rate, budget = hyperparameters.learning_rate, hyperparameters.budget
    transformation = optimiser_for(rule.optimiser, rate, budget)
    bits_for = partial(bits_at, key=hyperparameters.key, latents=state.network.latents)

    # Bits and draws are made ahead. XLA would otherwise make them again in all that uses them.
    def update(step: Array, before: _Running) -> _Running:
        state, draw, bits = before
        rows = transposed(device_rows.values[draw.chosen])
        gradients, carried = rule.slopes(state, rows, draw.noise, hyperparameters, step)
        changes, moments = transformation.update(gradients, state.optimiser)
        network = optax.apply_updates(state.network, changes)
        return State(network, moments, carried), Draw.of(bits, device_rows), bits_for(step + 2)

    first = state, Draw.of(bits_for(start), device_rows), bits_for(start + 1)
    last: _Running = jax.lax.fori_loop(start, stop, update, first)
    return last[0]


_one_updated = jax.jit(_updated, static_argnames="rule", compiler_options=_WIDEST_VECTORS)
_lanes_renewed = jax.jit(jax.vmap(renewed))


@partial(jax.jit, static_argnums=0)
def _lanes_updated(rule: Rule, *arguments: Any) -> Any:
    return jax.vmap(partial(_updated, rule), in_axes=(0, None, 0, None, None))(*arguments)


def _one_renewed(moments: Any) -> Any:
    """By NumPy, since to compile it would take seconds."""
    with np.errstate(all="ignore"):  # the next check finds a fit that has diverged
        return renewed(jax.tree.map(np.asarray, moments))
