"""X and what comes with it, as a `Dataset`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from dimscan.errors import InputError
from dimscan.estimator.table import MixedTable
from dimscan.intake.dataset import Dataset
from dimscan.intake.gather import gather
from dimscan.intake.labels import named_labels
from dimscan.intake.roles import Roles
from dimscan.intake.screening import values
from dimscan.intake.screening.relations import telling
from dimscan.io.arrow import as_arrow
from dimscan.io.numpy.reader import Matrix
from dimscan.io.source import DATE, EMPTY, TEXT
from dimscan.io.table.frames import InMemoryTable
from dimscan.progress import Progress
from dimscan.wording import listed

_ARGUMENTS = {"weight": "sample_weight", "group": "groups", "time": "times"}
_QUOTED = r"""(?:"[^"]*"|'[^']*')+"""
# The command line's advice, and the same in Python.
_ADVICE = (
    (r"--(outliers|split|missing|tolerance|categories|dispersion) (\w+)", r'\1="\2"'),
    (r"--max-features (\d+)", r"max_features=\1"),
    ("--counts", "counts=True"),
    (rf"--(group|time)( {_QUOTED})?", r"\1s="),
    (rf"(pass )?--exclude ({_QUOTED})", r"take \2 out of X"),
    (r"--nodata[ =]((?:-?\d[\d.e+-]*,)+)none", r'nodata=[\1"none"]'),
    (r"--nodata[ =]none", 'nodata="none"'),
    (rf"--nodata ({_QUOTED})", r"nodata=\1"),
    (r"--nodata[ =](\S*\w)", r"nodata=[\1]"),
    (rf"Try --log ({_QUOTED}|\S*\w)", "Try their logarithm"),
    ("--novelty", "novelty(X)"),
    ("--folds 5", "Cross-validation"),
)


class InPython(Progress):
    """Its advice names arguments, where the command line's names options."""

    def warning(self, message: str) -> None:
        super().warning(_in_python(message))


@contextmanager
def advice_in_python() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_in_python(str(error))) from None


def _in_python(message: str) -> str:
    for pattern, replacement in _ADVICE:
        message = re.sub(pattern, replacement, message)
    return message


def unmasked(values: Any) -> Any:
    """With NaN for each masked cell. scikit-learn would drop the mask, and use what is under it."""
    if not np.ma.is_masked(values):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def dataset_of(
    source: Matrix | MixedTable, chosen: list[int], index: Any, seed: int, **given: ArrayLike | None
) -> Dataset:
    """`index` is X's own, if it has one. `given` has the weight, group and time of each row."""
    given = {role: each for role, each in given.items() if each is not None}
    splits = [f"{_ARGUMENTS[role]}=" for role in ("group", "time") if role in given]
    if (split := source.read_options.split) != "auto" and (split, splits) != ("time", ["times="]):
        splits.append(f'split="{split}"')
    if len(splits) > 1:
        raise InputError(f"{splits[0]} and {splits[1]} each decide the split. Give one of them.")
    if "time" in given:
        source.read_options = replace(source.read_options, time="times")
    # In brackets, so that none is a feature's name.
    columns = {role: f"<{_ARGUMENTS[role]}>" for role in given}
    source.annotations = {columns[role]: _checked(role, given[role], source) for role in given}
    labels = dict.fromkeys(named_labels(source), TEXT)
    dataset = gather(source, chosen, Roles(source, columns), seed, Progress(), labels=labels)
    return _with_labels(dataset, source, index)


def _checked(role: str, cells: ArrayLike | None, source: Matrix | MixedTable) -> pa.Array:
    name, rows = _ARGUMENTS[role], source.rows
    if role != "weight":
        if np.asarray(cells).shape != (rows,) or (column := as_arrow(pd.Series(cells))).null_count:
            raise InputError(
                f"{name} must be {rows:,} values, one for each row, with none missing."
            )
        return column
    weights = check_array(unmasked(cells), dtype=np.float64, ensure_2d=False, input_name=name)
    if weights.shape != (rows,) or (weights < 0).any() or not weights.any():
        raise InputError(
            f"{name} must be {rows:,} numbers, one for each row, with no weight below zero and at "
            "least one above."
        )
    return pa.array(weights)


def _with_labels(dataset: Dataset, source: Matrix | MixedTable, index: Any) -> Dataset:
    """Columns that a table would leave out stay features here, but still guide the split."""
    columns = {
        dataset.features[at]: dataset.values[:, at]
        for at in values.end_columns(len(dataset.features))
        if not (dataset.transforms.depth or at in dataset.transforms.category_columns)
    }
    cells = [pa.array(np.ascontiguousarray(each)) for each in columns.values()]
    table = InMemoryTable("X", list(columns), cells, source.read_options)
    found = {n: kind for n, kind in table.label_kinds(range(len(cells))).items() if kind != EMPTY}
    warnings = list(values.doubtful_features(dataset, found))
    if found:
        shown = listed([f'"{name}" ({kind})' for name, kind in found.items()])
        warnings.append(f"These look like no measurements, and were used as features: {shown}.")
    kinds = telling(found)
    labels = {name: columns[name] for name in kinds}
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        kinds, labels = (
            {"index": DATE} | kinds,
            {"index": index.to_numpy()[dataset.places()]} | labels,
        )
    labels, kinds = {**dataset.labels, **labels}, {**dataset.label_kinds, **kinds}
    return replace(dataset, labels=labels, label_kinds=kinds).with_warnings(*warnings)
