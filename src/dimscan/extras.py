"""The libraries that come with an extra, and what to say when one is missing."""

import importlib
from types import ModuleType

from dimscan.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """A library that comes with one of dimscan's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            purpose, f" needs the extra dimscan[{extra}]. Add it with: pip install {module}"
        ) from error
