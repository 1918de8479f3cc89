"""Fits on this machine: one single-threaded process a core, none of which touches the disk.

Even a lone worker is a process of its own. The number of threads can change a sum's rounding, and
so the result would otherwise depend on the number of workers.
"""

import contextlib
import os
import pkgutil
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Protocol, Self, TypeVar

import loky

from dimscan import memory
from dimscan.errors import DimscanError
from dimscan.store.fits import Fit

_ONE_CPU_THREAD = {
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "0",
    "PJRT_NPROC": "1",  # the size of XLA's thread pools
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
_POLL_SECONDS = 0.2

_Job = TypeVar("_Job")


class Trainer(Protocol):
    """What a worker holds: one data set, and the means to train on it."""

    def fit(self, job: Any, on_check: Callable[[int], None]) -> Fit: ...


# Set once in each worker.
_trainer: Trainer
_line: Connection


class Workers:
    """Processes that start with the first job, and keep what they compiled for the later ones.

    `trainer` is "module:Class", by name so that this process need not import it, and JAX with it.
    """

    def __init__(self, count: int | None, trainer: str, *arguments: Any) -> None:
        self._count = count or loky.cpu_count()
        self._trainer = (trainer, arguments)
        self._executor: Any = None

    def __enter__(self) -> Self:
        self._near_end, self._far_end = Pipe()
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        self._near_end.close()
        self._far_end.close()

    def run(
        self,
        jobs: Sequence[_Job],
        on_check: Callable[[_Job, int], None],
        on_fit: Callable[[_Job, Fit], None],
        most_at_once: int | None = None,
    ) -> None:
        """Start the jobs in order, and pass on each check and each finished fit as it comes.

        `most_at_once` is the size of the largest call to come, if that is larger than this one.
        """
        if not jobs:
            return
        memory.release()
        self._executor = self._executor or loky.ProcessPoolExecutor(
            min(self._count, most_at_once or len(jobs)),
            initializer=_start_worker,
            initargs=(*self._trainer, self._far_end),
            env=_ONE_CPU_THREAD,
        )
        try:
            with _interrupts_held():
                pending = {
                    self._executor.submit(_fit, index, job): job for index, job in enumerate(jobs)
                }
            while pending:
                finished = wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done
                while self._near_end.poll():
                    index, step = self._near_end.recv()
                    on_check(jobs[index], step)
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    on_fit(pending.pop(future), future.result())
        except loky.BrokenProcessPool as error:
            raise DimscanError(
                "A worker process was killed, most often for lack of memory. The finished fits are "
                "stored: run the same command again, with fewer --workers if memory is short."
            ) from error


@contextlib.contextmanager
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


def _start_worker(trainer: str, arguments: tuple[Any, ...], line: Connection) -> None:
    global _trainer, _line
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(line,), daemon=True).start()
    _trainer, _line = pkgutil.resolve_name(trainer)(*arguments), line


def _exit_with_parent(line: Connection) -> None:
    """The parent never writes to the line, so it stirs only when the parent is gone."""
    with contextlib.suppress(EOFError, OSError):
        line.recv()
    os._exit(1)


def _fit(index: int, job: Any) -> Fit:
    def on_check(step: int) -> None:
        memory.release()
        _line.send((index, step))

    memory.release()
    return _trainer.fit(job, on_check)
