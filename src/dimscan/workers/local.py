"""Where networks are trained: in processes on this machine, unless a cluster is named."""

import os
import pkgutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, current_process, resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

import loky

from dimscan.core.cache import StoredModel
from dimscan.core.method import TrainerSpec
from dimscan.core.search import ExecutorFactory
from dimscan.errors import DimscanError, require
from dimscan.messages import Message
from dimscan.numerics import arrays as memory
from dimscan.progress import Progress
from dimscan.settings import Compute
from dimscan.workers import devices

_POLL_SECONDS = 0.2

_Job = TypeVar("_Job")

# Set in each worker.
_trainer: Any
_line: Connection
_together: Iterator[tuple[int, StoredModel]]


class Workers:
    """An `Executor` whose processes start with the first job, and keep what they compiled."""

    def __init__(self, spec: TrainerSpec, count: int | None, gpu: bool) -> None:
        self._spec, self._gpu = spec, gpu
        self._count = 1 if gpu else count or loky.cpu_count()
        self._executor: Any = None

    def __enter__(self) -> Self:
        self._near_end, self._far_end = Pipe()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._near_end.close()
        self._far_end.close()

    def run(
        self,
        jobs: Sequence[_Job],
        on_check: Callable[[_Job, int], None],
        on_model: Callable[[_Job, StoredModel], None],
        most_at_once: int | None = None,
    ) -> None:
        if not jobs:
            return
        devices.require_jax()
        memory.release()
        self._executor = self._executor or loky.ProcessPoolExecutor(
            min(self._count, most_at_once or len(jobs)),
            initializer=_start_worker,
            initargs=(self._spec, self._far_end),
            env=devices.environment(self._gpu),
        )
        try:
            with _interrupts_held(), _children_allowed():
                pending = self._submit(jobs)
            while pending:
                finished, pending = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
                while self._near_end.poll():
                    index, step = self._near_end.recv()
                    on_check(jobs[index], step)
                for future in sorted(finished, key=_failures_last):
                    index, fit = future.result()
                    on_model(jobs[index], fit)
        except loky.BrokenProcessPool as error:
            self._stop()
            raise DimscanError.of(
                "A worker process was killed, most often for lack of memory. The finished fits are "
                "stored: run the same command again, with fewer {--workers} if memory is short."
            ) from error

    def _submit(self, jobs: Sequence[Any]) -> set[Any]:
        """A future for each fit, so that each is stored as it ends."""
        submit = self._executor.submit
        if self._gpu:
            return {submit(_first_fit, jobs), *(submit(_next_fit) for _ in jobs[1:])}
        return {submit(_first_fit, [job], index) for index, job in enumerate(jobs)}

    def _stop(self) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)


def _failures_last(future: Any) -> tuple[bool, bool]:
    """And a cause before its echo: after one failure, the fits beside it have nothing to give."""
    return future.exception() is not None, isinstance(future.exception(), StopIteration)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Processes started within inherit a blocked Ctrl-C, so only the parent ever answers it."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    # The first worker would start this, and in Python 3.11 that lifts the block.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _children_allowed() -> Iterator[None]:
    """A process of a Pool may start none, lest they outlive it. Workers end with their parent."""
    process = current_process()
    was_daemon, process.daemon = process.daemon, False
    try:
        yield
    finally:
        process.daemon = was_daemon


def _start_worker(spec: TrainerSpec, line: Connection) -> None:
    global _trainer, _line
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(line,), daemon=True).start()
    _trainer, _line = pkgutil.resolve_name(spec.trainer)(*spec.arguments), line


def _exit_with_parent(line: Connection) -> None:
    """The parent never writes to the line, so it stirs only when the parent is gone."""
    with suppress(EOFError, OSError):
        line.recv()
    os._exit(1)


def _first_fit(jobs: Sequence[Any], offset: int = 0) -> tuple[int, StoredModel]:
    global _together

    def on_check(index: int, step: int) -> None:
        memory.release()
        _line.send((offset + index, step))

    memory.release()
    _together = ((offset + index, fit) for index, fit in _trainer.fits(jobs, on_check))
    return _next_fit()


def _next_fit() -> tuple[int, StoredModel]:
    return next(_together)


@contextmanager
def executors_for(compute: Compute, progress: Progress) -> Iterator[ExecutorFactory]:
    """An absent GPU or scheduler is found out here, before any data is read."""
    if compute.scheduler is None:
        if gpu := devices.uses_gpu(compute.device):
            progress.notice("Training on the GPU.")
        yield ExecutorFactory(lambda spec: Workers(spec, compute.workers, gpu), compute.workers)
        return
    require("distributed", "cluster", Message("{--scheduler}"))
    from dimscan.workers.cluster import Cluster, connected

    with connected(compute.scheduler) as client:
        gpu = compute.device == "gpu"
        yield ExecutorFactory(lambda spec: Cluster(spec, client, gpu, progress), compute.workers)
