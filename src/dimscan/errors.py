"""The errors that dimscan raises on purpose."""

import importlib
from types import ModuleType
from typing import Any, Self

from dimscan.messages import Message, Part, Spelling, in_python, spelt


class DimscanError(Exception):
    """A failure with a message written for the user. The command line exits with 1.

    It is made from the parts of that message.
    """

    spelling: Spelling = staticmethod(in_python)

    def __init__(self, *parts: Part) -> None:
        self.message = Message.of(*parts)
        super().__init__(str(self))

    @classmethod
    def of(cls, template: str, /, **values: Any) -> Self:
        """With a `Message`, which names options."""
        return cls(Message(template, **values))

    def __str__(self) -> str:
        return spelt(self.message, self.spelling)


class InputError(DimscanError, ValueError):
    """Input or an option that cannot be used. The message gives the cause and the fix; exit 2."""


def require(module: str, extra: str, purpose: str, package: str = "") -> ModuleType:
    """A library that comes with one of dimscan's extras, in a `package` of its name by default."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        fix = f"Add it with: pip install {package or module}"
        raise InputError(purpose, f" needs the extra dimscan[{extra}]. {fix}") from error
