"""Everything that is checked or mended between reading the rows and splitting them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dimscan.columns.categories import Categories
from dimscan.columns.scaling import extremes
from dimscan.errors import InputError
from dimscan.intake.categories import ties_by_chance
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.intake.screening.copies import distinct_points, near_copies, points_of, within_levels
from dimscan.intake.screening.fill_values import screen_fill_values
from dimscan.intake.screening.leaks import UNDATED_SERIES
from dimscan.intake.screening.outliers import with_outliers, without_totals
from dimscan.intake.screening.related import as_series, is_series, related_splits
from dimscan.intake.splits import split, time_blocks
from dimscan.io.nodata import LARGEST
from dimscan.io.source import Source
from dimscan.io.table.cells import calendar_part
from dimscan.io.table.profiles import TIMED_NAME, LevelCounts
from dimscan.messages import Message, Option, column_option, joined
from dimscan.numerics.arrays import FloatArray, IntArray, block_rows, unit_columns
from dimscan.read_options import FEWEST_ROWS, ReadOptions
from dimscan.wording import counted

_ENOUGH_ROWS, _FIRST_ROWS = 2000, 100  # to judge by, and to find a fraction in
_TELLING = re.compile("(?i)date|time|epoch|day|year|unnamed|index")  # in a name
_END_COLUMNS = 50  # in a wide table, labels lie at one end
_EVEN_STEPS = 16  # a measurement with so many would have a tie too, but for 1 time in 1,000
_COPY_CORRELATION = 0.99999  # what rounding to three digits leaves


def screened(
    dataset: Dataset, read_options: ReadOptions, standardise: bool, is_split: bool = True
) -> Dataset:
    """Mended, with its doubts, and if it `is_split` with what keeps that split sound."""
    dataset = without_totals(_with_targets_screened(dataset, read_options))
    if len(dataset.values) < FEWEST_ROWS:
        return dataset
    dataset, deviations = with_outliers(dataset, standardise, read_options.outliers == "drop")
    dataset = _with_copies_of_targets(dataset)
    if not is_split:
        return dataset
    points = within_levels(dataset, points_of(deviations))
    dataset = replace(dataset, points=points, distinct=dataset.distinct_rows())
    if ties_by_chance(dataset):
        dataset = replace(dataset, distinct=np.arange(len(points)), points=None)
    if dataset.areas is not None:
        return dataset
    # Each choice must leave a split: a rare class may all lie in one group.
    if read_options.split == "auto" and not dataset.is_related:
        dataset = next(filter(_can_split, related_splits(dataset, points)), dataset)
    if dataset.points is None or dataset.has_fill_values:
        return dataset
    if read_options.split != "rows":
        dataset = _with_copies(dataset, points)
    if dataset.is_related or not is_series(dataset, points, deviations):
        return dataset
    dated = as_series(dataset, dataset.places(), "Each row resembles those near it in the file")
    if read_options.split == "auto" and _can_split(dated):
        return _with_copies(replace(dated, copies=None), points)
    return dataset.with_caveat(UNDATED_SERIES)


def _with_copies(dataset: Dataset, points: FloatArray) -> Dataset:
    own, rows, numbers = distinct_points(dataset, points)
    sets = near_copies(own, dataset.is_related) if len(rows) >= FEWEST_ROWS else None
    joined = dataset
    if sets is not None and np.bincount(sets).max() <= 0.3 * len(rows):
        joined = replace(dataset, copies=sets[numbers])
    joined = _with_bursts_whole(joined)
    return joined if joined is dataset or _can_split(joined) else dataset


def _with_bursts_whole(dataset: Dataset) -> Dataset:
    """Copies that are close in time share the first one's, or they would chain blocks together."""
    if dataset.times is None or (sets := dataset.sets_of_copies()).max() + 1 == len(sets):
        return dataset
    distinct, steps = np.unique(dataset.times, return_inverse=True)
    first, last = (pd.Series(steps).groupby(sets).transform(end) for end in ("min", "max"))
    is_burst = last - first < len(distinct) / time_blocks(len(distinct))
    return replace(dataset, times=np.where(is_burst, first, steps))


