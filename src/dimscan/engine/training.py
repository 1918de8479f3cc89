"""One fit from start to stop: when to check, what to keep, and how it ended."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from dimscan.data.rows import Rows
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

    def facts(self, seconds: float) -> dict[str, Any]:
        """What a run keeps of how the training went."""
        return {
            "outcome": self.outcome,
            "steps": self.steps,
            "best_step": self.best_step,
            "seconds": seconds,
            "versions": {name: version(name) for name in ("dimscan", "jax", "optax")},
        }


def train(
    network: Network,
    problem: Problem,
    recipe: Recipe,
    seed: int,
    on_check: Callable[[int], None] = lambda step: None,
) -> Trained:
    """Follow the recipe. `on_check` hears the number of updates made so far."""
    knobs = loop.Knobs.of(problem.beta, recipe, seed)
    state: loop.State = loop.begin(recipe.optimiser, network, knobs)

    def advance(start: int, stop: int) -> Network:
        nonlocal state
        state = loop.advance(recipe.optimiser, state, problem.pool, knobs, start, stop)
        return state.network

    def score(network: Network) -> float:
        return measure.mean_objective(network, problem.monitor, problem.beta)

    return follow(recipe, network, advance, score, on_check)


def follow(
    recipe: Recipe,
    network: Network,
    advance: Callable[[int, int], Network],
    score: Callable[[Network], float],
    on_check: Callable[[int], None],
) -> Trained:
    """Advance from check to check, and keep the network with the lowest score."""
    best, best_step = math.inf, 0
    mark, mark_step = math.inf, 0  # the objective at the last gain that counted
    step = 0
    outcome: Outcome = "completed" if recipe.patience is None else "out of budget"
    while step < recipe.budget:
        start, step = step, min(step + recipe.check_every, recipe.budget)
        latest = advance(start, step)
        if not all(np.isfinite(layer).all() for layer in jax.tree.leaves(latest)):
            outcome = "diverged"
            break
        value = score(latest)
        on_check(step)
        if value < best:
            network, best, best_step = latest, value, step
        if value < mark * (1 - RELATIVE_GAIN):
            mark, mark_step = value, step
        if recipe.patience is not None and step - mark_step >= recipe.patience:
            outcome = "converged"
            break
    return Trained(network, outcome if math.isfinite(best) else "diverged", step, best_step)
