"""Everything that is checked or mended between reading the rows and splitting them."""

from dataclasses import replace

import numpy as np

from dimscan.data.categories import ties_by_chance
from dimscan.data.dataset import Caveat, Dataset
from dimscan.data.screening import neighbours
from dimscan.data.screening.fill_values import fill_values
from dimscan.data.screening.outliers import with_outliers
from dimscan.data.screening.relations import related_splits
from dimscan.data.screening.spread import Deviations
from dimscan.data.splits import split
from dimscan.errors import InputError
from dimscan.read_options import FEWEST_ROWS, ReadOptions
from dimscan.util.arrays import FloatArray
from dimscan.util.wording import word_list


def screened(
    dataset: Dataset, read_options: ReadOptions, standardise: bool, held_out: bool = False
) -> Dataset:
    """With its warnings, and unless all its rows are `held_out`, with what keeps a split sound."""
    if categories := dataset.transforms.category_columns:
        names = tuple(np.delete(np.array(dataset.features, object), categories))
        dataset = _with_fill_values(dataset, np.delete(dataset.values, categories, 1), names)
    elif not dataset.transforms.depth:
        dataset = _with_fill_values(dataset, dataset.values, dataset.features)
    if dataset.task and dataset.targets is not None and not dataset.task.classes:
        dataset = _with_fill_values(dataset, dataset.targets, dataset.task.names)
    if len(dataset.values) < FEWEST_ROWS:
        return dataset
    deviations = Deviations.of(dataset.values, dataset.transforms, standardise)
    dataset = with_outliers(dataset, deviations, read_options.outliers == "drop")
    if held_out:
        return dataset
    if dataset.outlier_rows:
        deviations = Deviations.of(dataset.values, dataset.transforms, standardise)
    points = neighbours.points_of(deviations)
    dataset = replace(dataset, points=points, distinct=dataset.distinct_rows())
    if ties_by_chance(dataset):
        dataset = replace(dataset, distinct=np.arange(len(points)), points=None)
    if dataset.areas is not None or read_options.split == "rows":
        return dataset
    # Each choice must leave a split: a rare class may all lie in one group.
    if read_options.split == "auto" and not dataset.is_related:
        dataset = next(filter(_can_split, related_splits(dataset, points)), dataset)
    if dataset.points is None:
        return dataset
    rows, numbers = neighbours.distinct_points(dataset, points)
    if dataset.fill_values or len(rows) < FEWEST_ROWS:
        return dataset
    sets = neighbours.near_copies(points[rows])
    if sets is None or np.bincount(sets).max() > 0.3 * len(rows):
        return dataset
    joined = replace(dataset, copies=sets[numbers])
    return joined if _can_split(joined) else dataset


def _with_fill_values(dataset: Dataset, values: FloatArray, names: tuple[str, ...]) -> Dataset:
    if not (names and (found := dict(fill_values(values, names)))):
        return dataset
    codes = [f"{value:.9g}" for value in found]
    text = f"The count treats {word_list(codes, 'and')} as measured, which may mean missing."
    dataset = replace(dataset, fill_values=(*dataset.fill_values, *found))
    return dataset.with_caveat(
        Caveat(text, f"If so, pass --nodata={','.join(codes)}."), *found.values()
    )


def _can_split(dataset: Dataset) -> bool:
    try:
        split(dataset, seed=0)
    except InputError:
        return False
    return True
