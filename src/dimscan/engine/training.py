"""One fit from start to stop: when to check, what to keep, and how it ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from dimscan.data.prepare import Rows
from dimscan.engine import loop, measure
from dimscan.engine.network import Network
from dimscan.recipes import RELATIVE_GAIN, Outcome, Recipe


@dataclass(frozen=True)
class Problem:
    """What a network is fitted to."""

    pool: loop.Pool
    monitor: Rows  # validation rows, whose objective decides when to stop and what to keep
    beta: float


@dataclass(frozen=True)
class Trained:
    """The best weights that a fit saw, and how it ended."""

    network: Network
    outcome: Outcome
    steps: int
    best_step: int


def train(
    network: Network,
    problem: Problem,
    recipe: Recipe,
    seed: int,
    on_check: Callable[[int], None] = lambda step: None,
) -> Trained:
    """Follow the recipe. `on_check` hears the number of updates made so far."""
    knobs = loop.Knobs(
        jnp.float32(problem.beta),
        jnp.float32(recipe.learning_rate),
        jnp.int32(recipe.budget),
        jax.random.key(np.uint32(seed)),
    )
    state = loop.begin(recipe.optimiser, network, knobs)
    best, best_step = math.inf, 0
    mark, mark_step = math.inf, 0  # the objective at the last gain that counted
    step = 0
    outcome: Outcome = "completed" if recipe.patience is None else "out of budget"
    while step < recipe.budget:
        start, step = step, min(step + recipe.check_every, recipe.budget)
        state = loop.advance(recipe.optimiser, state, problem.pool, knobs, start, step)
        if not all(np.isfinite(layer).all() for layer in jax.tree.leaves(state.network)):
            outcome = "diverged"
            break
        value = measure.mean_objective(state.network, problem.monitor, problem.beta)
        on_check(step)
        if value < best:
            network, best, best_step = state.network, value, step
        if value < mark * (1 - RELATIVE_GAIN):
            mark, mark_step = value, step
        if recipe.patience is not None and step - mark_step >= recipe.patience:
            outcome = "converged"
            break
    return Trained(network, outcome if math.isfinite(best) else "diverged", step, best_step)
