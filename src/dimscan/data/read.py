"""Whatever the user points at, as a `Dataset`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dimscan.data import rasters
from dimscan.data.dataset import Dataset, Selection, from_matrix
from dimscan.errors import InputError

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike] | ArrayLike

_ACCEPTED = "Give one .csv or .npy file, or GeoTIFFs: files, a folder of them or a zip of them."


def read(source: Source, selection: Selection) -> Dataset:
    """Read a path, a list of raster paths, or a rows × features array."""
    items = source if isinstance(source, list | tuple) else [source]
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    if not paths or len(paths) < len(items):
        return _from_array(source, selection, "The array")
    try:
        return _from_paths(paths, selection)
    except OSError as error:
        raise InputError(
            f"{error.filename or paths[0]} cannot be read: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


def _from_paths(paths: list[Path], selection: Selection) -> Dataset:
    for path in paths:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty. Copy or export it again.")
    raster_suffixes = (*rasters.SUFFIXES, ".zip")
    others = [p for p in paths if not p.is_dir() and p.suffix.lower() not in raster_suffixes]
    if not others:
        return rasters.read_rasters(paths, selection)
    path = others[0]
    if len(paths) > 1:
        raise InputError(f"{path} is not a raster, and only rasters can be combined. {_ACCEPTED}")
    if path.suffix.lower() == ".npy":
        return _from_array(_load_npy(path), selection, str(path))
    if path.suffix.lower() == ".csv":
        from dimscan.data.tables import read_table

        return read_table(path, selection)
    raise InputError(f"{path} is not of a kind that dimscan reads. {_ACCEPTED}")


def _load_npy(path: Path) -> Any:
    try:
        # A memory map cannot hold Python objects, so nothing is ever unpickled.
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of plain numbers ({error}). "
            "Write it again with numpy.save(path, array.astype(float))."
        ) from error


def _from_array(source: Any, selection: Selection, label: str) -> Dataset:
    try:
        array = np.asanyarray(source)
    except ValueError as error:
        raise InputError(f"{label} has rows of different lengths. Fill them with NaN.") from error
    if array.ndim != 2 or 0 in array.shape:
        raise InputError(
            f"{label} has shape {array.shape}, not rows × features. "
            "Give each sample one row, as in array.reshape(samples, -1)."
        )
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{label} holds {array.dtype} values, not real numbers. "
            "Keep the numeric columns, and convert them with astype(float)."
        )
    numbered = [f"x{number}" for number in range(1, array.shape[1] + 1)]
    names = [str(name) for name in getattr(source, "columns", numbered)]
    kept, dropped = selection.apply(names, label)
    values = np.asarray(np.ma.filled(array[:, kept].astype(np.float64), np.nan))
    return from_matrix(values, [names[index] for index in kept], dropped, label)
