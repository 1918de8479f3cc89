"""X and what comes with it, as a `Dataset`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.categories import named_categories
from dimscan.intake.dataset import Dataset
from dimscan.intake.gather import gather
from dimscan.intake.given import choose_given
from dimscan.intake.labels import named_labels
from dimscan.intake.read import as_counts, measurements
from dimscan.intake.roles import Roles
from dimscan.intake.screening import screen
from dimscan.intake.screening.related import telling
from dimscan.io.arrow import as_arrow, is_numeric_type
from dimscan.io.features import feature_blocks
from dimscan.io.levels import LevelReader, level_cells
from dimscan.io.numpy import Matrix
from dimscan.io.source import DATE, EMPTY, TEXT, Source
from dimscan.io.table.frames import InMemoryTable
from dimscan.messages import Option, in_python
from dimscan.models.given import Given
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.read_options import ReadOptions, several
from dimscan.run.given import fixed_values, given_screened, read_for
from dimscan.wording import listed

_ARGUMENTS = {"weight": "sample_weight", "group": "groups", "time": "times"}


def in_estimators(option: Option) -> str:
    """They have arguments of their own for some options, and none for others."""
    name, value, _ = option
    columns = listed([f'"{each}"' for each in several(value)]) if value else "such columns"
    others = {
        "exclude": f"X without {columns}",
        "log": f"X with the logarithm of {columns}",
        "columns": "columns of X",
        "max_rows": f"{in_python(option)} to dimscan.fit",
        "layer": "X",
        "rank": "n_components" + ("" if value is None else f"={value!r}"),
        "onnx": "export",
        "target": "y",
        "novelty": "novelty(X)",
        "folds": "Cross-validation",
    }
    return f"{_ARGUMENTS[name]}=" if name in _ARGUMENTS else others.get(name) or in_python(option)


class InEstimator(Progress):
    spelling = staticmethod(in_estimators)


@contextmanager
def working_on(X: Any = None) -> Iterator[None]:
    """With the threads that suit X, and with advice that names the estimators' arguments."""
    try:
        with one_thread(math.prod(getattr(X, "shape", ()))):
            yield
    except InputError as error:
        error.spelling = in_estimators
        raise


class MixedTable(InMemoryTable):
    """It has what the estimators use of a `Matrix`."""

    def __init__(self, X: Any, names: Sequence[str], read_options: ReadOptions) -> None:
        frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X).infer_objects()
        columns = [as_arrow(column) for _, column in frame.items()]
        super().__init__("X", names, columns, read_options)
        self.rows, self.has_holes = len(frame), any(each.null_count for each in columns)

    def left_out(self, candidates: Sequence[int], asked: Any) -> dict[str, str]:
        """Every column of numbers in X is a feature."""
        others = [at for at in candidates if not is_numeric_type(self._columns[at].type)]
        return super().left_out(others, asked)


def unmasked(values: Any) -> Any:
    """With NaN for each masked cell. scikit-learn would drop the mask, and use what is under it."""
    if not np.ma.is_masked(values):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def dataset_of(
    source: Matrix | MixedTable, chosen: list[int], index: Any, seed: int, roles: Sequence[Any]
) -> Dataset:
    """`index` is X's own, if it has one. `roles` are the weight, group and time of each row."""
    given = {role: each for role, each in zip(_ARGUMENTS, roles, strict=True) if each is not None}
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
    return _with_guides(dataset, source, index)


def _checked(role: str, cells: ArrayLike | None, source: Matrix | MixedTable) -> pa.Array:
    name, rows = _ARGUMENTS[role], source.rows
    if role != "weight":
        if np.asarray(cells).shape != (rows,) or (column := as_arrow(pd.Series(cells))).null_count:
            raise InputError(
                f"{name} must be {rows:,} values, one for each row, with none missing."
            )
        return column
    return pa.array(checked_weights(cells, rows))


def checked_weights(cells: ArrayLike | None, rows: int) -> FloatArray:
    name = _ARGUMENTS["weight"]
    weights = check_array(unmasked(cells), dtype=np.float64, ensure_2d=False, input_name=name)
    if weights.shape != (rows,) or (weights < 0).any() or not weights.any():
        raise InputError(
            f"{name} must be {rows:,} numbers, one for each row, with no weight below zero and at "
            "least one above."
        )
    return np.asarray(weights)


