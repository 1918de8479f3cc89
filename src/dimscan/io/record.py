"""The record of which model made a file of codes, beside a file that has no room for it."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from dimscan.errors import InputError
from dimscan.io.formats import RECORD
from dimscan.io.source import ORIGIN, reading


class Record(NamedTuple):
    path: Path
    origin: str
    is_current: bool  # whether the codes are as they were written


def write_record(codes: Path, origin: str) -> None:
    content = json.dumps({ORIGIN: origin, "sha256": _checksum(codes)}, indent=1)
    Path(f"{codes}{RECORD}").write_text(f"{content}\n")


def read_record(codes: Path) -> Record | None:
    if not (path := Path(f"{codes}{RECORD}")).is_file():
        return None
    with reading(path, "a record of codes"):
        try:
            content = json.loads(path.read_bytes())
            return Record(path, str(content[ORIGIN]), content["sha256"] == _checksum(codes))
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"{path} is damaged, so the model that made {codes} is unknown. Encode again."
            ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
