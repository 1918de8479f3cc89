"""The kinds of NumPy array that pass between stages, and how to work through a large one."""

import ctypes
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dimscan.messages import Message, storable

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]

_BLOCK_VALUES = 1 << 22  # 32 MiB in float64
_BLOCK_ROWS = 1 << 14  # narrow rows go faster in blocks that stay in the cache
_CACHED_VALUES, _CACHED_ROWS = 1 << 17, 96


def block_rows(columns: int) -> int:
    """So few rows that copies of them cost little memory."""
    return max(1, min(_BLOCK_ROWS, _BLOCK_VALUES // max(1, columns)))


def slices(rows: int, size: int) -> Iterator[slice]:
    """So many rows, in blocks of this size. There is always one."""
    return (slice(start, start + size) for start in range(0, max(1, rows), size))


def row_slices(matrix: NDArray[Any]) -> Iterator[slice]:
    return slices(len(matrix), block_rows(matrix.shape[1]))


def cached_slices(matrix: NDArray[Any]) -> Iterator[slice]:
    """In smaller blocks, for work that passes over each value many times."""
    return slices(len(matrix), max(_CACHED_ROWS, _CACHED_VALUES // matrix.shape[1]))


def is_complex(values: FloatArray) -> bool:
    """Such values carry the derivatives of `Codec.jacobian` through a decoder."""
    return np.dtype(values.dtype).kind == "c"


def in_precision(values: FloatArray, dtype: DTypeLike) -> FloatArray:
    return values if is_complex(values) else values.astype(dtype, copy=False)


def with_ones(values: FloatArray, dtype: DTypeLike | None = None) -> FloatArray:
    """As a last column, for an intercept."""
    return np.hstack([values, np.ones((len(values), 1), values.dtype)], dtype=dtype)


def eigenvectors(symmetric: FloatArray) -> FloatArray:
    """As columns, from that of the largest eigenvalue down."""
    return np.linalg.eigh(symmetric)[1][:, ::-1]


def nearest_rotation(matrix: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def shares_of(parts: FloatArray, whole: FloatArray) -> FloatArray:
    """`parts` over `whole`, and 0 where there is nothing to share."""
    zeros = np.zeros(parts.shape, np.result_type(parts, whole))
    return np.asarray(np.divide(parts, whole, out=zeros, where=whole > 0))


def unit_columns(values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Centred and of length 1, or 0 if constant: their products are correlations."""
    centred = values - np.average(values, axis=0, weights=weights)
    centred = centred if weights is None else np.sqrt(weights)[:, None] * centred
    return shares_of(centred, np.linalg.norm(centred, axis=0))


def squares(differences: FloatArray) -> FloatArray:
    """Each row's squared length."""
    lengths: FloatArray = np.einsum("ij,ij->i", differences, differences)
    return lengths


def release() -> None:
    """glibc keeps small freed pieces: some 200 MiB after reading a file or compiling a model."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def plain(value: Any) -> Any:
    """As strict JSON would hold it: lists, Python numbers, None for NaN, and a message's text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Message):
        return str(storable(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
