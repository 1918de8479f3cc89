"""What a worker holds: one data set on the device, and the means to train any jobs on it."""

import time
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.methods.network.engine import loop
from dimscan.methods.network.engine.optimisers import renewed
from dimscan.methods.network.engine.sampling import DeviceRows
from dimscan.methods.network.engine.training import Training, TrainingTask, train_alone

_Job = TypeVar("_Job")
Finish = Callable[[Training], StoredModel]

_MOST_LANES = 128
# Each number of lanes is compiled anew, so they go by powers of two, and shrink no further.
_FEWEST_LANES = 8

_renewed = jax.jit(jax.vmap(renewed))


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
    tasks: Iterable[TrainingTask],
    on_check: Callable[[int, int], None],
    most_lanes: int = _MOST_LANES,
    fewest_lanes: int = _FEWEST_LANES,
) -> Iterator[tuple[int, Training]]:
    """Each task's index and training, as it ends. `on_check` hears an index and its updates."""
    waiting: dict[Hashable, dict[int, TrainingTask]] = defaultdict(dict)
    for index, task in enumerate(tasks):
        leaves, structure = jax.tree.flatten((task.start, task.hyperparameters))
        kind = (task.rule, id(task.device_rows), structure, tuple(leaf.shape for leaf in leaves))
        waiting[kind][index] = task
        if len(waiting[kind]) == most_lanes:
            yield from _train_alike(waiting.pop(kind), on_check, fewest_lanes)
    for alike in waiting.values():
        yield from _train_alike(alike, on_check, fewest_lanes)


def _train_alike(
    tasks: Mapping[int, TrainingTask], on_check: Callable[[int, int], None], fewest: int
) -> Iterator[tuple[int, Training]]:
    """All lanes count the same steps, and pause whenever one of them is due for a check."""
    first = next(iter(tasks.values()))
    running = {index: Training(task) for index, task in tasks.items()}
    lanes, step = _filled(list(tasks)), 0
    each = ((tasks[index].start, tasks[index].hyperparameters) for index in lanes)
    states, hyperparameters = jax.tree.map(lambda *leaves: jnp.stack(leaves), *each)
    while running:
        started = time.perf_counter()
        if len(lanes) > fewest and len(running) <= len(lanes) // 2:
            before, lanes = lanes, _filled(list(running), fewest)
            states, hyperparameters = _taken(
                (states, hyperparameters), np.array([*map(before.index, lanes)])
            )
        start, step = step, min(training.next_check for training in running.values())
        update = partial(_updated, first.rule, first.device_rows, hyperparameters)
        states = loop.with_renewals(first.rule, states, start, step, update, _renewed)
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


@partial(jax.jit, static_argnames="rule")
def _updated(
    rule: loop.Rule,
    device_rows: DeviceRows,
    hyperparameters: loop.Hyperparameters,
    states: loop.State,
    start: int,
    stop: int,
) -> Any:
    return jax.vmap(lambda state, own: loop.updated(rule, state, device_rows, own, start, stop))(
        states, hyperparameters
    )
