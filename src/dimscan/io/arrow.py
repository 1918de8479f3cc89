"""Columns as Arrow holds them: their types, and the way to text, numbers and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dimscan.errors import InputError
from dimscan.messages import Part
from dimscan.numerics.arrays import FloatArray


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def text_array(cells: Any) -> pa.Array:
    return pa.array(cells, pa.large_string())


def is_numeric_type(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def as_floats(column: pa.Array) -> FloatArray:
    return np.array(column.cast(pa.float64(), safe=False))


def decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def as_arrow(column: pd.Series | pd.Index) -> pa.Array:
    """With its own type where Arrow has one, and otherwise as text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = np.asarray(column)
    elif isinstance(column.dtype, pd.PeriodDtype):
        column = pd.PeriodIndex(column).to_timestamp()
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        gaps = np.asarray(pd.isna(column)).tolist()
        return text_array([None if gap else str(x) for x, gap in zip(column, gaps, strict=True)])
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def labels_in(column: pa.Array, option: Part, missing: Sequence[str]) -> NDArray[Any]:
    """With None for each of the words that mean `missing`."""
    column = decoded(column)
    if is_text(column.type):
        column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        blanks = pa.array(missing, column.type)
        column = pc.if_else(pc.is_in(pc.utf8_lower(column), blanks), None, column)
    elif pa.types.is_nested(column.type):
        raise InputError(option, " names a column of lists. Give it one of single values.")
    return np.asarray(column.to_numpy(zero_copy_only=False))
