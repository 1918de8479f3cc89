"""The compiled inner loop: draw a batch, differentiate, update, and repeat on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.methods.network.engine.network import Network, objective
from dimscan.methods.network.engine.optimisers import optimiser_for, renewed
from dimscan.methods.network.engine.sampling import DeviceRows, Draw, bits_at, key_of
from dimscan.methods.network.schedules import Schedule

_WIDEST_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # where the processor has them
_RENEW_EVERY = 40


class Hyperparameters(NamedTuple):
    """What differs between the fits of a scan. These are traced, so all share one compilation."""

    beta: Array
    learning_rate: Array
    budget: Array
    key: Array
    more: Any = None  # for an objective that needs more than β

    @classmethod
    def of(cls, beta: float, schedule: Schedule, seed: int, more: Any = None) -> "Hyperparameters":
        return cls(
            jnp.float32(beta),
            jnp.float32(schedule.learning_rate),
            jnp.int32(schedule.budget),
            key_of(seed),
            more,
        )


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
    return State(
        network,
        optimiser_for(optimiser, hyperparameters.learning_rate, hyperparameters.budget).init(
            network
        ),
        carried,
    )


def updated(
    rule: Rule,
    state: State,
    device_rows: DeviceRows,
    hyperparameters: Hyperparameters,
    start: int,
    stop: int,
) -> State:
    """After updates number `start` up to `stop`, with the bases as they are."""
    transformation = optimiser_for(
        rule.optimiser, hyperparameters.learning_rate, hyperparameters.budget
    )
    bits_for = partial(bits_at, key=hyperparameters.key, latents=state.network.latents)

    # Bits and draws are made ahead. XLA would otherwise make them again in all that uses them.
    def update(step: Array, before: _Running) -> _Running:
        state, draw, bits = before
        gradients, carried = rule.slopes(
            state, draw.rows(device_rows), draw.noise, hyperparameters, step
        )
        changes, moments = transformation.update(gradients, state.optimiser)
        network = optax.apply_updates(state.network, changes)
        return State(network, moments, carried), Draw.of(bits, device_rows), bits_for(step + 2)

    first = state, Draw.of(bits_for(start), device_rows), bits_for(start + 1)
    last: _Running = jax.lax.fori_loop(start, stop, update, first)
    return last[0]


def with_renewals(
    rule: Rule,
    state: State,
    start: int,
    stop: int,
    update: Callable[[State, int, int], State],
    renew: Callable[[Any], Any],
) -> State:
    """The updates from `start` to `stop`, with SOAP's bases renewed whenever that is due."""
    if rule.optimiser == "soap":
        for due in range((start // _RENEW_EVERY + 1) * _RENEW_EVERY, stop + 1, _RENEW_EVERY):
            state, start = update(state, start, due), due
            state = state._replace(optimiser=renew(state.optimiser))
    return update(state, start, stop)


def advance(
    rule: Rule,
    state: State,
    device_rows: DeviceRows,
    hyperparameters: Hyperparameters,
    start: int,
    stop: int,
) -> State:
    """One fit's updates on a CPU. NumPy renews the bases: to compile that would take seconds."""

    def update(state: State, start: int, stop: int) -> Any:
        return _compiled(rule, state, device_rows, hyperparameters, start, stop)

    def renew(moments: Any) -> Any:
        with np.errstate(all="ignore"):  # the next check finds a fit that has diverged
            return renewed(jax.tree.map(np.asarray, moments))

    return with_renewals(rule, state, start, stop, update, renew)


_compiled = jax.jit(updated, static_argnames="rule", compiler_options=_WIDEST_VECTORS)
