"""NumPy's work on this process's cores: one thread a task, and several tasks at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_MANY_VALUES = 1 << 23
_MOST_THREADS = 4  # each holds copies of a block of rows

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than encoding a block."""
    return ThreadpoolController()


@cache
def _cores() -> int:
    import loky  # here, since it is slow to import

    return int(loky.cpu_count())


def one_thread(values: int = 0) -> AbstractContextManager[Any]:
    """On small matrices, threads only wait for one another, and for long on a busy machine.

    Work on very many `values` keeps its threads.
    """
    return _libraries().limit(limits=1 if values < _MANY_VALUES else None, user_api="blas")  # type: ignore[no-any-return]


def in_threads(
    function: Callable[[_Task], _Result], tasks: Iterable[_Task], workers: int | None
) -> list[_Result]:
    """NumPy lets go of the interpreter for these, and each gives the same on any thread."""
    count = min(len(tasks := list(tasks)), workers or _cores(), _MOST_THREADS)
    if count <= 1:
        with one_thread():
            return list(map(function, tasks))
    pool = ThreadPoolExecutor(count)
    try:
        with one_thread():
            return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C need not wait for them all
