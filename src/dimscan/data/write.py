"""Rows back out, in the format that the file's suffix names."""

import warnings
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from dimscan.data import rasters
from dimscan.data.grid import Cells
from dimscan.data.records import ORIGIN, Records
from dimscan.errors import InputError
from dimscan.files import write_atomically

_FLOAT32_ENOUGH = 1e3  # a band's size over its spread, up to which float32 keeps four digits of it


def check_output(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".npy", *rasters.SUFFIXES) or path.is_dir():
        raise InputError(f"{path} is not a file that dimscan writes. End it in .csv, .npy or .tif.")
    for each in (each for each in inputs if each.exists()):
        if path.exists() and path.samefile(each):
            raise InputError(f"{path} is an input, and is never replaced. Give -o another name.")
        if suffix in rasters.SUFFIXES and path.parent.exists() and path.parent.samefile(each):
            raise InputError(
                f"{path} would become a layer of the input {each}. Give -o a place outside it."
            )


def has_names(path: Path) -> bool:
    return path.suffix.lower() != ".npy"


def to_frame(records: Records) -> pd.DataFrame:
    """The carried columns, or a cell's x and y, and then the values."""
    frame = pd.DataFrame(records.values, columns=list(records.names), copy=False)
    carried = records.carried
    if records.cells is not None:
        prefix = "cell_" if {"x", "y"} & set(records.names) else ""
        carried = pd.DataFrame(records.cells.centres(), columns=[f"{prefix}x", f"{prefix}y"])
    if carried is not None:
        frame = pd.concat([carried.reset_index(drop=True), frame], axis=1).set_axis(carried.index)
    frame.attrs = {ORIGIN: records.origin} if records.origin else {}
    return frame


def write(path: Path, records: Records) -> None:
    buffer = BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(buffer, records.values)
    elif path.suffix.lower() == ".csv":
        csv.write_csv(_table(to_frame(records)), buffer)
    elif records.cells is not None:
        _write_geotiff(buffer, records, records.cells)
    else:
        raise InputError(
            f"{records.source} is not a raster, so there is no grid for {path}. "
            "Give -o a .csv or a .npy."
        )
    write_atomically(path, buffer.getvalue())


def _table(frame: pd.DataFrame) -> pa.Table:
    if any(frame.index.names):  # a named index identifies the rows
        frame = frame.reset_index(allow_duplicates=True)
    columns = [
        pa.array(column if column.dtype.kind in "biuf" else column.astype("string"))
        for _, column in frame.items()
    ]
    if len(columns) == 1:  # an empty cell alone would be a blank line, which readers skip
        columns = [columns[0].fill_null(np.nan)]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _write_geotiff(buffer: BytesIO, records: Records, cells: Cells) -> None:
    rasterio, grid, values = rasters.require_rasterio(), cells.grid, records.values
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        offset = (np.abs(low) > _FLOAT32_ENOUGH * (high - low)) & (high > low)
        dtype = np.float64 if offset.any() else np.float32
        shape = {"count": len(records.names), "height": grid.height, "width": grid.width}
        place = {"crs": grid.crs, "transform": grid.transform}
        storage = {"compress": "deflate", "zlevel": 1, "interleave": "band", "bigtiff": "if_safer"}
        with rasterio.open(
            buffer, "w", driver="GTiff", dtype=dtype, nodata=np.nan, **shape, **place, **storage
        ) as raster:
            band = np.full(cells.valid.shape, np.nan, dtype)
            for number, column in enumerate(values.T, 1):
                band[cells.valid] = column
                raster.write(band, number)
            raster.descriptions = records.names
            if records.origin:
                raster.update_tags(**{ORIGIN: records.origin})
