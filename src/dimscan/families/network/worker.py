"""What a worker holds: one data set on the device, and the means to train any jobs on it."""

import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from dimscan.families.network.engine.batched import train_together
from dimscan.families.network.engine.training import Training, TrainingTask, train_alone
from dimscan.store.stored_model import StoredModel

_Job = TypeVar("_Job")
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
