"""Everything that is checked or mended between reading the rows and splitting them."""

from dataclasses import replace

import numpy as np

from dimscan.errors import InputError
from dimscan.intake.categories import ties_by_chance
from dimscan.intake.dataset import Dataset
from dimscan.intake.screening.fill_values import screen_fill_values
from dimscan.intake.screening.leaks import (
    UNDATED_SERIES,
    distinct_points,
    is_series,
    near_copies,
    points_of,
)
from dimscan.intake.screening.outliers import with_outliers, without_totals
from dimscan.intake.screening.relations import as_series, related_splits
from dimscan.intake.screening.values import with_copies_of_targets
from dimscan.intake.splits import split
from dimscan.numerics.arrays import FloatArray
from dimscan.read_options import FEWEST_ROWS, ReadOptions
from dimscan.wording import counted


def screened(
    dataset: Dataset, read_options: ReadOptions, standardise: bool, is_split: bool = True
) -> Dataset:
    """Mended, with its doubts, and if it `is_split` with what keeps that split sound."""
    dataset = without_totals(_with_targets_screened(dataset, read_options))
    if len(dataset.values) < FEWEST_ROWS:
        return dataset
    dataset, deviations = with_outliers(dataset, standardise, read_options.outliers == "drop")
    dataset = with_copies_of_targets(dataset)
    if not is_split:
        return dataset
    points = points_of(deviations)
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
        return dated
    return dataset.with_caveat(UNDATED_SERIES)


def _with_copies(dataset: Dataset, points: FloatArray) -> Dataset:
    rows, numbers = distinct_points(dataset, points)
    sets = near_copies(points[rows]) if len(rows) >= FEWEST_ROWS else None
    if sets is None or np.bincount(sets).max() > 0.3 * len(rows):
        return dataset
    joined = replace(dataset, copies=sets[numbers])
    return joined if _can_split(joined) else dataset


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
