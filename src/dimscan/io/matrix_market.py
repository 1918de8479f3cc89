"""Matrix Market files, as SciPy reads them once they are safe for it."""

import gzip
import re
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from scipy.io import mminfo, mmread

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.source import reading

_EXPONENTS = bytes.maketrans(b"dD", b"ee")
# Every digit becomes 0 and every sign -. What else may be in a line of numbers becomes a space.
_OTHERS = b" \t\r\neEdDnNaAiIfFtTyY"
_CLASSES = bytes(
    ord("0" if x in b"0123456789." else "-" if x in b"+-" else " " if x in _OTHERS else "?")
    for x in range(256)
)


def read_matrix(path: Path) -> Any:
    with reading(path, "Matrix Market", ValueError, OverflowError, RuntimeError, zlib.error):
        rows, columns, entries, *_ = _read_by(mminfo, path)
        size, fix = max(rows, columns, entries), "Save it as an .h5ad, which is read in pieces"
        limits.check_count(size, limits.MATRIX_ENTRIES, "entries, rows or columns", str(path), fix)
        return _read_by(mmread, path)


def _read_by(reader: Callable[[Any], Any], path: Path) -> Any:
    with closing(_pieces(path)) as pieces:
        return reader(SimpleNamespace(read=lambda _: next(pieces, b"")))


def _pieces(path: Path) -> Generator[bytes]:
    """SciPy reads a number as far as it can and drops the rest, as of 1.5D+01, or of 1.5 among
    integers. It crashes if the last line has no end."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        yield re.sub(rb"(?i)\binteger\b", b"real", file.readline(limits.MIB))
        while (line := file.readline(limits.LINE_CHARACTERS)).lstrip().startswith(b"%"):
            limits.check_unpacked(path, file.tell(), limits.STREAMED_BYTES)
        yield line or b"\n"
        while lines := file.read(limits.MIB) + file.readline(limits.MIB):
            limits.check_unpacked(path, file.tell(), limits.STREAMED_BYTES)
            classes = lines.translate(_CLASSES)
            if (at := max(classes.find(b"?"), classes.find(b"0-"))) >= 0:
                line = lines[lines.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
                raise InputError(
                    f'{path} has the line "{line[:60].decode(errors="replace").strip()}", which is '
                    "not of plain numbers. Write them like -1.5e+01, with spaces between."
                )
            yield lines.translate(_EXPONENTS)
        yield b"\n"
