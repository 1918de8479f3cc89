"""Whatever the user points at: as a `Dataset` to learn from, or as `Records` to transform."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dimscan.arrays import FloatArray
from dimscan.data import rasters, tables
from dimscan.data.dataset import Dataset, Selection, from_matrix
from dimscan.data.records import ORIGIN, Choose, Features, Numbered, Records
from dimscan.errors import InputError

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike] | ArrayLike

_ACCEPTED = "Give one .csv or .npy file, or GeoTIFFs: files, a folder of them or a zip of them."


def read(source: Source, selection: Selection) -> Dataset:
    """Read a path, a list of raster paths, or a rows × features array."""
    if not (paths := paths_in(source)):
        return _from_array(source, selection, "The array")
    with _format_of(paths) as form:
        if form == "rasters":
            return rasters.read_rasters(paths, selection)
        if form == "table":
            return tables.read_table(paths[0], selection)
        return _from_array(_load_npy(paths[0]), selection, str(paths[0]))


def read_records(source: Source, choose: Choose) -> Records:
    """Every row of the chosen columns, with what it takes to write the rows back."""
    if isinstance(source, pd.DataFrame):
        return _frame_records(source, choose)
    if not (paths := paths_in(source)):
        return _array_records(source, choose, "The array")
    with _format_of(paths) as form:
        if form == "rasters":
            return rasters.read_raster_records(paths, choose)
        if form == "table":
            return tables.read_table_records(paths[0], choose)
        return _array_records(_load_npy(paths[0]), choose, str(paths[0]))


def read_like(source: Source | None, model: Dataset) -> Dataset | None:
    """The complete rows of another source, with the features of `model`."""
    if source is None:
        return None
    records = read_records(source, Features(model.features, left_out=len(model.dropped_columns)))
    dataset = from_matrix(records.values, model.features, {}, records.source)
    dataset = rasters.placed(dataset.with_warnings(*records.warnings), records)
    return replace(
        dataset,
        dropped_rows=dataset.dropped_rows + records.dropped_rows,
        warnings=tuple(f"{records.source}: {warning}" for warning in dataset.warnings),
    )


def paths_in(source: Source) -> list[Path]:
    """The paths that `source` names, or none if it is data in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []


@contextmanager
def _format_of(paths: list[Path]) -> Iterator[Literal["rasters", "table", "array"]]:
    """Within it, a failure to read is explained."""
    try:
        for path in paths:
            if path.stat().st_size == 0 and path.is_file():
                raise InputError(f"{path} is empty. Copy or export it again.")
        raster_suffixes = (*rasters.SUFFIXES, ".zip")
        others = [p for p in paths if not p.is_dir() and p.suffix.lower() not in raster_suffixes]
        if not others:
            yield "rasters"
        elif len(paths) > 1:
            raise InputError(
                f"{others[0]} is not a raster, and only rasters can be combined. {_ACCEPTED}"
            )
        elif (suffix := paths[0].suffix.lower()) in (".csv", ".npy"):
            yield "table" if suffix == ".csv" else "array"
        else:
            raise InputError(f"{paths[0]} is not of a kind that dimscan reads. {_ACCEPTED}")
    except OSError as error:
        raise InputError(
            f"{error.filename or paths[0]} cannot be read: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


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
    array = _matrix(source, label)
    names = [str(name) for name in getattr(source, "columns", Numbered.of(array.shape[1]))]
    kept, dropped = selection.apply(names, label)
    return from_matrix(_columns(array, kept), [names[index] for index in kept], dropped, label)


def _array_records(source: Any, choose: Choose, label: str) -> Records:
    array = _matrix(source, label)
    named = hasattr(source, "columns")
    names = [str(name) for name in source.columns] if named else Numbered.of(array.shape[1])
    chosen = choose(names, label)
    return Records(_columns(array, chosen), tuple(names[index] for index in chosen), label)


def _frame_records(frame: pd.DataFrame, choose: Choose) -> Records:
    label, names = "The data frame", [str(name) for name in frame.columns]
    chosen = choose(names, label)
    numbers = frame.iloc[:, chosen]
    for name, dtype in numbers.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f'{label} holds {dtype} values in "{name}", not real numbers. '
                "Convert them with pandas.to_numeric."
            )
    return Records(
        _matrix(numbers.to_numpy(np.float64, na_value=np.nan), label),
        tuple(names[index] for index in chosen),
        label,
        carried=frame.iloc[:, sorted(set(range(len(names))) - set(chosen))],
        origin=frame.attrs.get(ORIGIN),
    )


def _columns(array: Any, chosen: list[int]) -> FloatArray:
    return np.asarray(np.ma.filled(array[:, chosen].astype(np.float64, copy=False), np.nan))


def _matrix(source: Any, label: str) -> Any:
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
    return array
