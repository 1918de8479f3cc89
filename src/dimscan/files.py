"""Writes that either happen whole or do not happen."""

import os
from pathlib import Path

from dimscan.errors import DimscanError

PARTIAL_SUFFIX = ".dimscan-partial"


def write_atomically(path: Path, content: bytes) -> None:
    """The file takes the name `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise DimscanError(
            f"Could not write {path}: {error.strerror}. What was already stored is intact. "
            "Free some space or correct the permissions, then run the same command again."
        ) from error
