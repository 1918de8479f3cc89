"""Fits from start to stop, alone or many at once, and the `Trainer` that a worker holds."""

import math
import os
import time
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from filelock import FileLock

from dimscan.core.cache import StoredModel
from dimscan.methods.network.engine import loop, measure
from dimscan.methods.network.engine.loop import DeviceRows
from dimscan.methods.network.engine.network import Network
from dimscan.methods.network.schedules import RELATIVE_GAIN, Outcome, Schedule
from dimscan.numerics.rows import Rows

_LONGEST_WAIT = 60  # seconds, for another process to compile
_MOST_LANES = 128
# Each number of lanes is compiled anew, so they go by powers of two, and shrink no further.
_FEWEST_LANES = 8

_Job = TypeVar("_Job")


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
    score = partial(measure.mean_objective, rows=monitor, beta=beta)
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


Finish = Callable[[Training], StoredModel]


def generator_for(seed: int, name: str) -> np.random.Generator:
    """From the run's seed and the fit's name alone, so that no other fit bears on it."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


class Trainer(ABC, Generic[_Job]):
    """Only worker processes import this, and with it JAX."""

    @abstractmethod
    def start(self, job: _Job) -> tuple[TrainingTask, Finish]:
        """What to train, and how to measure it. The job alone seeds both."""

    def fits(
        self, jobs: Sequence[_Job], on_check: Callable[[int, int], None]
    ) -> Iterator[tuple[int, StoredModel]]:
        """Each job's index and fit, as it ends. Several jobs train together."""
        finishes: list[Finish] = []

        def tasks() -> Iterator[TrainingTask]:
            for task, finish in map(self.start, jobs):
                finishes.append(finish)
                yield task

        if len(jobs) == 1:
            ended = iter([(0, train_alone(next(tasks()), partial(on_check, 0)))])
        else:
            ended = train_together(tasks(), on_check)
        for index, training in ended:
            started = time.perf_counter()
            fit = finishes[index](training)
            spent = {"measuring_seconds": time.perf_counter() - started}
            yield index, replace(fit, facts=fit.facts | spent)


def train_together(
    tasks: Iterable[TrainingTask], on_check: Callable[[int, int], None]
) -> Iterator[tuple[int, Training]]:
    """Each task's index and training, as it ends. `on_check` hears an index and its updates."""
    waiting: dict[Hashable, dict[int, TrainingTask]] = defaultdict(dict)
    for index, task in enumerate(tasks):
        leaves, structure = jax.tree.flatten((task.start, task.hyperparameters))
        kind = (task.rule, id(task.device_rows), structure, tuple(leaf.shape for leaf in leaves))
        waiting[kind][index] = task
        if len(waiting[kind]) == _MOST_LANES:
            yield from _train_alike(waiting.pop(kind), on_check)
    for alike in waiting.values():
        yield from _train_alike(alike, on_check)


def _train_alike(
    tasks: Mapping[int, TrainingTask], on_check: Callable[[int, int], None]
) -> Iterator[tuple[int, Training]]:
    """All lanes count the same steps, and pause whenever one of them is due for a check."""
    first = next(iter(tasks.values()))
    running = {index: Training(task) for index, task in tasks.items()}
    lanes, step = _filled(list(tasks)), 0
    each = ((tasks[index].start, tasks[index].hyperparameters) for index in lanes)
    states, hyperparameters = jax.tree.map(lambda *leaves: jnp.stack(leaves), *each)
    while running:
        started = time.perf_counter()
        if len(lanes) > _FEWEST_LANES and len(running) <= len(lanes) // 2:
            before, lanes = lanes, _filled(list(running), _FEWEST_LANES)
            places = np.array([before.index(index) for index in lanes])
            states, hyperparameters = _taken((states, hyperparameters), places)
        start, step = step, min(training.next_check for training in running.values())
        states = loop.advance(first.rule, states, first.device_rows, hyperparameters, start, step)
        due = [index for index, training in running.items() if training.next_check == step]
        for index in due:
            running[index].check(_taken(states.network, lanes.index(index)))
            on_check(index, step)
        share = (time.perf_counter() - started) / len(running)
        for training in running.values():
            training.seconds += share
        yield from ((index, running.pop(index)) for index in due if running[index].outcome)


def _filled(indices: list[int], least: int = 1) -> list[int]:
    """Repeated up to a power of two. Nobody reads a repeat, or a lane whose fit has ended."""
    width = max(least, 1 << (len(indices) - 1).bit_length())
    return (indices * width)[:width]


@jax.jit
def _taken(stacked: Any, lanes: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[lanes], stacked)
