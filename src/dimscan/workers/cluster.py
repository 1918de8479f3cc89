"""Fits on a Dask cluster, from the side of the client. Results come back through the scheduler."""

import contextlib
import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any, Self, TypeVar

import distributed

from dimscan.core.cache import StoredModel
from dimscan.core.method import TrainerSpec
from dimscan.errors import DimscanError, InputError
from dimscan.progress import Progress
from dimscan.workers import dask_plugins

_POLL_SECONDS = 0.1
_RETRIES = 2  # of a fit whose process was killed. Dask itself moves those of a worker that is lost.
_CARRY_ON = "The finished fits are stored: run the same command again to carry on."

_Job = TypeVar("_Job")


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client of the user's own stays open."""
    if isinstance(scheduler, distributed.Client):
        if scheduler.status != "running" or scheduler.asynchronous:
            raise InputError("The Dask client is closed or asynchronous. Give an open, plain one.")
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError.of(
            "{--scheduler} cannot be {given}. Give an address, such as tcp://head:8786, or in "
            "Python a distributed.Client.",
            given=repr(scheduler),
        )
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with contextlib.closing(client):
        yield client


class Cluster:
    """The data goes to each worker once, as a plugin, and so also to those that join later."""

    def __init__(self, spec: TrainerSpec, client: Any, gpu: bool, progress: Progress) -> None:
        self._spec, self._client, self._gpu, self._progress = spec, client, gpu, progress
        self._name, self._settled = f"dimscan-{uuid.uuid4().hex}", False
        self._pending: set[Any] = set()
        self._checks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._jobs: list[Any] = []  # of all calls, so that a late message names the right one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._settled and self._client.status == "running":
            with contextlib.suppress(OSError, ValueError, LookupError):  # what is gone is gone
                self._client.cancel(list(self._pending))
                self._client.unsubscribe_topic(self._name)
                self._client.unregister_scheduler_plugin(self._name)
                self._client.unregister_worker_plugin(self._name)

    def run(
        self,
        jobs: Sequence[_Job],
        on_check: Callable[[_Job, int], None],
        on_model: Callable[[_Job, StoredModel], None],
        most_at_once: int | None = None,
    ) -> None:
        running = set(range(len(self._jobs), len(self._jobs) + len(jobs)))
        self._jobs += jobs
        try:
            self._submit(sorted(running))
            while self._pending:
                time.sleep(_POLL_SECONDS)
                while not self._checks.empty():
                    _, (number, step) = self._checks.get()
                    if number in running:
                        on_check(self._jobs[number], step)
                ended = [future for future in self._pending if future.done()]
                for future in sorted(ended, key=lambda future: future.status != "finished"):
                    for number, fit in future.result():
                        running.remove(number)
                        on_model(self._jobs[number], fit)
                    self._pending.remove(future)
        except distributed.KilledWorker as error:
            raise DimscanError(
                f"One fit was on several Dask workers when they died: check their memory and "
                f"their time limit. {_CARRY_ON}"
            ) from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise DimscanError(f"The Dask scheduler went away. {_CARRY_ON}") from error

    def _submit(self, numbers: list[int]) -> None:
        threads = sum(self._client.nthreads().values())
        if not self._settled:
            self._settle()
            if not threads:
                self._progress.notice("The Dask scheduler has no workers yet. Waiting for one.")
        shares = min(len(numbers), max(1, threads)) if self._gpu else len(numbers)
        for first in range(shares):
            jobs = [(number, self._jobs[number]) for number in numbers[first::shares]]
            future = self._client.submit(
                dask_plugins.train, self._name, jobs, pure=False, priority=-first, retries=_RETRIES
            )
            self._pending.add(future)

    def _settle(self) -> None:
        client, self._settled = self._client, True
        client.subscribe_topic(self._name, self._checks.put)
        cleanup = dask_plugins.CleanupPlugin(self._name, client.id)
        data = dask_plugins.DataPlugin(self._spec, self._gpu, version("dimscan"))
        try:
            for plugin in (cleanup, data):
                client.register_plugin(plugin, name=self._name)
        except Exception as error:  # a worker's comes back as a bare one, with its name in the text
            if not any(kind in repr(error) for kind in ("ImportError", "ModuleNotFoundError")):
                raise
            raise InputError(
                f"Part of the Dask cluster cannot load dimscan ({error}). Install the same "
                "dimscan, with its cluster extra, for the scheduler and for every worker."
            ) from error
