"""Writes that either happen whole or do not happen."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dimscan.errors import DimscanError

PARTIAL_SUFFIX = ".dimscan-partial"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A file to write, which takes the name `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name[:50]}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch()
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        number = error.errno or 0
        cause = os.strerror(number) if number > 0 else f"the disk may be full ({error})"
        raise DimscanError(
            f"Could not write {path}: {cause}. What was already stored is intact. "
            "Free some space or correct the permissions, then run the same command again."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    with atomically(path) as partial:
        partial.write_bytes(content)
