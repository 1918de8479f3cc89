"""Giving freed memory back to the system."""

import ctypes
import sys


def release() -> None:
    """glibc keeps small freed pieces: some 200 MiB after reading a file or compiling a model."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
