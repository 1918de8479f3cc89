"""Signs that numbers are not what they seem: fill values, a row of totals, rows in a series."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dimscan.data.dataset import Dataset
from dimscan.errors import InputError
from dimscan.io.names import listed
from dimscan.read_options import FEWEST_ROWS
from dimscan.util.arrays import FloatArray, block_rows, unit_columns

# Fill values that files often use without declaring them.
FILL_VALUES = (-999.0, -9999.0, -99999.0, -32768.0, -32767.0, -999.9, -9999.9)
_HIGH_FILL_VALUES = (9999.0, 99999.0, 32767.0, 65535.0, 1e20, 9.969209968386869e36)
# Beyond this a value is a float32 fill value, or too large to square.
_LARGEST = 1e38

_SERIES_ROWS, _SERIES_COLUMNS = 2000, 100  # enough to judge by
_SERIES_CORRELATION = 0.8
_COPY_CORRELATION = 0.99999  # what rounding to three digits leaves


def require_finite(values: FloatArray, names: Sequence[str], place: Callable[[int], str]) -> None:
    """`place` says where a row of `values` is."""
    if (unusable := np.abs(values) > _LARGEST).any():
        row, column = np.argwhere(unusable)[0]
        value = f"{values[row, column]:.9g}"
        raise InputError(
            f'{place(int(row))}: "{names[column]}" holds {value}, which is no measurement. '
            f"Correct it, or pass --nodata {value} if it means missing."
        )


def fill_values(dataset: Dataset) -> Iterator[str]:
    """Warn of what look like undeclared codes for missing values."""
    values, found = dataset.values, defaultdict(list)
    for ends, marks in ((values.min(axis=0), FILL_VALUES), (values.max(axis=0), _HIGH_FILL_VALUES)):
        for column, which in np.argwhere(np.isclose(ends[:, None], marks, rtol=1e-7, atol=0)):
            mark, rest = marks[which], values[values[:, column] != ends[column], column]
            if not rest.size:
                continue
            # A negative code among amounts stands out however wide their range.
            if np.abs(rest - mark).min() > 0.5 * np.ptp(rest) or mark < 0 <= rest.min():
                count = len(values) - rest.size
                found[mark].append(
                    f'"{dataset.features[column]}" holds {mark:g} in {count:,} row(s)'
                )
    for mark, places in found.items():
        yield (
            f"{listed(places, 5)}, far from the other values. It was used as a number; if it means "
            f"missing, pass --nodata {mark:.9g}."
        )


def totals(dataset: Dataset) -> Iterator[str]:
    """Warn of a last row that sums the others."""
    values = dataset.values
    if len(values) > 3 and values[-1].any():
        summed = np.isclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3, atol=0)
        if (summed & (values[-1] != 0)).mean() > 0.5:
            yield (
                "The last row is the sum of the others. It was used as a sample; if it is a row "
                "of totals, delete it."
            )


def copies_of_targets(dataset: Dataset) -> Iterator[str]:
    """Warn of a feature that is a target under another name, or in other units."""
    if dataset.task is None or dataset.targets is None or len(dataset.values) < FEWEST_ROWS:
        return
    every = slice(None, None, 1 + len(dataset.values) // min(_SERIES_ROWS, _rows_for(dataset)))
    features, targets = dataset.values[every], dataset.targets[every]
    if (numbers := dataset.class_numbers()) is None:
        likeness = np.abs(unit_columns(features).T @ unit_columns(targets))
    else:  # a number for each class, in any order, is constant within the classes
        members = numbers[every, None] == np.unique(numbers[every])
        spread = unit_columns(features).T @ (members / np.sqrt(members.sum(axis=0)))
        likeness = np.linalg.norm(spread, axis=1, keepdims=True)
    for feature, target in np.argwhere(likeness > _COPY_CORRELATION)[:5]:
        name = dataset.features[feature]
        yield (
            f'The feature "{name}" gives away the target "{dataset.task.names[target]}" exactly. '
            f'If it is a copy or was derived from it, pass --exclude "{name}".'
        )


def _rows_for(dataset: Dataset) -> int:
    return max(10 * FEWEST_ROWS, block_rows(len(dataset.features)))


def series(dataset: Dataset) -> Iterator[str]:
    """Warn if most features follow on from row to row, which a split by rows would reward."""
    stride = max(1, len(dataset.features) // _SERIES_COLUMNS)
    values = dataset.values[:_SERIES_ROWS, ::stride]
    spread = values.var(axis=0)
    if len(values) >= 50 and spread.any():
        steps = np.mean(np.diff(values[:, spread > 0], axis=0) ** 2, axis=0)
        if np.median(1 - steps / (2 * spread[spread > 0])) > _SERIES_CORRELATION:
            yield (
                "Each row resembles the one before, so a split by random rows may flatter the "
                "result. For a time series pass --split time; for repeated measurements, --group."
            )
