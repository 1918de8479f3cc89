"""Many fits at once under `vmap`, each in a lane of its own: one small fit cannot fill a GPU."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dimscan.families.network.engine import loop
from dimscan.families.network.engine.sampling import DeviceRows
from dimscan.families.network.engine.training import Training, TrainingTask

_MOST_LANES = 128
# Each number of lanes is compiled anew, so they go by powers of two, and shrink no further.
_FEWEST_LANES = 8


def train_together(
    training_tasks: Iterable[TrainingTask], on_check: Callable[[int, int], None]
) -> Iterator[tuple[int, Training]]:
    """Each course's index and training, as it ends. `on_check` hears an index and its updates."""
    waiting: dict[Hashable, dict[int, TrainingTask]] = defaultdict(dict)
    for index, training_task in enumerate(training_tasks):
        leaves, structure = jax.tree.flatten((training_task.start, training_task.hyperparameters))
        kind = (
            training_task.rule,
            id(training_task.device_rows),
            structure,
            tuple(leaf.shape for leaf in leaves),
        )
        waiting[kind][index] = training_task
        if len(waiting[kind]) == _MOST_LANES:
            yield from _train_alike(waiting.pop(kind), on_check)
    for alike in waiting.values():
        yield from _train_alike(alike, on_check)


def _train_alike(
    training_tasks: Mapping[int, TrainingTask], on_check: Callable[[int, int], None]
) -> Iterator[tuple[int, Training]]:
    """All lanes count the same steps, and pause whenever one of them is due for a check."""
    first = next(iter(training_tasks.values()))
    running = {index: Training(training_task) for index, training_task in training_tasks.items()}
    lanes, step = _filled(list(training_tasks)), 0
    each = ((training_tasks[index].start, training_tasks[index].hyperparameters) for index in lanes)
    states, hyperparameters = jax.tree.map(lambda *leaves: jnp.stack(leaves), *each)
    while running:
        started = time.perf_counter()
        if len(lanes) > _FEWEST_LANES and len(running) <= len(lanes) // 2:
            before, lanes = lanes, _filled(list(running), _FEWEST_LANES)
            states, hyperparameters = _taken(
                (states, hyperparameters), np.array([*map(before.index, lanes)])
            )
        start, step = step, min(training.next_check for training in running.values())
        states = _advance(first.rule, states, first.device_rows, hyperparameters, start, step)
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
def _advance(
    rule: loop.Rule,
    states: loop.State,
    device_rows: DeviceRows,
    hyperparameters: loop.Hyperparameters,
    start: int,
    stop: int,
) -> Any:
    return jax.vmap(lambda state, own: loop.updated(rule, state, device_rows, own, start, stop))(
        states, hyperparameters
    )
