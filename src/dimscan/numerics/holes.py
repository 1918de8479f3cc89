"""Missing cells: which rows have enough left to be used, and how many holes those have."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, row_slices, shares_of

_ENOUGH_SHARE, _ENOUGH_CELLS = 0.01, 3  # of the features: either will do


class HoleCounts(TypedDict):
    """Among the rows and features that are used."""

    rows: int
    cells: int
    share: float  # of all cells


def fewest_cells(features: int) -> int:
    """That a row must have. With fewer, its codes would say little but where the mean is."""
    return min(_ENOUGH_CELLS, int(np.ceil(_ENOUGH_SHARE * features)))


def too_empty(features: int) -> str:
    """What is said of the others, after "rows that"."""
    fewest = fewest_cells(features)
    return f"have fewer than {fewest} values" if fewest > 1 else "have no value"


def can_place(holes: BoolArray) -> BoolArray:
    """For each row of (rows, features)."""
    features = holes.shape[1]
    return np.asarray(features - holes.sum(axis=1) >= fewest_cells(features))


def counts_of(values: FloatArray, columns: BoolArray) -> HoleCounts | None:
    """None if these columns have no hole."""
    by_row = np.concatenate([(np.isnan(values[at]) & columns).sum(1) for at in row_slices(values)])
    if not (cells := int(by_row.sum())):
        return None
    share = cells / (len(values) * int(columns.sum()))
    return HoleCounts(rows=int(np.count_nonzero(by_row)), cells=cells, share=share)


def zeroed(values: FloatArray) -> FloatArray:
    """With 0 for each hole, in place."""
    np.copyto(values, 0, where=np.isnan(values))
    return values


def gappy_rows(values: FloatArray) -> IntArray:
    """Those that have a hole. Rows that are being traced for ONNX are taken to have none."""
    is_traced = not isinstance(values, np.ndarray)
    return np.zeros(0, np.intp) if is_traced else np.flatnonzero(np.isnan(values).any(axis=1))


def column_means(values: FloatArray) -> tuple[FloatArray, NDArray[Any]]:
    """Of the cells that have a value, and how many those are."""
    blocks = [values[rows] for rows in row_slices(values)]
    present = np.sum([np.isfinite(each).sum(axis=0) for each in blocks], axis=0)
    return shares_of(np.sum([np.nansum(each, axis=0) for each in blocks], axis=0), present), present
