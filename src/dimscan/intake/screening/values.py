"""Signs that numbers are not what they seem: infinities, totals, counters and copied targets."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from dimscan.errors import InputError
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.io.nodata import LARGEST
from dimscan.io.table.dates import calendar_part
from dimscan.io.table.profiles import TIMED_NAME, LevelCounts
from dimscan.numerics.arrays import FloatArray, block_rows, unit_columns
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import quoted, quoted_item

_ENOUGH_ROWS = 2000  # to judge by
_END_COLUMNS = 50  # in a wide table, labels lie at one end
_EVEN_STEPS = 16  # a measurement with so many would have a tie too, but for 1 time in 1,000
_COPY_CORRELATION = 0.99999  # what rounding to three digits leaves


def require_finite(
    values: FloatArray, names: Sequence[str], place: Callable[[int], str], most: float = LARGEST
) -> None:
    """`place` says where a row of `values` is."""
    if (unusable := np.abs(values) > most).any():
        row, column = np.argwhere(unusable)[0]
        value = f"{values[row, column]:.9g}"
        raise InputError(
            f'{place(int(row))}: "{names[column]}" holds {value}, which is no measurement. '
            f"Correct it, or pass --nodata {value} if it means missing."
        )


def end_columns(count: int) -> list[int]:
    """Those among which a column of labels is sought."""
    return [at for at in range(count) if min(at, count - 1 - at) < _END_COLUMNS]


def doubtful_features(dataset: Dataset, settled: Collection[str]) -> Iterator[str]:
    """Warn of features that may count or date the rows, and may as well be measurements."""
    categories = dataset.transforms.category_columns
    for column in end_columns(len(dataset.features)):
        name, values = dataset.features[column], dataset.values[:, column]
        values = values[~np.isnan(values)]
        if column in categories or dataset.transforms.depth:
            continue
        if name in settled or len(values) < FEWEST_ROWS or not (doubt := _doubt(name, values)):
            continue
        kind, options = doubt
        option = " or ".join(
            f"{each} {quoted_item(name) if each == '--exclude' else quoted(name)}"
            for each in options
        )
        yield (
            f'"{name}" looks like {kind}, and was used as a feature. If it is no measurement, '
            f"pass {option}."
        )


def _doubt(name: str, values: FloatArray) -> tuple[str, list[str]] | None:
    """What it may be, and the options that would treat it so."""
    named = TIMED_NAME.fullmatch(name) or name.lower() == "year"
    if named and (np.diff(values) >= 0).all() and values[-1] > values[0]:
        return "the time of each row", ["--time"]
    if (values[:_ENOUGH_ROWS] % 1).any() or (levels := LevelCounts.of(values)).count < 3:
        return None
    if calendar_part(name, values):
        return "part of a date", ["--time", "--exclude"]
    even = levels.common_steps >= max(_EVEN_STEPS, levels.count / 20)
    if levels.rising or (even and np.ptp(levels.rows) == 0):
        return "a number for each row or sample", ["--exclude" if levels.distinct else "--group"]
    return None


def with_copies_of_targets(dataset: Dataset) -> Dataset:
    """With a caveat for a feature that is a target under another name, or in other units."""
    if dataset.task is None or dataset.targets is None or len(dataset.values) < FEWEST_ROWS:
        return dataset
    every = slice(None, None, 1 + len(dataset.values) // min(_ENOUGH_ROWS, _rows_for(dataset)))
    features, targets = dataset.values[every], dataset.targets[every]
    if (numbers := dataset.class_numbers()) is None:
        likeness = np.abs(unit_columns(features).T @ unit_columns(targets))
    else:  # a number for each class, in any order, is constant within the classes
        members = numbers[every, None] == np.unique(numbers[every])
        spread = unit_columns(features).T @ (members / np.sqrt(members.sum(axis=0)))
        likeness = np.linalg.norm(spread, axis=1, keepdims=True)
    names = dataset.task.names
    for feature, target in np.argwhere(likeness > _COPY_CORRELATION)[:5]:
        name = dataset.features[feature]
        text = f'The feature "{name}" gives away the target "{names[target]}" exactly.'
        fix = f"If it is a copy or was derived from it, pass --exclude {quoted_item(name)}."
        dataset = dataset.with_caveat(Caveat(text, fix))
    return dataset


def _rows_for(dataset: Dataset) -> int:
    return max(10 * FEWEST_ROWS, block_rows(len(dataset.features)))
