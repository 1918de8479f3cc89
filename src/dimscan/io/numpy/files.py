"""Arrays in memory, and in .npy and .npz files. Nothing is ever unpickled."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy.sparse import load_npz

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.numpy.arrays import array_source, chosen_array, one_of_several
from dimscan.io.source import Source, reading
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
