"""Arrays in memory, and in .npy and .npz files. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from scipy.sparse import load_npz

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.numpy.reader import array_source, chosen_array, one_of_several
from dimscan.io.output import Output
from dimscan.io.source import Source, reading
from dimscan.names import Numbered
from dimscan.numerics.arrays import FloatArray
from dimscan.read_options import ReadOptions

_BAD_HEADER = (ValueError, SyntaxError, TokenError, TypeError, OverflowError)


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
    output, source = output.numbered(categories_only=True), output.source
    first = 1 if output.classes else 0  # with no names, only probabilities are clear
    columns, features = np.arange(first, len(output.names)), None
    layout = None
    if output.layout:
        from dimscan.io.netcdf.layout import CubeLayout  # which imports xarray

        layout = CubeLayout.from_text(output.layout)
    if layout and layout.of_array:  # each feature has its own place, even if others were left out
        features = [layout.sizes[dim] for dim in layout.feature_dims(*layout.variables)]
        place = {name: at for at, name in enumerate(output.names)}
        columns = np.array([place.get(name, -1) for name in Numbered.of(math.prod(features))])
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
