"""An array of any shape, dense or sparse, as a source that is read a block at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.output import Output
from dimscan.io.source import Block, Source, reading
from dimscan.messages import Option
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions
from dimscan.wording import choices, listed

DAMAGE = (ValueError, IndexError, RuntimeError)  # the last is a Zarr codec's
_SPARSE_FACTOR = 8  # a sparse matrix is read so many times as many rows at once


class Transposed:
    """An array on the disk, with its dimensions in reverse."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape[::-1], array.dtype

    def __getitem__(self, where: slice | tuple[slice, ...]) -> Any:
        cuts = where if isinstance(where, tuple) else (where,)
        whole = [slice(None)] * (len(self.shape) - len(cuts))
        return self._array[(*whole, *cuts[::-1])].T


def require_real(label: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c":
        raise InputError(
            f"{label} holds complex numbers. Give both parts as columns, as in "
            "numpy.concatenate([array.real, array.imag], axis=-1)."
        )
    if dtype.kind not in "biuf":
        raise InputError(
            f"{label} holds {dtype} values, not real numbers. "
            "Keep the numeric columns, and convert them with astype(float)."
        )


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
        require_real(label, matrix.dtype)
        limits.check_columns(shape[1], label)
        limits.check_count(shape[0], limits.RASTER_CELLS, "rows", label, "Save a part of it")
        super().__init__(label, Numbered.of(shape[1]) if names is None else names, read_options)
        if hasattr(matrix, "tocsr"):
            with reading(label, "a sparse matrix", ValueError):
                matrix = _validated(matrix).tocsr()
        self.rows, self.shape, self._type = shape[0], shape[:1], matrix.dtype
        self.annotations: dict[str, pa.Array] = {}  # of the rows
        self._matrix = matrix

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        for index, part in self._parts(chosen, len(chosen)):
            yield Block(self._dense(part), index)

    def sparse_blocks(self, chosen: Sequence[int]) -> Iterator[tuple[IntArray, Any]]:
        for index, part in self._parts(chosen, 1):
            part = csr_array(
                part if issparse(part) else self._dense(part), dtype=np.float64, copy=True
            )
            part.sum_duplicates()
            np.nan_to_num(self.without_nodata(part.data, self._type), copy=False)
            yield index, part

    def _parts(self, chosen: Sequence[int], width: int) -> Iterator[tuple[IntArray, Any]]:
        """Rows of the chosen columns, as they are stored. They will be made `width` wide."""
        columns, every = np.array(chosen, np.intp), len(self.names)
        with reading(self.label, "a matrix", *DAMAGE):
            sparse, whole = issparse(self._matrix[:1]), np.array_equal(columns, range(every))
        step = self.block_rows(max(width, every // _SPARSE_FACTOR) if sparse else every)
        for start in range(0, self.rows, step):
            index = np.arange(start, min(start + step, self.rows))
            with reading(self.label, "a matrix", *DAMAGE):
                part = _validated(self._matrix[start : start + len(index)])
            yield index, part if whole else part[:, columns]

    def _dense(self, part: Any) -> FloatArray:
        values = (part.toarray() if issparse(part) else part).astype(np.float64, order="C")
        return self.without_nodata(np.asarray(np.ma.filled(values, np.nan)), self._type)

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        return {name: column.take(index) for name, column in self.annotations.items()}

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        return [self._type] * len(columns)

    def wrap_result(self, output: Output) -> Any:
        if output.in_place and not self.files:
            output = output.numbered()
            values = output.stacked(output.dtype)
            return values.T if self.transposed else values
        return super().wrap_result(output)


class CellMatrix(Matrix):
    """Cells × genes. The first of its `annotations` names each cell."""

    def place(self, index: int) -> str:
        return f'cell "{next(iter(self.annotations.values()))[index]}"'

    def position(self, index: int) -> str:
        return f"cell {index + 1:,}"


def _validated(sparse: Any) -> Any:
    """SciPy trusts a matrix's indices, and a damaged file's would take it out of bounds."""
    if hasattr(sparse, "check_format"):
        sparse.check_format(full_check=True)
    return sparse


def array_source(
    label: str, array: Any, read_options: ReadOptions, names: Sequence[str] | None = None
) -> Source:
    """`array` has a shape and a dtype, and gives a part of itself for a tuple of slices."""
    if len(array.shape) > 2 and 0 not in array.shape:
        from dimscan.io.netcdf.cube import Cube

        return Cube(label, array, read_options)
    if read_options.transpose:
        array, names = array.T if hasattr(array, "tocsr") else Transposed(array), None
    matrix = Matrix(label, array, read_options, names)
    matrix.format_options, matrix.transposed = ("transpose",), bool(read_options.transpose)
    return matrix


def chosen_array(label: object, shapes: Mapping[str, Sequence[int]], layer: str | None) -> str:
    """Its only matrix or cube, unless --layer names one."""
    if not shapes:
        raise InputError(f"{label} holds no array of numbers. Check that it is the right file.")
    found = [name for name, shape in shapes.items() if math.prod(shape) > max(shape, default=1)]
    found = found or [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    if (name := layer or (found[0] if len(found) == 1 else None)) not in shapes:
        offered = [f"{choices([each])} ({' × '.join(map(str, shapes[each]))})" for each in shapes]
        said = f"{label}: say which array to use, with "
        raise InputError(said, Option("layer"), f": {listed(offered)}.")
    return str(name)


def chosen_source(path: Path, arrays: Mapping[str, Any], read_options: ReadOptions) -> Source:
    """One of a file's arrays. None stands for what holds no numbers."""
    shapes = {name: each.shape for name, each in arrays.items() if each is not None}
    name = chosen_array(path, shapes, read_options.layer)
    source = array_source(f'{path}, array "{name}"', arrays[name], read_options)
    return one_of_several(source, name, list(arrays))


def one_of_several(source: Source, name: str, names: Sequence[str]) -> Source:
    source.format_options = ("layer", *source.format_options)
    source.unusable = {other: "another array" for other in names if other != name}
    return source
