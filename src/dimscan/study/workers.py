"""Fits on this machine: one single-threaded process a core, none of which touches the disk.

Even a lone worker is a process of its own. The number of threads can change a sum's rounding, and
so the result would otherwise depend on the number of workers.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import loky

from dimscan.data.prepare import Parts
from dimscan.errors import DimscanError
from dimscan.settings import ScanSettings
from dimscan.store.fits import Fit, Point

if TYPE_CHECKING:
    from dimscan.study.fitting import Fitter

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

# Set once in each worker.
_fitter: "Fitter"
_line: Connection


def run_fits(
    parts: Parts,
    settings: ScanSettings,
    points: Sequence[Point],
    workers: int | None,
    on_check: Callable[[Point, int], None],
    on_fit: Callable[[Point, Fit], None],
) -> None:
    """Start the points in order, and pass on each check and each finished fit as it comes."""
    if not points:
        return
    near_end, far_end = Pipe()
    executor = loky.ProcessPoolExecutor(
        min(workers or loky.cpu_count(), len(points)),
        initializer=_start_worker,
        initargs=(parts, settings, far_end),
        env=_ONE_CPU_THREAD,
    )
    try:
        with _interrupts_held():
            pending = {executor.submit(_fit, point): point for point in points}
        while pending:
            finished = wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done
            while near_end.poll():
                on_check(*near_end.recv())
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                on_fit(pending.pop(future), future.result())
    except loky.BrokenProcessPool as error:
        raise DimscanError(
            "A worker process was killed, most often for lack of memory. The finished fits are "
            "stored: run the same command again, with fewer --workers if memory is short."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)
        near_end.close()
        far_end.close()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Processes started within inherit a blocked Ctrl-C, so only the parent ever answers it."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(parts: Parts, settings: ScanSettings, line: Connection) -> None:
    global _fitter, _line
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(line,), daemon=True).start()
    from dimscan.study.fitting import Fitter

    _fitter, _line = Fitter(parts, settings), line


def _exit_with_parent(line: Connection) -> None:
    """The parent never writes to the line, so it stirs only when the parent is gone."""
    with contextlib.suppress(EOFError, OSError):
        line.recv()
    os._exit(1)


def _fit(point: Point) -> Fit:
    return _fitter.fit(point, lambda step: _line.send((point, step)))
