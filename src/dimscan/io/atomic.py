"""Writes that either happen whole or do not happen."""

import os
import re
import socket
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from dimscan.errors import DimscanError

PARTIAL_SUFFIX = ".dimscan-partial"
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(
    rf"\.(?P<name>.*)\.(?:(?P<host>[0-9a-f]{{8}})-)?(?P<process>\d{{1,9}}){re.escape(PARTIAL_SUFFIX)}"
)


@contextmanager
def atomically(path: Path, sidecars: Sequence[str] = ()) -> Iterator[Path]:
    """A file to write, which takes the name `path` only once all of it is on the disk.

    Any file with one of the endings `sidecars` moves with it, and an older one goes.
    """
    plain = quote(path.name, errors="replace")[:150]  # some libraries need a name in ASCII
    partial = path.with_name(f".{plain}.{_HOST}-{os.getpid()}{PARTIAL_SUFFIX}")
    beside = {Path(f"{partial}{ending}"): Path(f"{path}{ending}") for ending in sidecars}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path.parent, plain)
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


def _remove_abandoned(folder: Path, name: str) -> None:
    """The partial files of writers that were killed.

    Where their process cannot be asked after, those go that were to have this same `name`.
    """
    for path in folder.glob(f".*{PARTIAL_SUFFIX}*"):
        if not (found := _PARTIAL.match(path.name)):
            continue
        is_here = found["host"] in (_HOST, None) and sys.platform != "win32"
        if _has_ended(int(found["process"])) if is_here else found["name"] == name:
            with suppress(OSError):  # it may be another user's
                path.unlink()


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)  # which sends nothing
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def write_atomically(path: Path, content: bytes) -> None:
    with atomically(path) as partial:
        partial.write_bytes(content)