def _with_guides(dataset: Dataset, source: Matrix | MixedTable, index: Any) -> Dataset:
    """Columns that a table would leave out stay features here, but still guide the split."""
    columns = {dataset.features[at]: dataset.values[:, at] for at in screen.may_be_labels(dataset)}
    cells = [pa.array(np.ascontiguousarray(each)) for each in columns.values()]
    table = InMemoryTable("X", list(columns), cells, source.read_options)
    found = {n: kind for n, kind in table.label_kinds(range(len(cells))).items() if kind != EMPTY}
    warnings = list(screen.doubtful_features(dataset, found))
    if found:
        shown = listed([f'"{name}" ({kind})' for name, kind in found.items()])
        warnings.append(f"These look like no measurements, and were used as features: {shown}.")
    kinds = telling(found)
    labels = {name: columns[name] for name in kinds}
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        kinds = {"index": DATE} | kinds
        labels = {"index": index.to_numpy()[dataset.places()]} | labels
    labels, kinds = {**dataset.labels, **labels}, {**dataset.label_kinds, **kinds}
    return replace(dataset, labels=labels, label_kinds=kinds).with_warnings(*warnings)


def features_of(source: Source) -> tuple[list[int], dict[str, str]]:
    """Their positions, and why each other column is none. The source learns how to read them."""
    if isinstance(source, MixedTable):
        chosen, dropped = measurements(source)
    else:
        dropped = choose_given(source)
        chosen = [at for at, name in enumerate(source.names) if name not in dropped]
        if not chosen:
            raise InputError("Every column of X is given, so none is left. Add the features.")
        for name in named_categories(source, dropped):
            source.level_readers[source.names.index(name)] = LevelReader()
    chosen, uninformative = as_counts(source, chosen)
    return chosen, dropped | uninformative


def with_labels(
    values: FloatArray, names: Sequence[str], transforms: Transforms, like: Any
) -> pd.DataFrame:
    """Each category's positions become its levels. If `like` is a frame, its index is kept."""
    frame = pd.DataFrame(values, columns=list(names))
    for column, levels, *_ in transforms.categories:
        positions = pa.array(values[:, column].copy(), from_pandas=True).cast(pa.int64())
        frame.isetitem(column, level_cells(levels, positions).to_pandas())
    return frame.set_axis(like.index) if isinstance(like, pd.DataFrame) else frame


def given_beside(
    Z: Any, asked: Any, given: Given, rank: int, columns: Sequence[str]
) -> tuple[Any, FloatArray]:
    """The variables alone, and the given values: those `asked`, or else those beside them in Z.

    `columns` are the names of X's, for an array that is as wide.
    """

    def frame_of(table: Any, *layouts: Sequence[str]) -> pd.DataFrame:
        frame = pd.DataFrame(table.to_pandas() if hasattr(table, "to_pandas") else table)
        if any(isinstance(name, str) for name in frame.columns):
            return frame.reset_index(drop=True)
        names = next((each for each in layouts if len(each) == frame.shape[1]), frame.columns)
        return frame.set_axis(names, axis=1).reset_index(drop=True)

    found = frame_of(Z, [*map(str, range(rank)), *given.names])
    if not hasattr(Z, "columns") and found.shape[1] == rank + len(given.names):
        Z = found.iloc[:, :rank].to_numpy()
    if isinstance(asked, Mapping):
        asked = {columns[key] if isinstance(key, int) else key: x for key, x in asked.items()}
    fixed = fixed_values(asked, given) if isinstance(asked, Mapping | str) else {}
    if asked is not None and not isinstance(asked, Mapping | str):
        if len(own := frame_of(asked, given.names, columns)) != len(found):
            raise InputError(f"given has {len(own):,} rows. Give one for each of {len(found):,}.")
        found = own.join(found[found.columns.difference(own.columns, sort=False)])
    source = MixedTable(found, list(map(str, found.columns)), ReadOptions())
    blocks = feature_blocks(source, read_for(source, [], None, given, fixed))
    checked = given_screened(blocks, given, 0, Progress().warning)
    return Z, np.vstack([block.values for block in checked])


def as_positions(X: Any, transforms: Transforms) -> pd.DataFrame:
    """The reverse. A level that the model does not know becomes NaN."""
    frame = pd.DataFrame(X).infer_objects()
    for column, levels, *_ in transforms.categories:
        if column < frame.shape[1]:
            reader = LevelReader(levels.labels)
            found = reader.positions(as_arrow(frame.iloc[:, column]))
            frame.isetitem(column, reader.as_known(found))
    return frame.astype(np.float64)
