"""X with categories or counts: which of its columns are features, and their levels in a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.columns.transforms import Transforms
from dimscan.intake.categories import named_categories
from dimscan.intake.read import as_counts, measurements
from dimscan.io.arrow import as_arrow, is_numeric_type
from dimscan.io.levels import LevelReader
from dimscan.io.source import Source
from dimscan.io.table.frames import InMemoryTable
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions


class MixedTable(InMemoryTable):
    """It has what the estimators use of a `Matrix`."""

    def __init__(self, X: Any, names: Sequence[str], read_options: ReadOptions) -> None:
        frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X).infer_objects()
        columns = [as_arrow(column) for _, column in frame.items()]
        super().__init__("X", names, columns, read_options)
        self.rows, self.has_holes = len(frame), any(each.null_count for each in columns)
        self.annotations: dict[str, pa.Array] = {}

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        return {name: column.take(index) for name, column in self.annotations.items()}

    def left_out(self, candidates: Sequence[int], asked: Any) -> dict[str, str]:
        """Every column of numbers in X is a feature."""
        others = [at for at in candidates if not is_numeric_type(self._columns[at].type)]
        return super().left_out(others, asked)


def features_of(source: Source) -> tuple[list[int], dict[str, str]]:
    """Their positions, and why each other column is none. The source learns how to read them."""
    if isinstance(source, MixedTable):
        return measurements(source)
    source.level_readers = {
        source.names.index(n): LevelReader() for n in named_categories(source, {})
    }
    return as_counts(source, list(range(len(source.names))))


def with_labels(
    values: FloatArray, names: Sequence[str], transforms: Transforms, like: Any
) -> pd.DataFrame:
    """Each category's positions become its levels. If `like` is a frame, its index is kept."""
    frame = pd.DataFrame(values, columns=list(names))
    for column, levels, *_ in transforms.categories:
        positions = pa.array(values[:, column].copy(), from_pandas=True).cast(pa.int64())
        frame.isetitem(column, levels.cells(positions).to_pandas())
    return frame.set_axis(like.index) if isinstance(like, pd.DataFrame) else frame


def as_positions(X: Any, transforms: Transforms) -> pd.DataFrame:
    """The reverse. A level that the model does not know becomes NaN."""
    frame = pd.DataFrame(X).infer_objects()
    for column, levels, *_ in transforms.categories:
        if column < frame.shape[1]:
            reader = LevelReader(levels.labels)
            found = reader.positions(as_arrow(frame.iloc[:, column]))
            frame.isetitem(column, reader.as_known(found))
    return frame.astype(np.float64)
