"""Which encoding turns a user's bytes into text."""

import codecs
from collections.abc import Callable, Iterable
from typing import Any

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from dimscan.errors import InputError
from dimscan.io.limits import LINE_CHARACTERS, MIB

BLOCK_BYTES = 1 << 14  # a multiple of 4, so that blocks can be skipped in UTF-16 and UTF-32
_SAMPLE_BYTES = 8 * MIB
# A table has too few words to tell one code page from another, so only Western Excel's is offered.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def encoding_of(content: bytes) -> str | None:
    """Python's name for it, or None if these bytes are damaged or in some other encoding."""
    # With no chunk to rate as prose, the library goes by the mark and by what decodes. Its
    # rating takes a header such as "°,µ" for noise, and can then prefer "Â°,Âµ".
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or (content.startswith(BYTE_ORDER_MARKS) and not match.bom):
        return None
    return codecs.lookup(match.encoding).name


def telling_part(blocks: Iterable[bytes]) -> bytes:
    """The part of a file that can show its encoding: the first block, and those not in ASCII."""
    sample = bytearray()
    for block in blocks:
        if sample and block.isascii():
            continue
        sample += block
        # To stop just after an ASCII character is to cut no other in two.
        if len(sample) > (_SAMPLE_BYTES if block[-2:].isascii() else 4 * LINE_CHARACTERS):
            break
    return bytes(sample)


def as_text(labels: NDArray[Any], name: str, warn: Callable[[str], None]) -> NDArray[Any]:
    """An array of byte strings as one of text. `name` says whose they are."""
    encoding = encoding_of(b"\n".join(labels.ravel().tolist()))
    if encoding not in ("utf-8", "cp1252"):
        raise InputError(f"{name} holds bytes that are not text. Save them as UTF-8.")
    if encoding == "cp1252":
        warn(f"{name} is not UTF-8, and was read as Windows-1252.")
    return np.char.decode(labels, encoding)
