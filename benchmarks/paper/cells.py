"""Measurements as the cells of a table."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.paper.sweeps import PROTOCOLS
from dimscan.settings import Protocol

Table = Sequence[Sequence[str]]  # the header comes first


def by_protocol(measure: Callable[[Protocol], Mapping[str, str]]) -> Table:
    """A line for each measurement, and a column for each protocol."""
    columns = [measure(protocol) for protocol in PROTOCOLS]
    lines = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return [["", *(f"`{protocol}`" for protocol in PROTOCOLS)], *lines]


def span(values: ArrayLike, form: str = ".2f") -> str:
    least, most = (format(end(np.asarray(values)), form) for end in (np.nanmin, np.nanmax))
    return least if least == most else f"{least} to {most}"


def typical(values: ArrayLike, form: str = ".2f") -> str:
    """The median, and the range."""
    if not np.isfinite(numbers := np.asarray(values, np.float64)).any():
        return "–"
    return f"{np.nanmedian(numbers):{form}} ({span(numbers, form)})"


def out_of(holds: ArrayLike) -> str:
    return f"{np.count_nonzero(holds)} of {np.size(holds)}"


def count(found: int | None) -> str:
    return "–" if found is None else str(found)


def small(value: float, decimals: int = 1) -> str:
    """Such as 3.4e-5."""
    return f"{value:.{decimals}e}".replace("e-0", "e-")
