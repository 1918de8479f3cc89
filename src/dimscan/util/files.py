"""Writes that either happen whole or do not happen."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from dimscan.errors import DimscanError

PARTIAL_SUFFIX = ".dimscan-partial"


@contextmanager
def atomically(path: Path, sidecars: Sequence[str] = ()) -> Iterator[Path]:
    """A file to write, which takes the name `path` only once all of it is on the disk.

    Any file with one of the endings `sidecars` moves with it, and an older one goes.
    """
    plain = quote(path.name, errors="replace")[:150]  # some libraries need a name in ASCII
    partial = path.with_name(f".{plain}.{os.getpid()}{PARTIAL_SUFFIX}")
    beside = {Path(f"{partial}{ending}"): Path(f"{path}{ending}") for ending in sidecars}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch()
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
            for new, old in beside.items():
                if new.exists():
                    new.replace(old)
                else:
                    old.unlink(missing_ok=True)
        finally:
            for each in (partial, *beside):
                each.unlink(missing_ok=True)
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
