"""Text and tables on a terminal, and progress and warnings on its standard error."""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console, JustifyMethod
from rich.table import Table

from dimscan.messages import on_command_line, spelt
from dimscan.progress import Progress

_LOG_EVERY = 15.0  # seconds between lines, where there is no screen to redraw
_TELLING_SHARE, _TELLING_SECONDS = 0.1, 60.0  # either gives a first estimate of the time left
_NUMBER = re.compile(r"[-–+\d.,e%]*")


def plain_console(stderr: bool = False) -> Console:
    """Prints text as it is: a column named [red] or :smile: is no instruction."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Without the control characters by which a file's content could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(*lines: str, style: str | None = None) -> None:
    """On standard output."""
    for line in lines:
        plain_console().print(printable(line), style=style)


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> Table:
    """Labels on the left, and numbers on the right. On a narrow screen, only words are folded."""
    cells = [list(map(printable, line)) for line in lines]
    laid_out = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, name in enumerate(header):
        numbers = all(_NUMBER.fullmatch(cell) for line in cells for cell in line[index : index + 1])
        side: JustifyMethod = "right" if index else "left"
        laid_out.add_column(
            printable(name), justify=side, overflow="fold", no_wrap=numbers and " " not in name
        )
    for line in cells:
        laid_out.add_row(*line)
    return laid_out


class TimeLeft:
    """At the pace so far. Start-up counts in that, so the estimate begins high and falls.

    Work is reported in bursts, and a pace from a few seconds of those is often wrong by far.
    """

    def __init__(self, total: float, done: float, now: float) -> None:
        self._total, self._before, self._begun = total, done, now

    def at(self, done: float, now: float) -> float | None:
        """In seconds, once there is enough to go by."""
        elapsed, made = now - self._begun, done - self._before
        enough = made >= _TELLING_SHARE * (self._total - self._before) or elapsed > _TELLING_SECONDS
        if not (self._total and made > 0 and elapsed > 1 and enough):
            return None
        return (self._total - done) * elapsed / made


class TerminalProgress(Progress):
    """A live bar on a screen, and an occasional line in a log."""

    def __init__(self) -> None:
        self._console = plain_console(stderr=True)
        self._bar: bars.Progress | None = None

    def begin(self, label: str, total: float | None, done: float = 0.0) -> None:
        self._label = label
        self._logged = time.monotonic()
        self._clock = TimeLeft(total or 0, done, self._logged)
        if not sys.stderr.isatty():
            self.notice(f"{label}...")
            return
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            refresh_per_second=2,
            transient=True,
        )
        self._task = self._bar.add_task(label, total=total, completed=int(done), detail="starting")
        self._bar.start()

    def update(self, done: float, detail: str) -> None:
        now = time.monotonic()
        if (left := self._clock.at(done, now)) is not None:
            detail += f"; up to {_duration(left)} left"
        if self._bar:
            self._bar.update(self._task, completed=done, detail=detail)
        elif now - self._logged >= _LOG_EVERY:
            self._logged = now
            self.notice(f"{self._label}: {detail}")

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def answer_so_far(self, run: Any) -> None:
        from dimscan.cli.results import show_so_far  # which imports this module

        show_so_far(self._console, run, self.spelling)

    def notice(self, message: str) -> None:
        self._console.print(printable(spelt(message, self.spelling)))

    def warning(self, message: str) -> None:
        self._console.print(f"Warning: {printable(spelt(message, self.spelling))}", style="yellow")


class CommandProgress(TerminalProgress):
    """For the commands, whose advice is pasted into a shell."""

    spelling = staticmethod(on_command_line)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
