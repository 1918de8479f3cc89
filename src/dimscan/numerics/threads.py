"""NumPy's work on this process's cores: one thread a task, and several tasks at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4  # each holds copies of a block of rows

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than encoding a block."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """On matrices this small, threads only wait for one another, and for long on a busy machine."""
    limit: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limit


def in_threads(
    function: Callable[[_Task], _Result], tasks: Iterable[_Task], workers: int | None
) -> list[_Result]:
    """NumPy lets go of the interpreter for these, and each gives the same on any thread."""
    import loky  # here, since it is slow to import

    if (count := min(workers or loky.cpu_count(), _MOST_THREADS)) == 1:
        with one_thread():
            return list(map(function, tasks))
    pool = ThreadPoolExecutor(count)
    try:
        with one_thread():
            return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C need not wait for them all
