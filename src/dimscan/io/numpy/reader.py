"""Arrays, dense or sparse, in memory or in .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse, load_npz

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.names import Numbered, listed
from dimscan.io.output import Output
from dimscan.io.source import Block, Source, reading
from dimscan.read_options import ReadOptions
from dimscan.util.arrays import FloatArray, IntArray

_SPARSE_FACTOR = 8  # a sparse matrix is read so many times as many rows at once
_BAD_HEADER = (ValueError, SyntaxError, TokenError, TypeError, OverflowError)


class Matrix(Source):
    """Rows × features. A sparse one is made dense a block at a time."""

    def __init__(
        self, label: str, matrix: Any, read_options: ReadOptions, names: Sequence[str] | None = None
    ) -> None:
        shape = tuple(matrix.shape)
        if len(shape) != 2 or 0 in shape:
            raise InputError(
                f"{label} has shape {shape}, not rows × features. "
                "Give each sample one row, as in array.reshape(samples, -1)."
            )
        if matrix.dtype.kind not in "biuf":
            raise InputError(
                f"{label} holds {matrix.dtype} values, not real numbers. "
                "Keep the numeric columns, and convert them with astype(float)."
            )
        limits.check_columns(shape[1], label)
        super().__init__(label, Numbered.of(shape[1]) if names is None else names, read_options)
        if hasattr(matrix, "tocsr"):
            with reading(label, "a sparse matrix", ValueError):
                matrix = _validated(matrix).tocsr()
        self.rows, self._type = shape[0], matrix.dtype
        self.annotations: dict[str, pa.Array] = {}  # of the rows
        self._slice: Callable[[slice], Any] = matrix.__getitem__

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        for index, part in self._parts(chosen, len(chosen)):
            yield Block(self._dense(part), index)

    def sparse_blocks(self, chosen: Sequence[int]) -> Iterator[tuple[IntArray, Any]]:
        for index, part in self._parts(chosen, 1):
            part = csr_array(
                part if issparse(part) else self._dense(part), dtype=np.float64, copy=True
            )
            part.sum_duplicates()
            np.nan_to_num(self.without_nodata(part.data), copy=False)
            yield index, part

    def _parts(self, chosen: Sequence[int], width: int) -> Iterator[tuple[IntArray, Any]]:
        """Rows of the chosen columns, as they are stored. They will be made `width` wide."""
        columns, every = np.array(chosen, np.intp), len(self.names)
        with reading(self.label, "a matrix", ValueError, IndexError):
            sparse, whole = issparse(self._slice(slice(1))), np.array_equal(columns, range(every))
        step = self.block_rows(max(width, every // _SPARSE_FACTOR) if sparse else every)
        for start in range(0, self.rows, step):
            index = np.arange(start, min(start + step, self.rows))
            with reading(self.label, "a matrix", ValueError, IndexError):
                part = _validated(self._slice(slice(start, start + len(index))))
            yield index, part if whole else part[:, columns]

    def _dense(self, part: Any) -> FloatArray:
        values = (part.toarray() if issparse(part) else part).astype(np.float64, order="C")
        return self.without_nodata(np.asarray(np.ma.filled(values, np.nan)))

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        return {name: column.take(index) for name, column in self.annotations.items()}

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        return [self._type] * len(columns)

    def wrap_result(self, output: Output) -> Any:
        if output.in_place and not self.files:
            output = output.numbered()
            return np.vstack([block.values for block in output.blocks], dtype=output.dtype)
        return super().wrap_result(output)


class Npy(Matrix):
    """Mapped afresh for each block, so that what has been read leaves memory."""

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        super().__init__(str(path), mapped(path), read_options)
        self._slice = lambda rows: mapped(path)[rows]


class Npz(Matrix):
    """One array of numpy.savez, or the matrix of scipy.sparse.save_npz."""

    format_options = ("layer",)

    def __init__(self, path: Path, read_options: ReadOptions) -> None:
        failures = (zipfile.BadZipFile, zlib.error, KeyError, MemoryError, NotImplementedError)
        with reading(path, "an .npz of plain numbers", *failures, *_BAD_HEADER):
            with zipfile.ZipFile(path) as archive:
                limits.check_members(path, archive.infolist(), limits.NPZ_BYTES)
                shapes = {
                    name.removesuffix(".npy"): _shape(archive, name)
                    for name in archive.namelist()
                    if name.endswith(".npy")
                }
            if {"format", "shape", "data"} <= set(shapes):
                super().__init__(str(path), load_npz(path), read_options)
                return
            matrices = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
            name = read_options.layer or (matrices[0] if len(matrices) == 1 else None)
            if not shapes:
                raise ValueError("it holds no array")
            if name not in shapes:
                raise InputError(
                    f"{path}: say which array to use, with --layer: {listed(matrices)}."
                )
            with np.load(path, allow_pickle=False) as arrays:
                super().__init__(str(path), arrays[name], read_options)
        self.unusable = {other: "another array" for other in shapes if other != name}


def in_memory(data: Any, read_options: ReadOptions) -> Matrix:
    if hasattr(data, "tocsr"):
        return Matrix("The sparse matrix", data, read_options)
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError("The array has rows of different lengths. Fill them with NaN.") from error
    names = [str(name) for name in data.columns] if hasattr(data, "columns") else None
    return Matrix("The array", array, read_options, names)


def _validated(sparse: Any) -> Any:
    """SciPy trusts a matrix's indices, and a damaged file's would take it out of bounds."""
    if hasattr(sparse, "check_format"):
        sparse.check_format(full_check=True)
    return sparse


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as file:
        early = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if early else np.lib.format.read_array_header_2_0
        return tuple(read(file)[0])


def mapped(path: Path) -> Any:
    with reading(path, "an array"):
        try:
            return np.lib.format.open_memmap(path, mode="r")  # which cannot hold Python objects
        except (EOFError, *_BAD_HEADER) as error:
            raise InputError(
                f"{path} is not a whole .npy file of plain numbers ({error}). "
                "Write it again with numpy.save(path, array.astype(float))."
            ) from error
