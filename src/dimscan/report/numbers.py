"""Numbers as a table or a page shows them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dimscan.numerics.arrays import FloatArray

DASH = "-"


def number(value: float | None, form: str = "d") -> str:
    return DASH if value is None or math.isnan(value) else format(value, form)


def accuracy(value: float) -> str:
    """NaN is a class with no test row."""
    return number(value, ".1%")


def miss(row: Any) -> str:
    """From a line of a table of features: its RMS error, or its accuracy if it has none."""
    if "rms_error" not in row:
        return accuracy(row["accuracy"])
    if math.isnan(row["rms_error"]):
        return f"{accuracy(row['accuracy'])} right" if row.get("accuracy", math.nan) >= 0 else DASH
    return f"{row['rms_error']:.3g} {row['unit']}".strip()


def miss_title(table: Any) -> str:
    if "accuracy" not in table:
        return "RMS error"
    return "RMS error or accuracy" if "rms_error" in table else "Accuracy"


def cell(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.5g}"


def spread(found: Sequence[int | None] | None) -> str:
    """From the least of these counts to the most; "4+" if some never got there."""
    if not found or not (reached := [count for count in found if count is not None]):
        return DASH
    least, most = min(reached), max(reached)
    if None in found:
        return f"{least}+"
    return f"{least}–{most}" if least < most else str(least)


def rounded(values: Any, digits: int = 4) -> list[Any]:
    """For JSON: short, and None where there is no number."""
    numbers = np.asarray(values, np.float64).tolist()
    return [float(f"{each:.{digits}g}") if math.isfinite(each) else None for each in numbers]


def for_plot(values: FloatArray) -> list[float | None]:
    """Rounded to within half a per cent of their spread, however far they lie from 0."""
    if not 1e-15 < (deviation := np.std(values)) < 1e15:
        return rounded(values, 7)
    return list(np.round(values.astype(np.float64), 2 - math.floor(math.log10(deviation))).tolist())


def for_json(value: Any, numbers: Callable[[FloatArray], list[Any]] = rounded) -> Any:
    """Named tuples as objects, and arrays of floats as those `numbers`."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind == "i" else numbers(value)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: for_json(each, numbers) for key, each in value.items()}
    return [for_json(each, numbers) for each in value] if isinstance(value, list | tuple) else value
