"""How a long job speaks of itself, without knowing who listens."""

import inspect
import logging
import warnings
from typing import Any

from dimscan.messages import Spelling, in_python, spelt


class Progress:
    """Logs notices and issues Python warnings. Override its methods to show more."""

    spelling: Spelling = staticmethod(in_python)  # of the options that a message names

    def begin(self, label: str, total: float | None, done: float = 0.0) -> None:
        """A job of `total` units starts, `done` of them already made by an earlier attempt."""

    def update(self, done: float, detail: str) -> None:
        """`done` units are now made."""

    def end(self) -> None:
        """The job has stopped, finished or not."""

    def answer_so_far(self, run: Any) -> None:
        """The folder now holds this usable `Run`: before any network, or after Ctrl-C."""

    def notice(self, message: str) -> None:
        """Something that the user may like to know."""
        logging.getLogger("dimscan").info(spelt(message, self.spelling))

    def warning(self, message: str) -> None:
        """Something that bears on the result."""
        level, frame = 1, inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith("dimscan."):
            level, frame = level + 1, frame.f_back
        # At the line that called dimscan.
        warnings.warn(spelt(message, self.spelling), stacklevel=level)
