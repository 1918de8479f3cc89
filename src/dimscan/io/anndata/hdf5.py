"""An HDF5 file that survives a full disk.

After one failed write the HDF5 library is unsound, and can crash the process even on another file.
So it is never told: what the disk refuses is held in memory, and the failure is raised outside it.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def open_hdf5(path: Path, mode: str) -> Iterator[tuple[Any, Callable[[], None]]]:
    """The `h5py.File`, and a check to call between large writes. `path` must exist."""
    import h5py

    with _DeferredErrorFile(path, "r+") as disk:
        with h5py.File(disk, mode) as file:
            yield file, disk.check
        disk.check()


class _DeferredErrorFile(io.FileIO):
    _failure: OSError | None = None
    _held: tuple[tuple[int, bytes], ...] = ()  # by where each belongs

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, data: Any) -> int:
        start, content = self.tell(), memoryview(data).cast("B")
        try:
            done = 0
            while done < len(content) and not self._failure:
                done += super().write(content[done:])
        except OSError as error:
            self._failure = error.with_traceback(None)
        if self._failure:
            self._held += ((start, bytes(content)),)
            self.seek(start + len(content))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer).cast("B")
        read = super().readinto(target) or 0
        target[read:] = bytes(len(target) - read)
        for at, content in self._held:
            first, last = max(at, start), min(at + len(content), start + len(target))
            if first < last:
                target[first - start : last - start] = content[first - at : last - at]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error.with_traceback(None)
            return size or 0
