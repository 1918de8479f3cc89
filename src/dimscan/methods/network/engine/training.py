"""One fit from start to stop: when to check, what to keep, and how it ended."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock

from dimscan.methods.network.engine import loop, measure
from dimscan.methods.network.engine.network import Network
from dimscan.methods.network.engine.sampling import DeviceRows
from dimscan.methods.network.schedules import RELATIVE_GAIN, Outcome, Schedule
from dimscan.numerics.rows import Rows

_LONGEST_WAIT = 60  # seconds


@dataclass(frozen=True)
class TrainingTask:
    """A fit that is ready to train, alone or beside others."""

    rule: loop.Rule
    start: loop.State
    device_rows: DeviceRows
    hyperparameters: loop.Hyperparameters
    schedule: Schedule
    score: Callable[[Network], float]  # on validation rows: when to stop, and what to keep
    is_folded: Callable[[Network], bool] = lambda _: False  # more training only folds it more


def vae_task(
    network: Network,
    device_rows: DeviceRows,
    monitor: Rows,
    beta: float,
    schedule: Schedule,
    seed: int,
) -> TrainingTask:
    def score(network: Network) -> float:
        return measure.mean_objective(network, monitor, beta)

    rule = loop.Rule(schedule.optimiser, loop.vae_slopes)
    hyperparameters = loop.Hyperparameters.of(beta, schedule, seed)
    state = loop.begin(schedule.optimiser, network, hyperparameters)
    return TrainingTask(rule, state, device_rows, hyperparameters, schedule, score)


class Training:
    """How far a task has come, and the best weights that it has seen."""

    def __init__(self, task: TrainingTask) -> None:
        self._schedule, self._score, self._is_folded = task.schedule, task.score, task.is_folded
        self.network, self.steps, self.best_step = task.start.network, 0, 0
        self.outcome: Outcome | None = None  # until it has ended
        self.seconds = self._checking_seconds = 0.0
        self._best = math.inf
        self._mark, self._mark_step = math.inf, 0  # the score at the last gain that counted

    @property
    def next_check(self) -> int:
        return min(self.steps + self._schedule.check_every, self._schedule.budget)

    def check(self, latest: Network) -> None:
        """Judge the weights that the next check finds."""
        self.steps, patience = self.next_check, self._schedule.patience
        if not all(np.isfinite(layer).all() for layer in jax.tree.leaves(latest)):
            self.outcome = "diverged"
            return
        started = time.perf_counter()
        value = self._score(latest)
        self._checking_seconds += time.perf_counter() - started
        if value < self._best:
            self.network, self._best, self.best_step = latest, value, self.steps
        if value < self._mark * (1 - RELATIVE_GAIN):
            self._mark, self._mark_step = value, self.steps
        if self.best_step == self.steps and self._is_folded(latest):
            self.outcome = "folded"
        elif patience is not None and self.steps - self._mark_step >= patience:
            self.outcome = "converged"
        elif self.steps == self._schedule.budget:
            self.outcome = "completed" if patience is None else "out of budget"
        if self.outcome and not math.isfinite(self._best):
            self.outcome = "diverged"

    def facts(self) -> dict[str, Any]:
        """What a run keeps of how the training went."""
        return {
            "outcome": self.outcome,
            "steps": self.steps,
            "best_step": self.best_step,
            "seconds": self.seconds,
            "checking_seconds": self._checking_seconds,  # which are part of those
            "versions": {name: version(name) for name in ("dimscan", "jax", "optax")},
        }


def train_alone(task: TrainingTask, on_check: Callable[[int], None] = lambda _: None) -> Training:
    """Train one task to its end. `on_check` hears the number of updates made so far."""
    training, state, started = Training(task), task.start, time.perf_counter()
    with _one_compiler():
        loop.advance(task.rule, state, task.device_rows, task.hyperparameters, 0, 0)
    while not training.outcome:
        stretch = training.steps, training.next_check
        state = loop.advance(task.rule, state, task.device_rows, task.hyperparameters, *stretch)
        training.check(state.network)
        on_check(training.steps)
    training.seconds = time.perf_counter() - started
    return training


@contextmanager
def _one_compiler() -> Iterator[None]:
    """Where compiled code is kept, one process compiles while the others wait, and then read it."""
    with ExitStack() as stack:
        if folder := os.environ.get("JAX_COMPILATION_CACHE_DIR"):
            with suppress(OSError, NotImplementedError):  # each can still compile for itself
                stack.enter_context(FileLock(Path(folder, ".compiling"), _LONGEST_WAIT))
        yield
