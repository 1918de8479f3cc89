"""Fits on a Dask cluster, from the side of its workers and its scheduler.

Each of a Dask worker's threads trains in a process of its own, just as one machine would. So the
results are the same, a fit can be stopped, and other users of that worker keep their own JAX.
"""

import asyncio
import contextlib
import multiprocessing
import queue
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import distributed

from dimscan.core.cache import StoredModel
from dimscan.core.method import TrainerSpec
from dimscan.errors import InputError
from dimscan.workers import devices
from dimscan.workers.local import Workers


class DataPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """One run's data on one Dask worker."""

    def __init__(self, spec: TrainerSpec, gpu: bool, release: str) -> None:
        self.spec, self._gpu, self._version = spec, gpu, release

    def setup(self, worker: Any) -> None:
        # A daemon may start no process, lest that outlive it. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        self._started = contextlib.ExitStack()
        self._idle: queue.LifoQueue[Workers] = queue.LifoQueue()
        for _ in range(worker.state.nthreads):
            self._idle.put(self._started.enter_context(Workers(self.spec, 1, self._gpu)))

    def teardown(self, worker: Any) -> None:
        self._started.close()

    def train(self, topic: str, jobs: Sequence[tuple[int, Any]]) -> list[tuple[int, StoredModel]]:
        worker, fits = distributed.get_worker(), []
        if (own := version("dimscan")) != self._version:
            raise InputError(
                f"The Dask worker at {worker.address} has dimscan {own}, and this is "
                f"{self._version}. Install the same version on both."
            )
        devices.uses_gpu("gpu" if self._gpu else "cpu")
        numbers, workers = {job: number for number, job in jobs}, self._idle.get()
        try:
            workers.run(
                list(numbers),
                lambda job, step: worker.log_event(topic, (numbers[job], step)),
                lambda job, fit: fits.append((numbers[job], fit)),
            )
        finally:
            self._idle.put(workers)
        return fits


def train(name: str, jobs: Sequence[tuple[int, Any]]) -> list[tuple[int, StoredModel]]:
    """The task: numbered jobs to numbered fits. Checks are announced under the plugin's name."""
    plugin: DataPlugin = distributed.get_worker().plugins[name]
    return plugin.train(name, jobs)


class CleanupPlugin(distributed.SchedulerPlugin):  # type: ignore[misc]
    """Takes a run's data off the cluster if its client is killed before it can do so."""

    def __init__(self, name: str, client: str) -> None:
        self._name, self._client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self._name)
            if self._name in scheduler.worker_plugins:
                removal = scheduler.unregister_worker_plugin(None, self._name)
                self._removal = asyncio.ensure_future(removal)