def _with_targets_screened(dataset: Dataset, read_options: ReadOptions) -> Dataset:
    """A row whose target is a fill value has none."""
    if not dataset.task or dataset.targets is None or dataset.task.classes:
        return dataset
    targets, names = dataset.targets.copy(), dataset.task.names
    every = np.ones(len(names), bool)
    findings = screen_fill_values(targets, names, every, read_options.guesses_missing)
    dataset = findings.added_to(dataset)
    if not (lacking := np.flatnonzero(np.isnan(targets).any(axis=1))).size:
        return dataset
    kept = replace(dataset.without(lacking), untargeted_rows=dataset.untargeted_rows + len(lacking))
    return kept.with_warnings(f"Left out {counted(len(lacking), 'row')} whose target is missing.")


def _can_split(dataset: Dataset) -> bool:
    try:
        split(dataset, seed=0)
    except InputError:
        return False
    return True


def require_finite(
    source: Source, values: FloatArray, index: IntArray, names: Sequence[str], most: float = LARGEST
) -> None:
    """Of the source's rows at `index`, in the columns that have these `names`."""
    if (np.abs(extremes(values)) > most).any():
        row, column = np.argwhere(np.abs(values) > most)[0]
        place, value = source.place(int(index[row])), float(values[row, column])
        said = f'{source.label}, {place}: "{names[column]}" holds {value:.9g}'
        fix = Message("Correct it, or pass {--nodata} if it means missing.", nodata=value)
        raise InputError(f"{said}, which is no measurement. ", fix)


def end_columns(count: int) -> list[int]:
    """Those among which a column of labels is sought."""
    return [at for at in range(count) if min(at, count - 1 - at) < _END_COLUMNS]


def may_be_labels(dataset: Dataset) -> list[int]:
    """Of the `end_columns`. Fractions are measurements, unless their name says otherwise."""
    first, kinds = dataset.values[:_FIRST_ROWS], dataset.transforms
    fractions, categories = np.sum(np.floor(first) < first, axis=0), kinds.columns_of(Categories)
    ends = [] if kinds.is_relative else end_columns(len(dataset.features))
    likely = (at for at in ends if not fractions[at] or _TELLING.search(dataset.features[at]))
    return [at for at in likely if at not in categories]


def doubtful_features(dataset: Dataset, settled: Collection[str]) -> Iterator[str]:
    """Warn of features that may count or date the rows, and may as well be measurements."""
    for column in may_be_labels(dataset):
        name, values = dataset.features[column], dataset.values[:, column]
        values = values[~np.isnan(values)]
        if name in settled or len(values) < FEWEST_ROWS or not (doubt := _doubt(name, values)):
            continue
        kind, *options = doubt
        said = f'"{name}" looks like {kind}, and was used as a feature. If it is no measurement,'
        yield Message.of(said, " pass ", joined(" or ", options), ".")


def _doubt(name: str, values: FloatArray) -> tuple[str, *tuple[Option, ...]] | None:
    """What it may be, and the options that would treat it so."""
    time, exclude = column_option("time", name), Option("exclude", [name])
    named = TIMED_NAME.fullmatch(name) or name.lower() == "year"
    if named and (np.diff(values) >= 0).all() and values[-1] > values[0]:
        return "the time of each row", time
    if np.modf(values[:_ENOUGH_ROWS])[0].any() or (levels := LevelCounts.of(values)).count < 3:
        return None
    if calendar_part(name, values):
        return "part of a date", time, exclude
    even = np.ptp(levels.rows) == 0 and levels.common_steps >= max(_EVEN_STEPS, levels.count / 20)
    if levels.rising or even:
        option = exclude if levels.distinct else column_option("group", name)
        return "a number for each row or sample", option
    return None


def _with_copies_of_targets(dataset: Dataset) -> Dataset:
    """With a caveat for a feature that is a target under another name, or in other units."""
    if dataset.task is None or dataset.targets is None:
        return dataset
    rows = min(_ENOUGH_ROWS, max(10 * FEWEST_ROWS, block_rows(len(dataset.features))))
    every = slice(None, None, 1 + len(dataset.values) // rows)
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
        fix = Message("If it is a copy or was derived from it, pass {--exclude}.", exclude=[name])
        dataset = dataset.with_caveat(Caveat(text, fix))
    return dataset
