"""Arrays of any shape, dense or sparse: in memory, .npy or .npz. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from scipy.sparse import csr_array, issparse, load_npz

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import text_array
from dimscan.io.output import Output
from dimscan.io.source import Block, Source, reading
from dimscan.messages import Option
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions
from dimscan.wording import choices, listed

DAMAGE = (ValueError, IndexError, RuntimeError)  # the last is a Zarr codec's
_SPARSE_FACTOR = 8  # a sparse matrix is read so many times as many rows at once
_GENES = "Gene Expression"

_BAD_HEADER = (ValueError, SyntaxError, TokenError, TypeError, OverflowError)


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
        self._matrix = matrix

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        for index, part in self._parts(chosen, len(chosen)):
            yield Block(self._dense(part), index)

    def sparse_blocks(self, chosen: Sequence[int]) -> Iterator[tuple[IntArray, Any]]:
        for index, part in self._parts(chosen, 1):
            part = csr_array(part if issparse(part) else self._dense(part), dtype=float, copy=True)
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

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        return [self._type] * len(columns)

    def wrap_result(self, output: Output) -> Any:
        if output.in_place and not self.files:
            output = output.numbered()
            values = output.stacked(output.dtype)
            return values.T if self.transposed else values
        return super().wrap_result(output)


class NamedMatrix(Matrix):
    """Cells × genes, or samples × taxa. The first of its `annotations` names each row."""

    row_noun = "cell"

    def __init__(
        self,
        label: str,
        matrix: Any,
        read_options: ReadOptions,
        names: Sequence[str] | None,
        kinds: Sequence[str] = (),
    ) -> None:
        """`kinds` are what 10x Genomics calls each feature. Antibodies are on another scale."""
        super().__init__(label, matrix, read_options, names)
        self.rename_repeats()
        if _GENES in kinds:
            pairs = zip(self.names, kinds, strict=False)
            self.declared = {name: kind for name, kind in pairs if kind != _GENES}

    def name_rows(self, column: str, names: Iterable[object]) -> None:
        self.annotations = {column: text_array(list(map(str, names)))}

    def place(self, index: int) -> str:
        return f'{self.row_noun} "{next(iter(self.annotations.values()))[index]}"'

    def position(self, index: int) -> str:
        return f"{self.row_noun} {index + 1:,}"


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
    source.unusable = {**source.unusable, **{x: "another array" for x in names if x != name}}
    return source


class _Remapped:
    """Mapped afresh for each block, so that what has been read leaves memory."""

    def __init__(self, path: Path) -> None:
        array = mapped(path)
        self._path, self.shape, self.dtype = path, array.shape, array.dtype

    def __getitem__(self, where: Any) -> Any:
        return mapped(self._path)[where]


def open_npy(path: Path, read_options: ReadOptions) -> Source:
    return array_source(str(path), _Remapped(path), read_options)


def open_codes(data: Any, read_options: ReadOptions) -> Source:
    """The variables lie along the last dimension."""
    is_file = isinstance(data, Path)
    dims = len(mapped(data).shape if is_file else getattr(data, "shape", ()))
    own = replace(read_options, sample_dims=tuple(map(str, range(dims - 1))))
    return open_npy(data, own) if is_file else in_memory(data, own)


def open_npz(path: Path, read_options: ReadOptions) -> Source:
    """One array of numpy.savez, or the matrix of scipy.sparse.save_npz."""
    failures = (zipfile.BadZipFile, zlib.error, KeyError, MemoryError, NotImplementedError)
    with reading(path, "an .npz of plain numbers", *failures, *_BAD_HEADER):
        with zipfile.ZipFile(path) as archive:
            limits.check_members(path, archive.infolist(), limits.ARRAY_BYTES)
            shapes = {
                name.removesuffix(".npy"): _shape(archive, name)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        if {"format", "shape", "data"} <= set(shapes):
            return one_of_several(array_source(str(path), load_npz(path), read_options), "", ())
        # Beside a matrix, a cube is read only if it is asked for.
        matrices = {name: shape for name, shape in shapes.items() if len(shape) == 2}
        lone = len(matrices) == 1 and not (read_options.layer or read_options.sample_dims)
        name = chosen_array(path, matrices if lone else shapes, read_options.layer)
        with np.load(path, allow_pickle=False) as arrays:
            source = array_source(str(path), arrays[name], read_options)
    return one_of_several(source, name, list(shapes))


def in_memory(data: Any, read_options: ReadOptions) -> Source:
    if hasattr(data, "tocsr"):
        return array_source("The sparse matrix", data, read_options)
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise InputError("The array has rows of different lengths. Fill them with NaN.") from error
    names = [str(name) for name in data.columns] if hasattr(data, "columns") else None
    return array_source("The array", array, read_options, names)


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


def write_npy(path: Path, output: Output) -> None:
    width = len(output.names) - output.given  # which it could not tell from the others
    own = {at: each for at, each in output.categories.items() if at < width or output.layout}
    output, source = replace(output, categories=own).numbered(categories_only=True), output.source
    first = 1 if output.classes else 0  # with no names, only probabilities are clear
    columns, features = np.arange(first, width), None
    layout = None
    if output.layout:
        from dimscan.io.netcdf.layout import CubeLayout

        layout = CubeLayout.from_text(output.layout)
    if layout and layout.of_array:  # each feature has its own place, even if others were left out
        (places,) = layout.places(output.names).values()
        features, columns = list(places.shape), places.ravel().astype(np.intp)
    has_shape = features or isinstance(source.names, Numbered)
    values = (np.where(columns < 0, np.nan, block.values[:, columns]) for block in output.blocks)

    with path.open("wb") as file:
        if layout and features and source.shape and len(source.shape) == len(layout.sample_dims):
            (dims,) = (each["dims"] for each in layout.variables.values())
            axes = [dims.index(dim) for dim in layout.sample_dims]
            if axes != list(range(len(axes))):
                sizes = {**layout.sizes, **dict(zip(layout.sample_dims, source.shape, strict=True))}
                _write_along(file, [sizes[dim] for dim in dims], axes, values)
                return
        backwards = bool(output.in_place and source.transposed)
        row_shape = source.shape if has_shape else None
        _write_rows(file, row_shape, features or [len(columns)], values, backwards)


def _write_rows(
    file: BinaryIO,
    row_shape: tuple[int, ...] | None,
    features: list[int],
    blocks: Iterator[FloatArray],
    backwards: bool,
) -> None:
    """NumPy pads a header so that the count of rows can be corrected once it is known."""

    def write_header(rows: int) -> None:
        shape = (*(row_shape or [rows]), *features)
        _write_header(file, shape[::-1] if backwards else shape, backwards)

    write_header(rows := 0)
    for values in blocks:
        file.write(values.astype("<f8", copy=False).tobytes())
        rows += len(values)
    write_header(rows)


def _write_along(
    file: BinaryIO, shape: list[int], axes: list[int], blocks: Iterator[FloatArray]
) -> None:
    """Where the rows' dimensions are not the first, as in bands × height × width."""
    _write_header(file, tuple(shape), False)
    start, size = file.tell(), 8 * math.prod(shape)
    for done in range(0, size, 1 << 24):  # a full disk would crash a write to a map
        file.write(bytes(min(1 << 24, size - done)))
    file.flush()
    done = 0
    for values in blocks:
        whole = np.memmap(file.name, "<f8", "r+", start, tuple(shape))
        by_row = np.moveaxis(whole, axes, range(len(axes)))
        rows, features = by_row.shape[: len(axes)], by_row.shape[len(axes) :]
        index = np.arange(done, done := done + len(values))
        by_row[np.unravel_index(index, rows)] = values.reshape(-1, *features)
        whole.flush()


def _write_header(file: BinaryIO, shape: tuple[int, ...], fortran_order: bool) -> None:
    file.seek(0)
    header = {"descr": "<f8", "fortran_order": fortran_order, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
