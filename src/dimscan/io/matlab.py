"""MATLAB's .mat files. Up to version 7 they are read whole, and version 7.3 is HDF5."""

import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab
from scipy.sparse import csc_array, issparse

from dimscan.errors import InputError, require
from dimscan.io import limits
from dimscan.io.numpy import Transposed, chosen_source
from dimscan.io.source import Source, reading
from dimscan.read_options import ReadOptions
from dimscan.wording import listed_in_quotes

_DAMAGE = (ValueError, TypeError, LookupError, RuntimeError, MemoryError, ArithmeticError)
_NUMBERS = {b"double", b"single", b"logical"} | {
    f"{sign}int{bits}".encode() for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def open_mat(path: Path, read_options: ReadOptions) -> Source:
    """The field of a struct is named as in MATLAB: spectra.data."""
    with ExitStack() as resources:
        with reading(path, "a MATLAB file", matlab.MatReadError, zlib.error, *_DAMAGE):
            with path.open("rb") as file:
                is_hdf5 = file.read(4) == b"\x89HDF" or matlab.matfile_version(file)[0] == 2
            if is_hdf5:
                h5py = require("h5py", "matlab", "Reading a .mat of version 7.3")
                arrays = dict(_stored(resources.enter_context(h5py.File(path, "r"))))
            else:
                arrays = dict(_loaded(path))
        if arrays and all(each is None for each in arrays.values()):
            raise InputError(
                f"{path} holds no array of numbers, only {listed_in_quotes(list(arrays))}. Tables, "
                "cells and text are not read: export a table with MATLAB's writetable."
            )
        source = chosen_source(path, arrays, read_options)
        source.resources = resources.pop_all()
    return source


def _loaded(path: Path) -> Iterator[tuple[str, Any]]:
    """Each array by its name, with None for what holds no numbers."""
    fix = "Save it with -v7.3, which is read in pieces"
    limits.check_count(path.stat().st_size, limits.ARRAY_BYTES, "bytes", str(path), fix)
    size = 8 * sum(math.prod(shape) for _, shape, kind in _variables(path) if kind != "sparse")
    limits.check_count(size, limits.ARRAY_BYTES, "bytes of numbers", str(path), fix)

    def fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, matlab.MatlabOpaque):
            yield name, None
        elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from fields(f"{name}.{field}", value[field].item())
        elif issparse(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
            yield name, value if math.prod(value.shape) else None
        else:
            yield name, None

    with warnings.catch_warnings(action="ignore"):  # of objects that it cannot read: see `fields`
        content = matlab.loadmat(path)
    for name, value in content.items():
        yield from () if name.startswith("__") else fields(name, value)


def _variables(path: Path) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each one's name, shape and class. SciPy fails on an object, so each is asked for alone."""
    with path.open("rb") as file:
        is_old = matlab.matfile_version(file)[0] == 0
        for _, part in [("", file)] if is_old else matlab.varmats_from_mat(file):
            with suppress(TypeError):
                yield from matlab.whosmat(part)


def _stored(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Likewise. MATLAB stores by column, so HDF5 shows each array's dimensions in reverse."""
    for key, item in group.items():
        if key.startswith("#"):  # the contents of cells and objects
            continue
        name, attrs = prefix + key, item.attrs
        if "MATLAB_sparse" in attrs and "data" in item:
            fix = "Save a part of it"
            limits.check_count(item["data"].size, limits.MATRIX_ENTRIES, "entries", name, fix)
            data, rows, starts = (item[part][:] for part in ("data", "ir", "jc"))
            shape = int(attrs["MATLAB_sparse"]), len(starts) - 1
            yield name, csc_array((data, rows.astype(np.int64), starts.astype(np.int64)), shape)
        elif not hasattr(item, "shape"):
            yield from _stored(item, f"{name}.")
        elif attrs.get("MATLAB_class") not in _NUMBERS or "MATLAB_empty" in attrs:
            yield name, None
        else:
            array = Transposed(item)
            array.dtype = np.dtype(complex) if item.dtype.names else item.dtype
            yield name, array
